"""Runs a command, and measures its time and the memory of its largest process."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

RUNS = 3
IMPORTING = (sys.executable, "-c", "import pandas, pyarrow, jinja2")


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def cost_of(*command: object) -> Cost:
    os.sync()  # or writing out the input just made would be counted
    with TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode(errors='replace')[-2000:]}")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e6)


def build_command(captures: Path, out: Path, *flags: str) -> list[object]:
    """A whole build, with the cache of digests off."""
    return [sys.executable, "-m", "reportgen", "build", captures, "-o", out, "--no-cache", *flags]


def build_cost(captures: Path, out: Path, *flags: str) -> Cost:
    return cost_of(*build_command(captures, out, *flags))


def in_turns(*commands: Sequence[object]) -> list[tuple[Cost, ...]]:
    """The costs of each command. They run in turns, since a machine's speed drifts."""
    return list(zip(*([cost_of(*command) for command in commands] for _ in range(RUNS)), strict=True))


def median(costs: Sequence[Cost]) -> Cost:
    return sorted(costs)[len(costs) // 2]


def ratio(costs: Sequence[Cost], others: Sequence[Cost]) -> str:
    """Of their times in the same turns: the median, with its spread."""
    ratios = sorted(one.seconds / other.seconds for one, other in zip(costs, others, strict=True))
    return f"{ratios[len(ratios) // 2]:.1f} ({ratios[0]:.1f} to {ratios[-1]:.1f})"


def megabytes_in(path: Path) -> float:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e6
