"""The report: one text file, a summary for people followed by everything as JSON."""

from __future__ import annotations

import dataclasses
import json
import textwrap
from collections import Counter
from dataclasses import dataclass, field

from gpu_check.runner import Result, Verdict

FORMAT_VERSION = 1
JSON_MARKER = "--- JSON ---"


def result_line(result: Result) -> str:
    verdict = "FAILED" if result.verdict == Verdict.FAILED else result.verdict.value
    first_line = result.message.partition("\n")[0]
    return f"{verdict:8} {result.name:30} {result.seconds:5.1f} s  {first_line}"


def _indent(text: str) -> str:
    return textwrap.indent(text, "    ")


def _failure_details(result: Result) -> list[str]:
    lines = [f"== {result.name} ==", result.message]
    if result.traced:
        lines.append(f"Again with --trace: {result_line(result.traced)}")
    for log in (result.traced and result.traced.logs) or result.logs:
        lines += [f"$ {log['command']}", _indent(log["stderr"])]
    return [*lines, ""]


@dataclass
class Report:
    softgpu: bool
    started: str
    machine: dict[str, str]
    frameworks: dict[str, str]
    results: list[Result] = field(default_factory=list)

    def heading(self) -> str:
        if self.softgpu:
            return "gpu-check on softgpu, a CPU simulation. This says nothing about any real GPU."
        return "gpu-check on this machine's NVIDIA driver"

    def totals(self) -> str:
        counts = Counter(result.verdict for result in self.results)
        return ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict)

    def succeeded(self) -> bool:
        verdicts = {result.verdict for result in self.results}
        return verdicts - {Verdict.SKIPPED} == {Verdict.PASSED}

    def text(self) -> str:
        facts = {"started": self.started, **self.machine, **self.frameworks}
        lines = [self.heading(), self.totals(), "", *map(result_line, self.results), ""]
        lines += [f"{name}: {_indent(value).strip()}" for name, value in facts.items()]
        lines.append("")
        for result in self.results:
            if result.verdict == Verdict.FAILED:
                lines += _failure_details(result)
        data = {"version": FORMAT_VERSION, **dataclasses.asdict(self)}
        return "\n".join([*lines, JSON_MARKER, json.dumps(data, indent=1), ""])
