"""The profiler's own cost. It slows the host by a little for each event that it records."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reportgen.arrays import Floats
from reportgen.plan.rank import Rank
from reportgen.plan.replay import Program

OPERATOR_US, FRAME_US, MEMORY_EVENT_US = 2.0, 0.5, 0.5
"""Fitted on CPU jobs that were timed both ways: see `benchmarks/accuracy/overhead.py`."""
RUNTIME_CALL_US = 2.0
"""Taken to be an operator's, as a CPU makes no such call."""
LARGEST_SHARE = 0.7
"""Of the time in which the events were recorded."""


class Unprofiled(NamedTuple):
    """The share of each row's time that remains with no profiler attached."""

    host: Floats
    duration: Floats | float

    def of(self, program: Program) -> Program:
        return replace(program, host=program.host * self.host, duration=program.duration * self.duration)


def unprofiled(rank: Rank, overhead_us: Floats) -> Unprofiled:
    """On a CPU, operators are recorded within the rows' own durations too."""
    host, duration = rank.program.host, rank.program.duration
    time_us = host + duration if rank.on_cpu else host
    kept = 1 - np.minimum(overhead_us / time_us.clip(min=1e-6), LARGEST_SHARE)
    flushes = rank.host.get("profiler", 0) / host.clip(min=1e-6)
    return Unprofiled(kept * (1 - flushes), kept if rank.on_cpu else 1.0)
