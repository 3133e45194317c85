"""Grouped arithmetic on arrays that NumPy and pandas do not offer."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]


def median_of_others(values: ArrayLike, sets: ArrayLike) -> Floats:
    """For each value, the median of the other values in its set; NaN where there is none."""
    values, sets = np.asarray(values, float), np.asarray(sets)
    order = np.lexsort((values, sets))
    ordered = np.append(values[order], np.nan)
    _, firsts, inverse, counts = np.unique(
        sets[order], return_index=True, return_inverse=True, return_counts=True
    )
    first, others = firsts[inverse], counts[inverse] - 1
    place = np.arange(len(values)) - first
    middles = [ordered[first + middle + (middle >= place)] for middle in ((others - 1) // 2, others // 2)]
    medians = np.empty(len(values))
    medians[order] = np.where(others > 0, (middles[0] + middles[1]) / 2, np.nan)
    return medians


def numbered(table: pd.DataFrame, keys: list[str]) -> NDArray[np.int64]:
    """One number for each distinct combination of the keys, in order of first appearance."""
    numbers = np.zeros(len(table), np.int64)
    for key in keys:
        codes, distinct = pd.factorize(table[key].array)
        numbers = pd.factorize(numbers * (len(distinct) + 1) + codes + 1)[0]
    return numbers


def largest(values: "pd.Series[float]") -> int:
    """The number, such as a rank or a step, under which the largest value stands."""
    return int(values.index.to_numpy()[values.argmax()])


def latest_where(flags: ArrayLike) -> Rows:
    """For each row, the latest flagged row up to and including itself; -1 before the first."""
    flags = np.asarray(flags, bool)
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def latest_in_set(sets: ArrayLike, times: ArrayLike, asked_sets: ArrayLike, asked_times: ArrayLike) -> Rows:
    """For each asked time, the row of its set with the latest time that is no later; -1 if there is none."""
    sets, asked_sets = np.asarray(sets), np.asarray(asked_sets)
    order = np.lexsort((np.append(times, asked_times), np.append(sets, asked_sets)))
    is_given = order < len(sets)
    found = np.append(order, -1)[latest_where(is_given)][~is_given]
    rows = np.empty(len(asked_sets), np.intp)
    rows[order[~is_given] - len(sets)] = found
    return np.where(np.append(sets, -1)[rows] == asked_sets, rows, -1)


def enclosing(threads: ArrayLike, starts: ArrayLike, ends: ArrayLike) -> Rows:
    """For each span, the row of the innermost other span around it on its thread; -1 if there is none."""
    order = np.lexsort((np.negative(ends), np.asarray(starts), np.asarray(threads)))
    threads = np.asarray(threads)[order]
    # The extra last entry, which index -1 reaches, stands for the thread itself.
    reach = np.append(np.asarray(ends)[order], np.iinfo(np.int64).max)
    parents = np.where(threads == np.roll(threads, 1), np.arange(len(order)) - 1, -1)
    pending = np.arange(len(order))
    while len(pending := pending[reach[parents[pending]] < reach[pending]]):
        parents[pending] = parents[parents[pending]]
    rows = np.empty(len(order), np.intp)
    rows[order] = np.append(order, -1)[parents]
    return rows


def rows_by(keys: NDArray[np.int64]) -> dict[int, NDArray[np.intp]]:
    """The row numbers of each distinct key, ascending."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False))


def gathered(table: pd.DataFrame, column: str, by: str) -> dict[int, tuple[int, ...]]:
    """The distinct numbers in a column, ascending, for each number in another."""
    values, keys = (table[name].to_numpy(np.int64) for name in (column, by))
    return {key: tuple(np.unique(values[rows]).tolist()) for key, rows in rows_by(keys).items()}
