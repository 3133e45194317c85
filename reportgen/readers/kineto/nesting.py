"""Which host event lies inside which, on each thread."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.files.values import UNKNOWN
from reportgen.readers.kineto.spans import Integers, Spans


def innermost(spans: Spans, threads: Integers, times_ns: Integers) -> Integers:
    """For each instant, the row of the innermost span around it on its thread, else UNKNOWN."""
    found = np.full(len(times_ns), UNKNOWN)
    for thread in np.intersect1d(pd.unique(spans.place), threads):
        rows, asked = _outer_first(spans, thread), np.flatnonzero(threads == thread)
        # The extra last entry, which index -1 reaches, stands for the thread itself.
        ends = np.append(spans.end_ns[rows], np.iinfo(np.int64).max)
        parents = np.arange(len(rows)) - 1
        _climb(parents, parents, ends, ends[:-1])
        latest = np.searchsorted(spans.start_ns[rows], times_ns[asked], side="right") - 1
        _climb(latest, parents, ends, times_ns[asked] + 1)
        found[asked] = np.append(rows, UNKNOWN)[latest]
    return found


def is_outermost(spans: Spans) -> NDArray[np.bool_]:
    outermost = np.zeros(spans.size, bool)
    for thread in np.unique(spans.place):
        rows = _outer_first(spans, thread)
        reach = np.maximum.accumulate(spans.end_ns[rows])
        outermost[rows] = np.append(True, reach[1:] > reach[:-1])
    return outermost


def _outer_first(spans: Spans, thread: int) -> Integers:
    rows = np.flatnonzero(spans.place == thread)
    return rows[np.lexsort((-spans.end_ns[rows], spans.start_ns[rows]))]


def _climb(positions: Integers, parents: Integers, ends: Integers, until: Integers) -> None:
    """Moves each position outwards, in place, to the first span that lasts until its instant."""
    pending = np.arange(len(positions))
    while len(pending := pending[ends[positions[pending]] < until[pending]]):
        positions[pending] = parents[positions[pending]]
