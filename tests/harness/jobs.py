"""Reads the lines that workloads/job.py prints."""

from __future__ import annotations

import statistics
from typing import Any


def steady_step_seconds(job: dict[str, Any]) -> float:
    """The median of the later half of the steps; the early ones load code and fill caches."""
    seconds: list[float] = job["step_seconds"]
    return statistics.median(seconds[len(seconds) // 2 :])
