"""Whether recorded groups fit a layout, decided by arithmetic.

Every group of a layout is a lattice: a first rank plus multiples of a few strides. Each recorded group is
reduced once to its strides, which leaves a handful of distinct shapes to compare with any number of layouts.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from reportgen.layout.axes import Ints, Mask, dense_axes, expert_axes, strides
from reportgen.layout.config import VLLM, Layout
from reportgen.layout.groups import Grouping, groupings
from reportgen.layout.names import group_type

Ranks = tuple[int, ...]

Shape = tuple[tuple[int, int], ...]
"""The (stride, count) of each run of adjacent varying axes, fastest first; empty for a single rank."""


@dataclass(frozen=True)
class Misfit:
    """A recorded group that a layout does not have; `kind` is None for an unnamed one."""

    kind: str | None
    ranks: Ranks


@dataclass(frozen=True, eq=False)
class Recorded:
    """A profile's groups, reduced to one example of each shape; irregular groups have the shape None."""

    named: dict[tuple[str, Shape | None], Ranks]
    unnamed: dict[Shape | None, Ranks]
    pairs: tuple[Ints, ...]  # the unnamed groups of two: an array of group × member for each distance
    p2p: tuple[Ints, ...]  # an array of list × member for each length
    reach: int  # the smallest world that holds every member; 0 if nothing was recorded

    @classmethod
    def of(
        cls,
        named: Iterable[tuple[str, Sequence[int]]],
        unnamed: Iterable[Sequence[int]],
        p2p: Iterable[Sequence[int]],
    ) -> Self:
        """Reduce the groups, counting those with an unknown role as unnamed."""
        by_kind: dict[str | None, list[Sequence[int]]] = defaultdict(list, {None: list(unnamed)})
        for role, ranks in named:
            by_kind[group_type(role)].append(ranks)
        distinct = {kind: _distinct(groups) for kind, groups in by_kind.items()}
        lists = _distinct(p2p)
        reach = max((group[-1] + 1 for groups in (*distinct.values(), lists) for group in groups), default=0)
        anonymous = distinct[None]
        # Keeping the example with the highest rank lets it stand for its whole shape in a bounds check.
        return cls(
            named={
                (kind, _shape_of(group)): group
                for kind, groups in distinct.items()
                if kind
                for group in groups
            },
            unnamed={_shape_of(group): group for group in anonymous if len(group) != 2},
            pairs=_stacked((group[1] - group[0], group) for group in anonymous if len(group) == 2),
            p2p=_stacked((len(group), group) for group in lists),
            reach=reach,
        )

    def sizes(self) -> dict[str, int]:
        """The number of members recorded for each named type."""
        return {kind: len(group) for (kind, _), group in self.named.items()}

    def misfit(self, layout: Layout) -> Misfit | None:
        """A recorded group that contradicts the layout, a named one if there is any."""
        return next(self._misfits(layout), None)

    def _misfits(self, layout: Layout) -> Iterator[Misfit]:
        allowed = set(shapes(layout).items())
        if layout.algorithm == VLLM and layout.ep > 1:
            # With ep below tp×dp the job is several engines, each with dp groups of its own.
            allowed.add(("dp", _shape(Grouping(expert_axes(layout), ("inner",)))))
        for (kind, shape), group in self.named.items():
            if (kind, shape) not in allowed or group[-1] >= layout.world:
                yield Misfit(kind, group)
        any_type = {shape for _, shape in allowed} | {(), ((1, layout.world),)}
        for shape, group in self.unnamed.items():
            if shape not in any_type or group[-1] >= layout.world:
                yield Misfit(None, group)
        for pairs in self.pairs:
            yield from _first_misfit(layout, pairs, _pairs_fit(layout, any_type, pairs))
        for lists in self.p2p:
            yield from _first_misfit(
                layout, lists, _inside(layout, "pp", lists) | _inside(layout, "cp", lists)
            )


def shapes(layout: Layout) -> dict[str, Shape]:
    """The shape of each type's groups; equal shapes mean equal groups."""
    return {kind: _shape(grouping) for kind, grouping in groupings(layout).items()}


def _shape(grouping: Grouping) -> Shape:
    runs: list[tuple[int, int]] = []
    stride = 1
    for axis, size in grouping.axes.items():
        if size > 1 and axis in grouping.varying:
            if runs and runs[-1][0] * runs[-1][1] == stride:
                runs[-1] = (runs[-1][0], runs[-1][1] * size)
            else:
                runs.append((stride, size))
        stride *= size
    return tuple(runs)


def _shape_of(group: Ranks) -> Shape | None:
    """Peel the fastest run off an ascending group until one rank is left."""
    runs = []
    ranks = np.array(group)
    while len(ranks) > 1:
        steps = np.diff(ranks, append=-1)
        stride, count = int(steps[0]), int(np.argmax(steps != steps[0])) + 1
        firsts = ranks[::count]
        lattice = (firsts[:, None] + stride * np.arange(count)).ravel()
        if group[0] // stride % count or not np.array_equal(lattice, ranks):
            return None
        runs.append((stride, count))
        ranks = firsts
    return tuple(runs) if group[0] >= 0 else None


def _pairs_fit(layout: Layout, any_type: set[Shape], pairs: Ints) -> Mask:
    """Which of these equally distant pairs are a group of some type, or the two ends of a pipeline."""
    distance, stride = int(pairs[0, 1] - pairs[0, 0]), strides(dense_axes(layout))["pp"]
    first = pairs[:, 0]
    is_group: Mask = (first // distance % 2 == 0) & (((distance, 2),) in any_type)
    is_ends: Mask = (first // stride % layout.pp == 0) & (distance == stride * (layout.pp - 1))
    return is_group | is_ends


def _inside(layout: Layout, axis: str, lists: Ints) -> Mask:
    """Which lists lie inside one group along a dense axis."""
    axes = dense_axes(layout)
    stride = strides(axes)[axis]
    leaders = lists - lists // stride % axes[axis] * stride
    inside: Mask = leaders.min(axis=1) == leaders.max(axis=1)
    return inside


def _first_misfit(layout: Layout, groups: Ints, fits: Mask) -> Iterator[Misfit]:
    for group in groups[~fits | (groups[:, -1] >= layout.world)][:1]:
        yield Misfit(None, tuple(group.tolist()))


def _distinct(groups: Iterable[Sequence[int]]) -> list[Ranks]:
    """The different non-empty groups, each ascending, in order of their highest rank."""
    # Every rank records the same large groups, so repeats go before any sorting.
    ascending = {tuple(sorted(set(map(int, group)))) for group in set(map(tuple, groups)) if group}
    return sorted(ascending, key=lambda group: (group[-1], group))


def _stacked(keyed: Iterable[tuple[int, Ranks]]) -> tuple[Ints, ...]:
    by_key = defaultdict(list)
    for key, group in keyed:
        by_key[key].append(group)
    return tuple(np.array(groups, dtype=np.int64) for groups in by_key.values())
