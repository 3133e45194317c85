"""The matches found so far, which each way of matching adds to."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from reportgen.model.collectives import UNEVEN_KINDS

UNMATCHED = -1


@dataclass(frozen=True)
class Matches:
    """Arrays with an entry for each op. The ops are sorted by rank, then start, and indexed from 0."""

    collective: NDArray[np.int64]  # the row of one of its members
    group: NDArray[np.object_]
    is_pair: NDArray[np.bool_]
    by_order: NDArray[np.bool_]  # matched by counting, which the times can still refute

    @classmethod
    def none(cls, ops: pd.DataFrame) -> Self:
        flags = np.zeros((2, len(ops)), bool)
        return cls(np.full(len(ops), UNMATCHED), ops["group"].to_numpy(object, copy=True), *flags)

    @property
    def open(self) -> NDArray[np.bool_]:
        return np.equal(self.collective, UNMATCHED)

    def sizes(self) -> NDArray[np.int64]:
        """For each op, how many members its collective has; 0 if it is unmatched."""
        return np.where(self.open, 0, np.bincount(self.collective + 1, minlength=1)[self.collective + 1])

    def join(
        self, rows: ArrayLike, leaders: ArrayLike, *, pair: bool = False, by_order: bool = False
    ) -> None:
        """Ops with the same leader are one collective."""
        rows = np.asarray(rows)
        self.collective[rows], self.is_pair[rows], self.by_order[rows] = leaders, pair, by_order


def leaders_of(ops: pd.DataFrame, keys: list[str]) -> NDArray[np.int64]:
    """For each op, the row of the first op that has the same keys."""
    rows = pd.Series(ops.index, ops.index)
    return rows.groupby([ops[key] for key in keys], dropna=False, sort=False).transform("first").to_numpy()


def comparable_bytes(ops: pd.DataFrame) -> "pd.Series[int]":
    return ops["bytes"].mask(ops["kind"].isin(UNEVEN_KINDS))
