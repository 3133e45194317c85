"""Whether one run's step time really differs from another's."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, variance
from typing import Literal

from msgspec import Struct

ALWAYS_NOISE = 0.01


class Change(Struct, frozen=True, kw_only=True):
    step_time_change: float  # a fraction of the old step time
    verdict: Literal["slower", "faster", "within-noise"]
    noise: float | None = None  # the largest change that chance explains; unknown with one step a side


def judge(old_steps_us: Sequence[float], new_steps_us: Sequence[float]) -> Change:
    """Judges the change in mean step time against the step-to-step scatter of both runs."""
    old_us = fmean(old_steps_us)
    change = fmean(new_steps_us) / old_us - 1
    sides = (old_steps_us, new_steps_us)
    noise = None
    if freedom := sum(len(side) - 1 for side in sides):
        pooled = sum(variance(side) * (len(side) - 1) for side in sides if len(side) > 1) / freedom
        # Close to Student's t at 95% from four degrees of freedom up; more willing to call a change below.
        noise = (2 + 3 / freedom) * sqrt(pooled * sum(1 / len(side) for side in sides)) / old_us
    if abs(change) < ALWAYS_NOISE or abs(change) <= (noise or 0):
        return Change(step_time_change=change, verdict="within-noise", noise=noise)
    return Change(step_time_change=change, verdict="slower" if change > 0 else "faster", noise=noise)
