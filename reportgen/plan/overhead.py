"""The profiler's own cost. It slows the host by a little for each event that it records."""

from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reportgen.arrays import Floats
from reportgen.plan.rank import Rank
from reportgen.plan.replay import Program, step_times

OPERATOR_US, FRAME_US, MEMORY_EVENT_US = 1.0, 0.75, 0.65
"""Fitted on CPU jobs that were timed both ways: see `benchmarks/accuracy/overhead.py`."""
RUNTIME_CALL_US = OPERATOR_US
"""Taken to be an operator's, as a CPU makes no such call."""
LARGEST_SHARE = 0.7
"""Of the time in which the events were recorded."""
SCALES = [step / 64 for step in range(8 * 64 + 1)]
"""How many times those costs a host may be found to pay."""
TELLING_SHARE = 0.02


class Unprofiled(NamedTuple):
    """The share of each row's time that remains with no profiler attached."""

    host: Floats
    duration: Floats | float

    def of(self, program: Program) -> Program:
        return replace(program, host=program.host * self.host, duration=program.duration * self.duration)


def unprofiled(rank: Rank, overhead_us: Floats) -> Unprofiled:
    """Where the unprofiled step was measured, the overhead is scaled until the replay takes as long."""

    def step_us(scale: float) -> float:
        return float(step_times(_without(rank, scale * overhead_us).of(rank.program)).mean())

    measured_us = rank.origin.recorded and rank.origin.recorded.step_time_us
    # A step that the device bounds takes as long at any scale, so its time says nothing of the host.
    if not measured_us or step_us(SCALES[-1]) > (1 - TELLING_SHARE) * step_us(0):
        return _without(rank, overhead_us)
    place = bisect_left(SCALES, -measured_us, hi=len(SCALES) - 1, key=lambda scale: -step_us(scale))
    return _without(rank, SCALES[place] * overhead_us)


def _without(rank: Rank, overhead_us: Floats) -> Unprofiled:
    """On a CPU, operators are recorded within the rows' own durations too."""
    host, duration = rank.program.host, rank.program.duration
    time_us = host + duration if rank.on_cpu else host
    kept = 1 - np.minimum(overhead_us / time_us.clip(min=1e-6), LARGEST_SHARE)
    flushes = rank.host.get("profiler", 0) / host.clip(min=1e-6)
    return Unprofiled(kept * (1 - flushes), kept if rank.on_cpu else 1.0)
