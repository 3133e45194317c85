"""Grouped arithmetic on arrays that NumPy and pandas do not offer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

ALL, NO_ROW = np.array(True), np.int32(-1)
CLIMBED_AT_ONCE = 1 << 16
"""A large trace has ten million spans, and this keeps what is held for them small."""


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


def objects(column: "pd.Series[Any]") -> list[Any]:
    """Its values as Python's own, with None for what is unknown."""
    values: list[Any] = pa.array(column.array, from_pandas=True).to_pylist()
    return values


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows of a table of plain numbers."""
    columns = {name: column.tolist() for name, column in table.items()} if len(table) else {}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def labels_of(column: "pd.Series[Any] | pd.Categorical") -> pd.Categorical:
    values = column.array if isinstance(column, pd.Series) else column
    return values if isinstance(values, pd.Categorical) else pd.Categorical(values)


def texts_of(labels: pd.Categorical, codes: ArrayLike) -> NDArray[np.object_]:
    """The text of each of these codes, and None for -1."""
    return np.array([*labels.categories.tolist(), None], object).take(np.asarray(codes, np.intp))


def by_label(column: "pd.Series[Any] | pd.Categorical", holds: Callable[[str], object]) -> NDArray[np.bool_]:
    """Whether that holds for each row's text. It is asked once for each distinct one."""
    labels = labels_of(column)
    return np.asarray(np.array([*map(holds, labels.categories.tolist()), False], bool)[labels.codes])


def is_among(column: "pd.Series[Any] | pd.Categorical", *texts: str) -> NDArray[np.bool_]:
    return by_label(column, texts.__contains__)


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


def enclosing(threads: ArrayLike, starts: ArrayLike, ends: ArrayLike, among: Mask = ALL) -> Rows:
    """For each span among these, the row of the innermost other one around it on its thread; else -1."""
    threads, starts, ends = map(np.asarray, (threads, starts, ends))
    found = np.full(len(threads), -1)
    for thread in pd.unique(threads):
        rows = _outer_first(starts, ends, (threads == thread) & among)
        found[rows] = np.append(rows, NO_ROW)[_nesting(ends, rows)[1]]
    return found


def rows_by(keys: NDArray[np.int64]) -> dict[int, NDArray[np.intp]]:
    """The row numbers of each distinct key, ascending."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False))


def gathered(table: pd.DataFrame, column: str, by: str) -> dict[int, tuple[int, ...]]:
    """The distinct numbers in a column, ascending, for each number in another."""
    values, keys = (table[name].to_numpy(np.int64) for name in (column, by))
    return {key: tuple(np.unique(values[rows]).tolist()) for key, rows in rows_by(keys).items()}


def innermost(
    threads: ArrayLike,
    starts: ArrayLike,
    ends: ArrayLike,
    at_threads: ArrayLike,
    times: ArrayLike,
    among: Mask = ALL,
) -> Rows:
    """For each instant, the row of the innermost span among these around it on its thread; -1 if there is none."""
    threads, starts, ends, at_threads, times = map(np.asarray, (threads, starts, ends, at_threads, times))
    found = np.full(len(times), -1)
    for thread in np.intersect1d(pd.unique(threads), pd.unique(at_threads)):
        rows = _outer_first(starts, ends, (threads == thread) & among)
        asked = np.flatnonzero(at_threads == thread)
        latest = np.searchsorted(starts[rows], times[asked], side="right") - 1
        reach, parents = _nesting(ends, rows)
        _climb(latest, parents, reach, times[asked] + 1)
        found[asked] = np.append(rows, NO_ROW)[latest]
    return found


def _outer_first(starts: NDArray[Any], ends: NDArray[Any], among: Mask) -> NDArray[np.int32]:
    rows = np.flatnonzero(among).astype(np.int32)
    return rows[np.lexsort((-ends[rows], starts[rows]))]


def _nesting(ends: NDArray[Any], rows: NDArray[np.int32]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Of one thread's spans, outer first: their ends, and the place of the span around each."""
    # The extra last entry, which index -1 reaches, stands for the thread itself.
    reach = np.append(ends[rows], np.iinfo(np.int64).max)
    parents = np.arange(-1, len(rows) - 1, dtype=np.int32)
    _climb(parents, parents, reach, reach)
    return reach, parents


def _climb(places: NDArray[Any], parents: NDArray[Any], reach: NDArray[Any], until: NDArray[Any]) -> None:
    """Moves each place outwards to the first span that lasts until its instant."""
    for first in range(0, len(places), CLIMBED_AT_ONCE):
        pending = np.arange(first, min(first + CLIMBED_AT_ONCE, len(places)))
        while len(pending := pending[reach[places[pending]] < until[pending]]):
            places[pending] = parents[places[pending]]
