"""Emits the worker's table of driver functions, and the worker half of forwarded calls."""

from __future__ import annotations

from proto.calls.generator.catalogue import Catalogue, cpp_file, cpp_function
from proto.calls.generator.marshalling import Marshalling
from proto.calls.model import Lane, Message

_NAMESPACE = "gpurun::worker"


def driver_functions(catalogue: Catalogue) -> str:
    """An X-macro list. The worker names every stream, so it needs no per-thread form."""
    functions = catalogue.api.functions.values()
    return "".join(f"GPURUN_DRIVER_FUNCTION({f.symbol})\n" for f in functions if not f.per_thread)


def commands_header(catalogue: Catalogue) -> str:
    declarations = (_signature(message) + ";" for message in catalogue.on_lane(Lane.COMMAND))
    includes = ['"proto/calls/messages.h"', '"server/worker/session.h"']
    return "#pragma once\n" + cpp_file(includes, _NAMESPACE, declarations)


def commands_source(catalogue: Catalogue) -> str:
    includes = ['"server/worker/commands/commands.h"']
    return cpp_file(includes, _NAMESPACE, map(_body, catalogue.forwarded))


def _signature(message: Message) -> str:
    """Only a command that has something to say gets a reply to fill."""
    reply = f", wire::{message.name}::Reply& reply" if message.reply else ""
    return f"CUresult Execute(Session& session, const wire::{message.name}& request{reply})"


def _body(marshalling: Marshalling) -> str:
    arguments = ", ".join(marshalling.driver_arguments)
    return cpp_function(
        _signature(marshalling.message),
        [
            *marshalling.worker.before,
            f"GPURUN_TRY(session.driver.{marshalling.call.symbol}({arguments}));",
            *marshalling.worker.after,
            "return CUDA_SUCCESS;",
        ],
    )
