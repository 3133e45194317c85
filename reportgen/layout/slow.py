"""The search for slow ranks: whoever reaches a collective last spends the least time in it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from reportgen.layout.axes import Floats, partition
from reportgen.layout.config import Layout
from reportgen.layout.indicators import fold_communication, known_sum
from reportgen.layout.views import FULL_VIEW, REPLICA_VIEW, SHOWN_AXES, STAGE_VIEW, TENSOR_VIEW, View, view

WAIT_SHARE = 0.05
MAX_SUSPECTS = 3

# The axis searched, the view whose elements are compared, and the group types whose time counts.
# Megatron reduces gradients over dp_cp even when cp is 1.
_LEVELS = (("dp", STAGE_VIEW, ("dp", "dp_cp")), ("cp", TENSOR_VIEW, ("cp",)), ("tp", FULL_VIEW, ("tp",)))


@dataclass(frozen=True)
class Suspect:
    """An element that its peers waited for, with their wait along each axis searched."""

    name: str
    view: str
    element: int
    ranks: tuple[int, ...]
    waits: dict[str, float]


@dataclass(frozen=True)
class SlowRanks:
    """The suspects, worst first, and the axes that had no times to search."""

    suspects: tuple[Suspect, ...]
    missing: tuple[str, ...]


def slow_ranks(layout: Layout, view_name: str, times: Mapping[str, Floats]) -> SlowRanks:
    """Narrow the suspects along dp, cp and tp, as far as the view shows; `times` is type -> time by rank."""
    suspects: tuple[Suspect, ...] = ()
    missing = []
    absent = np.full(layout.world, np.nan)
    for axis, level, kinds in _LEVELS:
        if view_name == REPLICA_VIEW or axis not in SHOWN_AXES[view_name] or getattr(layout, axis) == 1:
            continue
        time = known_sum(np.column_stack([times.get(kind, absent) for kind in kinds]))
        if np.isnan(time).all():
            missing.append(axis)
        else:
            suspects = _narrow(view(layout, level), axis, time, suspects) or suspects
    return SlowRanks(suspects, tuple(missing))


def _narrow(level: View, axis: str, time: Floats, earlier: tuple[Suspect, ...]) -> tuple[Suspect, ...]:
    """The elements that held up their peers along `axis` the most, inside the earlier suspects if any."""
    own = fold_communication(level, {axis: time})[axis]
    longest = _longest_among_peers(level, axis, own)
    wait = longest - own
    if earlier:
        candidates = [
            (element, suspect.waits)
            for suspect in earlier
            for element in np.unique(level.element_of[list(suspect.ranks)])
            if not np.isnan(wait[element])
        ]
    else:
        candidates = [(element, {}) for element in np.flatnonzero(wait / longest > WAIT_SHARE)]
    waits = {int(element): before | {axis: round(float(wait[element]), 3)} for element, before in candidates}
    # Elements are numbered in the order of their lowest ranks, so the index breaks ties.
    worst = sorted(waits, key=lambda element: (-round(sum(waits[element].values()), 3), element))
    return tuple(
        Suspect(
            level.name_of(element), level.name, element, tuple(level.ranks[element].tolist()), waits[element]
        )
        for element in worst[:MAX_SUSPECTS]
    )


def _longest_among_peers(level: View, axis: str, time: Floats) -> Floats:
    """By element, the longest time in its group along `axis`; NaN where the group spent none."""
    peers = partition(level.axes, [axis])
    longest = np.empty_like(time)
    longest[peers] = np.fmax.reduce(time[peers], axis=1, keepdims=True)
    return np.where(longest > 0, longest, np.nan)
