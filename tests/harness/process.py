"""Child processes that cannot outlast their time limit or their owner's `with` block."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from typing import IO, Any, Callable, Mapping, Sequence, TypeVar

T = TypeVar("T")

# Only this much of the end of a stream is read back; a trace can run to gigabytes.
KEPT_BYTES = 4 << 20


class Failure(Exception):
    """A program did not do what was asked. The message says what it did."""


def tail(text: str, lines: int) -> str:
    return "\n".join(text.splitlines()[-lines:])


def wait_for(condition: Callable[[], T | None], what: str, timeout: float) -> T:
    """Polls until `condition` gives a true value, and returns it."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise Failure(f"waited {timeout:.0f} s for {what}")
        time.sleep(0.02)
    return value


@dataclass(frozen=True)
class Command:
    argv: Sequence[object]
    env: Mapping[str, str]

    def __str__(self) -> str:
        return shlex.join(map(str, self.argv))

    def under(self, *wrapper: object) -> Command:
        return Command([*wrapper, *self.argv], self.env)

    def with_env(self, **variables: object) -> Command:
        return Command(self.argv, {**self.env, **{k: str(v) for k, v in variables.items()}})

    def start(self) -> Process:
        return Process(self)

    def run(self, timeout: float) -> Outcome:
        with self.start() as process:
            return process.wait(timeout)


@dataclass(frozen=True)
class Outcome:
    command: Command
    status: int | None  # None if it ran out of time; -N for signal N.
    stdout: str
    stderr: str
    seconds: float

    def summary(self) -> str:
        if self.status is None:
            return f"timed out after {self.seconds:.0f} s"
        if self.status < 0:
            return f"ended by signal {-self.status}"
        return f"exit status {self.status}"

    def check(self) -> Outcome:
        if self.status != 0:
            output = "\n".join(tail(text, 40) for text in (self.stdout, self.stderr) if text)
            raise Failure(f"{self.summary()}: {self.command}\n{output}")
        return self

    def records(self) -> list[dict[str, Any]]:
        """The lines of standard output that are JSON objects."""
        return [json.loads(line) for line in self.stdout.splitlines() if line.startswith("{")]


def _read_end(file: IO[bytes]) -> str:
    start = max(0, os.fstat(file.fileno()).st_size - KEPT_BYTES)
    return os.pread(file.fileno(), KEPT_BYTES, start).decode(errors="replace")


class Process:
    """Runs in a process group of its own, which is killed on leaving the `with` block."""

    def __init__(self, command: Command) -> None:
        self.command = command
        self._answers = 0
        self._started = time.monotonic()
        with contextlib.ExitStack() as files:
            self._stdout = files.enter_context(tempfile.TemporaryFile())
            self._stderr = files.enter_context(tempfile.TemporaryFile())
            self._child = subprocess.Popen(
                [str(word) for word in command.argv],
                env=command.env,
                stdin=subprocess.PIPE,
                stdout=self._stdout,
                stderr=self._stderr,
                bufsize=0,
                start_new_session=True,
            )
            self._files = files.pop_all()

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._close_stdin()
        self._files.close()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def stdout(self) -> str:
        return _read_end(self._stdout)

    @property
    def stderr(self) -> str:
        return _read_end(self._stderr)

    def wait_until(self, condition: Callable[[], T | None], what: str, timeout: float) -> T:
        """Like `wait_for`, but gives up as soon as the process has ended."""

        def poll() -> T | None:
            ended = not self.running
            value = condition()
            if ended and not value:
                raise Failure(f"ended before {what}: {self.command}\n{tail(self.stderr, 40)}")
            return value

        return wait_for(poll, what, timeout)

    def send(self, line: str) -> None:
        assert self._child.stdin
        with contextlib.suppress(BrokenPipeError):  # The next wait reports the end and its cause.
            self._child.stdin.write(f"{line}\n".encode())

    def answer(self, timeout: float, what: str = "an answer") -> Any:
        """The next line of output, parsed as JSON."""
        lines = self.wait_until(lambda: self.stdout.split("\n")[self._answers : -1], what, timeout)
        self._answers += 1
        return json.loads(lines[0])

    def ask(self, request: str, timeout: float) -> Any:
        self.send(request)
        return self.answer(timeout, f"an answer to '{request}'")

    def wait(self, timeout: float) -> Outcome:
        """Ends the input and waits for the exit. Kills the process if it takes too long."""
        self._close_stdin()
        status: int | None
        try:
            status = self._child.wait(max(timeout, 0))
        except subprocess.TimeoutExpired:
            status = None
            self.kill()
        seconds = time.monotonic() - self._started
        return Outcome(self.command, status, self.stdout, self.stderr, seconds)

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def stop(self, timeout: float) -> Outcome:
        self._child.terminate()
        return self.wait(timeout)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        # A process stuck in a kernel driver cannot be reaped, and must not hold up its owner.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(5)

    def _close_stdin(self) -> None:
        assert self._child.stdin
        self._child.stdin.close()
