"""What all workloads share: they repeat a step, and print one line of JSON for each job."""

from __future__ import annotations

import json
import time
from typing import Callable


def run(name: str, step: Callable[[], float], steps: int) -> None:
    """`step` returns a number that depends on all its work, so it has waited for the device."""
    results, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        results.append(step())
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"job": name, "results": results, "step_seconds": seconds}), flush=True)
