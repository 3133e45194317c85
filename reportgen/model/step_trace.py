"""The iterations that a device's task scheduler marked while it ran compiled graphs."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import pandas as pd

from reportgen.messages import Message
from reportgen.model.schema import Schema
from reportgen.model.source import JobData

NO_MODEL = 0xFFFF_FFFF
LATEST_DATE_US = 10**17

ITERATIONS = Schema(
    model="int64", kind="str", iteration="int64", start="int64", end="int64", fp="Int64", bp="Int64"
)
"""In ticks, sorted by end, then model. `kind` is "graph", or "step" for a pair of step markers."""

SPANS = Schema(kind="str", model="Int64", iteration="Int64", start="int64", end="Int64")
"""In ticks. An "all-reduce" or a "get-next" belongs to a graph iteration; a user's "mark" to none."""


@dataclass(frozen=True)
class Clock:
    """Fractions, as a float cannot hold the nanoseconds of a date."""

    ticks_per_us: Fraction | None = None
    zero_us: Fraction | None = None  # since 1970, at tick 0

    def wall_us(self, ticks: int) -> Fraction | None:
        """None where the clock has no date, or gives an impossible one."""
        if self.ticks_per_us is None or self.zero_us is None:
            return None
        wall_us = self.zero_us + ticks / self.ticks_per_us
        return wall_us if 0 <= wall_us < LATEST_DATE_US else None


@dataclass(frozen=True, kw_only=True)
class StepTrace(JobData):
    """One device in one capture."""

    host: str | None
    device: int | None
    clock: Clock
    iterations: pd.DataFrame
    spans: pd.DataFrame
    dropped: Mapping[Message, int]  # how many, by what and why
