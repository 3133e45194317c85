"""Unions and intersections of time ranges, in integer nanoseconds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Times = NDArray[np.int64]
EARLIEST, LATEST = np.array([np.iinfo(np.int64).min]), np.array([np.iinfo(np.int64).max])


@dataclass(frozen=True, eq=False)
class Intervals:
    """A set of instants, held as sorted half-open ranges that neither touch nor are empty."""

    starts: Times
    ends: Times

    @classmethod
    def union_of(cls, starts: ArrayLike, ends: ArrayLike) -> Self:
        """The instants covered by any of the given ranges, which may overlap and come in any order."""
        starts, ends = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
        filled = ends > starts
        starts, ends = starts[filled], ends[filled]
        if not len(starts):
            return cls(starts, ends)
        order = np.argsort(starts, kind="stable")
        starts, reach = starts[order], np.maximum.accumulate(ends[order])
        breaks = starts[1:] > reach[:-1]
        return cls(starts[np.concatenate(([True], breaks))], reach[np.concatenate((breaks, [True]))])

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def length(self) -> int:
        return int((self.ends - self.starts).sum())

    def __or__(self, other: Self) -> Self:
        return self.union_of(
            np.concatenate((self.starts, other.starts)), np.concatenate((self.ends, other.ends))
        )

    def __and__(self, other: Self) -> Self:
        first = other.ends.searchsorted(self.starts, side="right")
        counts = other.starts.searchsorted(self.ends) - first
        mine = np.arange(len(self)).repeat(counts)
        theirs = np.arange(len(mine)) + (first - (counts.cumsum() - counts)).repeat(counts)
        return type(self)(
            np.maximum(self.starts[mine], other.starts[theirs]),
            np.minimum(self.ends[mine], other.ends[theirs]),
        )

    def __sub__(self, other: Self) -> Self:
        if not (self and other) or other.starts[0] >= self.ends[-1] or other.ends[-1] <= self.starts[0]:
            return self
        return self & type(self)(
            np.concatenate((EARLIEST, other.ends)), np.concatenate((other.starts, LATEST))
        )

    def holds(self, times: Times) -> NDArray[np.bool_]:
        """Whether each instant is in the set."""
        held: NDArray[np.bool_] = np.searchsorted(self.starts, times, "right") > np.searchsorted(
            self.ends, times, "right"
        )
        return held

    def length_within(self, starts: ArrayLike, ends: ArrayLike) -> Times:
        """How much of the set lies inside each of the given ranges."""
        lengths: Times = np.maximum(self.length_before(ends) - self.length_before(starts), 0)
        return lengths

    def length_before(self, times: ArrayLike) -> Times:
        """How much of the set lies before each of the given instants."""
        times = np.asarray(times, np.int64)
        if not len(self):
            return np.zeros_like(times)
        begun = np.searchsorted(self.starts, times, side="right")
        totals: Times = np.concatenate(([0], (self.ends - self.starts).cumsum()))
        overhang = np.where(begun > 0, np.maximum(self.ends[begun - 1] - times, 0), 0)
        lengths: Times = totals[begun] - overhang
        return lengths
