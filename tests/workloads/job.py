"""How workloads talk to whoever runs them: in lines of JSON on standard output."""

from __future__ import annotations

import json
import sys
import time
from typing import Callable


def run(name: str, step: Callable[[], float], steps: int) -> None:
    """Repeats `step`, which returns a number that depends on all its work, and prints one line."""
    results, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        results.append(step())
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"job": name, "results": results, "step_seconds": seconds}), flush=True)


def serve(target: object) -> None:
    """Answers each line of input, such as "allocate 4096", by calling that method of `target`."""
    for line in sys.stdin:
        method, *arguments = line.split()
        print(json.dumps(getattr(target, method)(*map(int, arguments))), flush=True)
