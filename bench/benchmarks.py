"""What is measured, and the targets that the measurements are held against."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from harness.installation import WORKLOADS, Installation, Server
from harness.jobs import steady_step_seconds
from harness.process import Command

TIMEOUT = 600


@dataclass(frozen=True)
class Metric:
    label: str
    unit: str


@dataclass(frozen=True)
class Rig:
    installation: Installation
    server: Server
    softgpu: str | None
    quick: bool

    def both_ways(self, *argv: object) -> dict[str, Command]:
        return {
            "direct": self.installation.direct(*argv, softgpu=self.softgpu),
            "gpurun": self.server.gpurun("--transport=tcp", *argv),
        }


# One run of one program. Its figures go into the column that the trial is filed under.
Trial = Callable[[], dict[Metric, float]]

LAUNCH = Metric("launch, 600 parameter bytes, amortised", "µs")
ROUND_TRIP = Metric("round trip", "µs")

# By the fields that bench-cuda and bench-link print.
MICRO_METRICS = {
    "launch_us": LAUNCH,
    "launch_sync_us": Metric("launch + synchronise", "µs"),
    "h2d_pageable_gbps": Metric("upload 64 MiB, pageable", "GB/s"),
    "d2h_pageable_gbps": Metric("download 64 MiB, pageable", "GB/s"),
    "h2d_pinned_gbps": Metric("upload 64 MiB, pinned", "GB/s"),
    "d2h_pinned_gbps": Metric("download 64 MiB, pinned", "GB/s"),
    "round_trip_us": ROUND_TRIP,
    "bulk_gbps": Metric("send 64 MiB", "GB/s"),
}


def step_metric(model: str) -> Metric:
    return Metric(f"{model} training step", "ms")


def run_micro(command: Command) -> dict[Metric, float]:
    (figures,) = command.run(TIMEOUT).check().records()
    return {metric: figures[key] for key, metric in MICRO_METRICS.items() if key in figures}


def run_training(command: Command) -> dict[Metric, float]:
    (job,) = command.run(TIMEOUT).check().records()
    return {step_metric(job["job"]): steady_step_seconds(job) * 1000}


def micro(rig: Rig) -> dict[str, Trial]:
    options = ["--quick"] if rig.quick else []
    libexec = rig.installation.libexec
    commands = rig.both_ways(libexec("bench-cuda"), *options)
    commands["raw TCP"] = rig.installation.command(libexec("bench-link"), *options)
    return {way: partial(run_micro, command) for way, command in commands.items()}


def training(model: str, steps: int, rig: Rig) -> dict[str, Trial]:
    steps = steps // 4 if rig.quick else steps
    argv = sys.executable, WORKLOADS / "torch_train.py", model, f"--steps={steps}"
    return {way: partial(run_training, command) for way, command in rig.both_ways(*argv).items()}


BENCHMARKS: dict[str, Callable[[Rig], dict[str, Trial]]] = {
    "micro": micro,
    "mlp": partial(training, "mlp", 1000),
    "transformer": partial(training, "transformer", 200),
    "resnet50": partial(training, "resnet50", 32),
}


@dataclass(frozen=True)
class Target:
    label: str
    measured: tuple[Metric, str]
    yardstick: tuple[Metric, str]
    at_most: float


TARGETS = [
    Target("launch over raw TCP round trip", (LAUNCH, "gpurun"), (ROUND_TRIP, "raw TCP"), 1 / 15),
    Target(
        "transformer step over direct",
        (step_metric("transformer"), "gpurun"),
        (step_metric("transformer"), "direct"),
        1.3,
    ),
]
