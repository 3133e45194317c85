"""Runs a command, and measures its time and the memory of its largest process."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
"""Keeps Chromium off the network."""


@dataclass(frozen=True)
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


def build_cost(captures: Path, out: Path) -> Cost:
    """A whole build, with the cache off."""
    return cost_of(sys.executable, "-m", "reportgen", "build", captures, "-o", out, "--no-cache")


def megabytes_in(path: Path) -> float:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e6
