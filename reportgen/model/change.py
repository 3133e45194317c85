"""Whether one run's step time really differs from another's.

A worse run never passes. That holds because the noise comes from the baseline alone, and the figure
that is held against it can only grow when a step of the new run does.
"""

from collections.abc import Sequence
from math import sqrt
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Times = NDArray[np.float64]

ALWAYS_NOISE = 0.01
MOST_SCATTER = 0.25
"""However uneven the baseline's steps are, chance explains no larger change than this."""
LARGE_CHANGE = 0.1
"""A mean that moves this far counts in full, even if one step moved it."""
CAP_RATIO = 1.02
"""A capped step counts as at most this many times the next slowest."""
FEWEST_STEPS_TO_CAP = 3
ROUNDING = 1e-9
LONGEST_PERIOD = 64
PATTERN_GAIN = 3
"""Steps repeat in a pattern if removing it leaves this many times less scatter."""


class Change(Struct, frozen=True, kw_only=True):
    step_time_change: float  # a fraction of the old step time
    verdict: Literal["slower", "faster", "within-noise"]
    noise: float | None = (
        None  # the largest change that chance explains; unknown if the baseline has one step
    )
    steady_change: float | None = None  # with the slowest steps capped, where the verdict rests on that

    @property
    def judged_change(self) -> float:
        return self.step_time_change if self.steady_change is None else self.steady_change

    @property
    def is_judged_by_another_figure(self) -> bool:
        """Whether the judged change reads differently from that of the mean, to a tenth of a percent."""
        return round(self.judged_change, 3) != round(self.step_time_change, 3)

    def is_slower_by(self, percent: float) -> bool:
        return self.verdict == "slower" and self.judged_change * 100 > percent


def judge(old_steps_us: Sequence[float], new_steps_us: Sequence[float]) -> Change:
    """A run is slower if its capped mean is up by more than the noise, or its plain mean by a tenth as well."""
    old, new = np.array(old_steps_us, dtype=float), np.array(new_steps_us, dtype=float)
    capped_old, capped_new = (_capped(side, min(len(old), len(new))) for side in (old, new))
    change = float(new.mean() / old.mean() - 1)
    capped_change = float(capped_new.mean() / capped_old.mean() - 1)
    noise = _noise(capped_old, len(new))
    limit = max(ALWAYS_NOISE, noise or 0)

    figures = [capped_change, change] if abs(change) >= LARGE_CHANGE else [capped_change]
    verdict: Literal["slower", "faster", "within-noise"]
    if max(figures) > limit:
        verdict, judged = "slower", max(figures)
    elif min(figures) < -limit and change < -limit:
        verdict, judged = "faster", change
    else:
        verdict, judged = "within-noise", change if abs(change) <= limit else capped_change
    steady_change = None if judged == change else judged
    return Change(step_time_change=change, verdict=verdict, noise=noise, steady_change=steady_change)


def _capped(steps: Times, shorter_run: int) -> Times:
    """Caps the slowest step of the shorter run, and the same share of the steps of the longer."""
    if shorter_run < FEWEST_STEPS_TO_CAP:
        return steps
    next_slowest = np.sort(steps)[-1 - round(len(steps) / shorter_run)]
    return np.minimum(steps, CAP_RATIO * next_slowest) if next_slowest else steps


def _noise(old: Times, new_count: int) -> float | None:
    """How far the means of two captures of the baseline's job can differ, as a fraction."""
    if len(old) < 2:
        return None
    relative = old / old.mean()
    period = _period(relative)
    # A little above Student's t at 95%, as capping narrows the scatter. The bound keeps short baselines of use.
    t = min(2 + 6 / (len(old) - period), 3.5)
    by_chance = t * _scatter(relative, period) * sqrt(1 / len(old) + 1 / new_count)
    pattern = _pattern(relative, period)
    by_cut = _cut_effect(pattern, len(old)) + _cut_effect(pattern, new_count)
    return min(by_chance, MOST_SCATTER) + by_cut + ROUNDING


def _period(steps: Times) -> int:
    """After how many steps the times repeat, as with gradient accumulation. 1 if they do not."""
    most_left = _scatter(steps, 1) / PATTERN_GAIN
    periods = range(2, min(len(steps) // 2, LONGEST_PERIOD) + 1)
    return next((period for period in periods if _scatter(steps, period) < most_left), 1)


def _pattern(steps: Times, period: int) -> Times:
    """The mean time at each place in the period."""
    places = np.arange(len(steps)) % period
    return np.bincount(places, steps) / np.bincount(places)


def _scatter(steps: Times, period: int) -> float:
    """The standard deviation of the steps about their pattern."""
    rest = steps - np.resize(_pattern(steps, period), len(steps))
    return sqrt(rest @ rest / (len(steps) - period))


def _cut_effect(pattern: Times, count: int) -> float:
    """The most that the mean of so many steps is off because the capture ends within a period."""
    excess, spare = np.tile(pattern - pattern.mean(), 2), count % len(pattern)
    return float(max(abs(excess[start : start + spare].sum()) for start in range(len(pattern))) / count)
