"""A groupby on arrays. On the few rows of one rank, pandas takes far longer to start than to compute."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Rows = NDArray[np.intp]
MOST_CODES = 1 << 62


class Groups:
    """The rows that agree in all of some integer keys. Groups are in the order of those keys."""

    def __init__(self, *keys: NDArray[Any]) -> None:
        codes, span = np.zeros(len(keys[0]), np.int64), 1
        for key in keys if len(codes) else ():
            least, most = int(key.min()), int(key.max())
            if span * (most - least + 1) > MOST_CODES:
                codes, key = _ranked(codes), _ranked(key)
                span, least, most = len(codes), 0, len(codes) - 1
            codes *= most - least + 1
            codes += np.subtract(key, least, dtype=np.int64)
            span *= most - least + 1
        self._order = np.argsort(codes, kind="stable")
        self._starts = np.flatnonzero(np.diff(codes[self._order], prepend=-1))
        self.firsts: Rows = self._order[self._starts]
        self.sizes: Rows = np.diff(self._starts, append=len(codes))

    def __len__(self) -> int:
        return len(self.firsts)

    @cached_property
    def of_row(self) -> Rows:
        groups = np.empty_like(self._order)
        groups[self._order] = np.arange(len(self)).repeat(self.sizes)
        return groups

    def sums(self, values: ArrayLike) -> NDArray[Any]:
        return self.reduced(np.add, values)

    def reduced(self, function: np.ufunc, values: ArrayLike) -> NDArray[Any]:
        return np.asarray(function.reduceat(np.asarray(values)[self._order], self._starts))

    def medians(self, values: NDArray[Any]) -> NDArray[np.float64]:
        ascending = values[np.lexsort((values, self.of_row))]
        lower, upper = (ascending[self._starts + middle // 2] for middle in (self.sizes - 1, self.sizes))
        return np.asarray((lower + upper) / 2)

    def largest(self, values: NDArray[Any], count: int = 1) -> Rows:
        """The rows of each group's largest values, by group. Of equal values the earlier counts."""
        places = np.arange(len(values)) - self._starts.repeat(self.sizes)
        return np.lexsort((-values, self.of_row))[places < count]


def _ranked(values: NDArray[Any]) -> Rows:
    return np.unique(values, return_inverse=True)[1]
