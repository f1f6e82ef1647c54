"""Runs all cases of a GoogleTest program, though some fail, crash or hang."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field
from typing import Callable

from gpu_check.trial import Trial, expect
from harness.process import Command, Outcome, tail

# A case that prints nothing for this long is taken to hang.
SILENCE_SECONDS = 20

# A case's name, its output, and its verdict unless the output ends first.
CASE = re.compile(
    r"^\[ RUN +\] (\S+)\n(.*?)(?:^\[ +(OK|FAILED|SKIPPED) +\] \1|\Z)", re.MULTILINE | re.DOTALL
)


@dataclass
class Cases:
    passed: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def read(self, outcome: Outcome) -> bool:
        """Takes in the cases up to the first failure. Returns whether there was one."""
        for name, output, verdict in CASE.findall(outcome.stdout):
            if verdict == "OK":
                self.passed.append(name)
            elif verdict == "SKIPPED":
                self.skipped[name] = output.strip()
            else:
                self.failed[name] = tail(output, 30) if verdict else output + outcome.summary()
                return True
        return False


def _run_while_talking(trial: Trial, command: Command) -> Outcome:
    process = trial.start(command)
    heard, heard_at = "", time.monotonic()
    while process.running and trial.time_left and time.monotonic() < heard_at + SILENCE_SECONDS:
        time.sleep(0.05)
        if (output := process.stdout) != heard:
            heard, heard_at = output, time.monotonic()
    return process.wait(timeout=0)


def run_cases(trial: Trial, command: Callable[..., Command], program: str) -> str:
    """`command` is `trial.direct` or `trial.remote`.

    Each failure ends its process, and the remaining cases get a new one. So a broken context fails
    one case only, and the end of a trace shows that case.
    """
    cases = Cases()
    trial.measured["cases"] = vars(cases)
    path = trial.subject.installation.libexec(program)
    while True:
        done = ":".join([*cases.passed, *cases.skipped, *cases.failed])
        options = "--gtest_fail_fast", "--gtest_color=no", f"--gtest_filter=*-{done}"
        outcome = _run_while_talking(trial, command(path, *options))
        if not cases.read(outcome) or not trial.time_left:
            break

    found = f"{len(cases.passed)} passed, {len(cases.failed)} failed, {len(cases.skipped)} skipped"
    if not trial.time_left:
        found += ", and then time ran out"
    details = "".join(f"\n-- {name}\n{output}" for name, output in cases.failed.items())
    expect(not cases.failed, found + details)
    outcome.check()
    expect(cases.passed, found)
    return found
