"""If one of these fails, it explains the failures that follow."""

from __future__ import annotations

from pathlib import Path

from gpu_check.trial import Check, Skip, Trial, expect
from harness.installation import DRIVER_SHELL
from harness.process import Command

SYSTEM_CONFIG = Path("/etc/gpurun/config.yaml")

# What the kernel of driver_shell.py makes of 0 in three steps.
THIRD_RANDOM_NUMBER = 3519870697


def run_kernel(trial: Trial, command: Command) -> str:
    shell = trial.start(command)
    result = trial.ask(shell, "spin 1 3")["result"]
    expect(result == THIRD_RANDOM_NUMBER, f"a kernel computed {result}, not {THIRD_RANDOM_NUMBER}")
    memory = trial.measured["memory"] = trial.ask(shell, "memory")
    shell.wait(trial.time_left).check()
    return f"ran a kernel; {memory['free'] >> 20} of {memory['total'] >> 20} MiB are free"


def driver(trial: Trial) -> str:
    return run_kernel(trial, trial.direct(*DRIVER_SHELL))


def server(trial: Trial) -> str:
    trial.measured["gpus"] = trial.server.listing("gpus", trial.time_left)
    return run_kernel(trial, trial.remote(*DRIVER_SHELL))


def embedded_server(trial: Trial) -> str:
    if SYSTEM_CONFIG.exists():
        raise Skip(f"gpurun would use the servers of {SYSTEM_CONFIG}")
    gpurun = trial.subject.installation.bin("gpurun")
    found = run_kernel(trial, trial.direct(gpurun, "--partial=0.25", *DRIVER_SHELL))
    trial.measured["announcement"] = trial.processes[-1].stderr
    return found


CHECKS = [
    Check("basics.driver", driver, time_limit=30),
    Check("basics.server", server, time_limit=30),
    Check("basics.embedded-server", embedded_server, time_limit=30),
]
