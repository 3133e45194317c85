"""Whether one run's step time really differs from another's."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, stdev
from typing import Literal

from msgspec import Struct

ALWAYS_NOISE = 0.01
MOST_SCATTER_RATIO = 3
"""Neither run's scatter counts for more than this many times the other's, or a regression would hide in its own."""
MOST_UNCHECKED_SCATTER = 0.1
"""Of the step, where the other run has one step and so no scatter to hold it against."""
FORGIVEN_HICCUP = 0.1
"""The most that one slow step can move the mean and still be taken for an accident."""


class Change(Struct, frozen=True, kw_only=True):
    step_time_change: float  # a fraction of the old step time
    verdict: Literal["slower", "faster", "within-noise"]
    noise: float | None = None  # the largest change that chance explains; unknown with one step a side
    steady_change: float | None = None  # without a lone slow step, where the verdict rests on that

    @property
    def judged_change(self) -> float:
        return self.step_time_change if self.steady_change is None else self.steady_change


def judge(old_steps_us: Sequence[float], new_steps_us: Sequence[float]) -> Change:
    """Judges the change in mean step time against the step-to-step scatter of both runs."""
    old, new = _without_hiccup(old_steps_us), _without_hiccup(new_steps_us)
    change = fmean(new_steps_us) / fmean(old_steps_us) - 1
    steady = fmean(new) / fmean(old) - 1
    noise = _noise(old, new)

    def is_real(size: float) -> bool:
        return abs(size) >= ALWAYS_NOISE and abs(size) > (noise or 0)

    has_hiccup = len(old) + len(new) < len(old_steps_us) + len(new_steps_us)
    # A hiccup in the baseline is never allowed to cover a change in all the other steps.
    is_forgiven = abs(change - steady) < FORGIVEN_HICCUP or (change < steady and is_real(steady))
    steady_change = steady if has_hiccup and is_forgiven else None
    judged = change if steady_change is None else steady_change
    return Change(
        step_time_change=change,
        verdict="within-noise" if not is_real(judged) else "slower" if judged > 0 else "faster",
        noise=noise,
        steady_change=steady_change,
    )


def _without_hiccup(steps_us: Sequence[float]) -> Sequence[float]:
    """A hiccup is one step of three or more that is far slower than all the others. Two are a pattern."""
    *others, slowest = sorted(steps_us)
    if len(others) >= 2 and slowest - others[-1] > max(5 * stdev(others), 0.1 * others[-1]):
        return others
    return steps_us


def _noise(old: Sequence[float], new: Sequence[float]) -> float | None:
    scatters = [(stdev(side), len(side) - 1) for side in (old, new) if len(side) > 1]
    if not scatters:
        return None
    most = MOST_SCATTER_RATIO * min(scatters)[0] if len(scatters) > 1 else MOST_UNCHECKED_SCATTER * fmean(old)
    freedom = len(old) + len(new) - 2
    pooled = sum(min(scatter, most) ** 2 * weight for scatter, weight in scatters) / freedom
    # Close to Student's t at 95% from four degrees of freedom up; more willing to call a change below.
    return (2 + 3 / freedom) * sqrt(pooled * (1 / len(old) + 1 / len(new))) / fmean(old)
