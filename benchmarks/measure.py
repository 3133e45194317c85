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


def build_command(captures: Path, out: Path) -> list[object]:
    """A whole build, with the cache of digests off."""
    return [sys.executable, "-m", "reportgen", "build", captures, "-o", out, "--no-cache"]


def build_cost(captures: Path, out: Path) -> Cost:
    return cost_of(*build_command(captures, out))


def alternating(first: Sequence[object], second: Sequence[object]) -> tuple[Cost, Cost, str]:
    """Runs two commands in turn. Gives the median cost of each, and the ratio of their times with its spread."""
    pairs = [(cost_of(*first), cost_of(*second)) for _ in range(RUNS)]
    low, middle, high = sorted(one.seconds / other.seconds for one, other in pairs)
    ours, theirs = (sorted(costs)[RUNS // 2] for costs in zip(*pairs, strict=True))
    return ours, theirs, f"{middle:.1f} ({low:.1f} to {high:.1f})"


def megabytes_in(path: Path) -> float:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e6
