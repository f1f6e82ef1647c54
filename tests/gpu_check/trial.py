"""What a check works with: one attempt's server, commands, time limit and findings."""

from __future__ import annotations

import contextlib
import json
import time
from dataclasses import dataclass
from typing import Any, Callable

from harness.installation import Installation, Server
from harness.process import Command, Failure, Outcome, Process

EXECUTE = "count=1,memory=4GiB,mode=execute"
DRY = "count=1,mode=dry"


class Skip(Exception):
    """The check can give no verdict on this machine. The message says why."""


@dataclass(frozen=True)
class Check:
    name: str
    # Passes by returning one line that says what it found; otherwise raises Failure or Skip.
    body: Callable[[Trial], str]
    time_limit: float = 60
    # The device to use under --softgpu.
    softgpu: str = EXECUTE


@dataclass(frozen=True)
class Subject:
    """What is being checked."""

    installation: Installation
    softgpu: bool
    python: str  # The interpreter whose frameworks are tried.
    frameworks: dict[str, str]  # The version of each framework that it has.


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


class Trial(contextlib.ExitStack):
    """Leaving the `with` block ends the server and every process that the check started."""

    def __init__(self, subject: Subject, check: Check, deadline: float, trace: bool) -> None:
        super().__init__()
        self.subject = subject
        self.softgpu = check.softgpu if subject.softgpu else None
        self.measured: dict[str, Any] = {}  # Goes into the report, whatever the verdict.
        self.processes: list[Process] = []
        self.used_gpurun = False
        self._deadline = min(deadline, time.monotonic() + check.time_limit)
        self._trace = trace
        self._server: Server | None = None

    @property
    def time_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @property
    def server(self) -> Server:
        """A server of this trial's own, started on first use."""
        if not self._server:
            serving = self.subject.installation.serve(self.softgpu, timeout=self.time_left)
            self._server = self.enter_context(serving)
            self.processes.append(self._server.process)
        return self._server

    def direct(self, *argv: object) -> Command:
        return self.subject.installation.direct(*argv, softgpu=self.softgpu)

    def remote(self, *arguments: object) -> Command:
        """`arguments` are gpurun's options, if any, and then the program."""
        command = self.server.gpurun(*(["--trace"] if self._trace else []), *arguments)
        self.used_gpurun = True
        return command

    def start(self, command: Command) -> Process:
        self.processes.append(self.enter_context(command.start()))
        return self.processes[-1]

    def run(self, command: Command) -> Outcome:
        return self.start(command).wait(self.time_left)

    def ask(self, process: Process, request: str) -> Any:
        return process.ask(request, self.time_left)

    def run_remote(self, *argv: object) -> Outcome:
        """Also makes sure that the program did not get past gpurun to the machine's own driver."""
        path = self.subject.installation.scratch / "stats.json"
        path.unlink(missing_ok=True)
        outcome = self.run(self.remote("--stats", path, *argv))
        if outcome.status == 0:
            stats = self.measured["stats"] = json.loads(path.read_text())
            expect(stats["calls"] > 0, "the program made no CUDA call through gpurun")
        return outcome
