"""Runs checks one after another, past any failure, until a deadline."""

from __future__ import annotations

import enum
import time
import traceback
from dataclasses import dataclass, field
from typing import Any, Iterator, Sequence

from gpu_check.trial import Check, Skip, Subject, Trial
from harness.process import Failure, tail

LOG_LINES = 40
TRACE_LINES = 200


class Verdict(str, enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    NOT_RUN = "not run"


@dataclass
class Result:
    name: str
    verdict: Verdict
    message: str
    seconds: float = 0
    used_gpurun: bool = False
    measured: dict[str, Any] = field(default_factory=dict)
    logs: list[dict[str, str]] = field(default_factory=list)
    traced: Result | None = None  # The second attempt of a failed check, with --trace.


def attempt(subject: Subject, check: Check, deadline: float, trace: bool) -> Result:
    start = time.monotonic()
    if start >= deadline:
        return Result(check.name, Verdict.NOT_RUN, "the time limit had been reached")
    with Trial(subject, check, deadline, trace) as trial:
        try:
            verdict, message = Verdict.PASSED, check.body(trial)
        except Skip as skip:
            verdict, message = Verdict.SKIPPED, str(skip)
        except Failure as failure:
            verdict, message = Verdict.FAILED, str(failure)
        except Exception as error:
            verdict, message = Verdict.FAILED, f"{error!r}\n{traceback.format_exc()}"
        lines = TRACE_LINES if trace else LOG_LINES
        logs = [
            {"command": str(process.command), "stderr": tail(process.stderr, lines)}
            for process in trial.processes
            if verdict != Verdict.PASSED or trace
        ]
    seconds = round(time.monotonic() - start, 1)
    return Result(check.name, verdict, message, seconds, trial.used_gpurun, trial.measured, logs)


def run_checks(subject: Subject, checks: Sequence[Check], deadline: float) -> Iterator[Result]:
    for check in checks:
        yield attempt(subject, check, deadline, trace=False)


def trace_failures(
    subject: Subject, checks: Sequence[Check], results: Sequence[Result], deadline: float
) -> None:
    """Comes last, so that tracing takes no time from a check's first attempt."""
    failed = [
        (check, result)
        for check, result in zip(checks, results)
        if result.verdict == Verdict.FAILED and result.used_gpurun
    ]
    for check, result in sorted(failed, key=lambda pair: pair[1].seconds):
        result.traced = attempt(subject, check, deadline, trace=True)
