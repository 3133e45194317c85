"""Records and times the steps of small jobs on one CPU core."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from torch.profiler import ProfilerActivity, profile, schedule

Step = Callable[[], object]
STEPS = 5


def step_us(step: Step) -> float:
    """The median of a few steps, after one that warms the caches."""
    times = []
    for _ in range(1 + STEPS):
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    return median(times[1:]) * 1e6


def in_turns(measures: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """Each one's median. Taking turns lets a machine's drift affect all alike."""
    return [
        median(each)
        for each in zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True)
    ]


def record(step: Step, path: Path, **options: bool) -> Path:
    with profile(
        activities=[ProfilerActivity.CPU],
        schedule=schedule(wait=1, warmup=1, active=STEPS, repeat=1),
        on_trace_ready=lambda done: done.export_chrome_trace(str(path)),
        **options,
    ) as profiler:
        for _ in range(2 + STEPS):
            step()
            profiler.step()
    return path
