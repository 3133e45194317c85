"""Inputs whose cost lies in their number of pieces, each beside the time to import pandas, PyArrow and Jinja.

The windows and steps are simulated.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measure import IMPORTING, build_command, in_turns, median, ratio

STEP_US, LAYERS = 1000, 4


def write_trace(path: Path, rank: int, steps: range) -> None:
    """One of two GPUs, which reduce after each of a few layers."""
    events: list[dict[str, Any]] = []

    def add(category: str, name: str, start_us: int, length_us: int, **args: object) -> None:
        events.append(
            {
                "ph": "X",
                "cat": category,
                "name": name,
                "tid": 1,
                "ts": start_us,
                "dur": length_us,
                "args": args,
            }
        )

    for step in steps:
        add("user_annotation", f"ProfilerStep#{step}", step * STEP_US, STEP_US)
        for layer in range(LAYERS):
            start_us = step * STEP_US + layer * STEP_US // LAYERS
            add("kernel", "gemm", start_us, 200, device=rank)
            add(
                "kernel",
                "ncclDevKernel_AllReduce",
                start_us + 200,
                40,
                device=rank,
                **{"Process Group Name": "0"},
            )
    header = {
        "baseTimeNanoseconds": 1_767_225_600 * 10**9,
        "distributedInfo": {"rank": rank, "world_size": 2},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"schemaVersion": 1, **header, "traceEvents": events}))


def write_inputs(root: Path) -> dict[str, Path]:
    for rank in range(2):
        write_trace(root / f"steps/rank{rank}.json", rank, range(3000))
        for step in range(0, 2000, 10):
            write_trace(root / f"windows/iteration_{step}/rank{rank}_trace.json", rank, range(step, step + 2))
    return {"400 windows": root / "windows", "3,000 steps": root / "steps"}


def main() -> None:
    with TemporaryDirectory() as scratch:
        for name, captures in write_inputs(Path(scratch)).items():
            ours, imports = in_turns(build_command(captures, Path(scratch, "report")), IMPORTING)
            print(f"{name}: {median(ours)}; over the import {ratio(ours, imports)}", flush=True)


if __name__ == "__main__":
    main()
