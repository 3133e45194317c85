"""All work of the device, each piece with the share of the timeline that is its own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import Floats, Mask, Rows
from reportgen.digest.host.events import NO_TIME, Host, StepBounds, launch_calls
from reportgen.digest.steps import SteppedCapture, step_starts, steps_at
from reportgen.intervals import Intervals, Times
from reportgen.plan.rank import Row

DIRECTIONS = {"to-device": Row.UPLOAD, "to-host": Row.DOWNLOAD}


class Tasks(NamedTuple):
    """By their start."""

    starts: Times
    ends: Times
    launches: Times  # NO_TIME where none is on record
    returns: Times
    issued: Times  # when the launching thread had put it in a queue
    places: Rows  # of its step among the steps
    kinds: NDArray[np.int8]  # each a Row
    kernels: Rows  # its row of the capture's kernels, or -1
    exposed_us: Floats
    bytes: Floats
    is_pageable: Mask
    by_graph: Mask


def tasks_of(capture: SteppedCapture, host: Host, steps: StepBounds) -> Tasks:
    """The work of these steps, of which there is at least one."""
    tables, copies = (capture.kernels, capture.comm_ops, capture.copies), capture.copies
    starts, ends, threads, launches = (
        np.concatenate([table[name].to_numpy(np.int64, na_value=NO_TIME) for table in tables])
        for name in ("start_ns", "end_ns", "launch_thread", "launch_ns")
    )
    counts = list(map(len, tables))
    is_copy = np.arange(len(starts)) >= sum(counts[:2])
    numbers = np.concatenate([table["step"].to_numpy(np.int64) for table in tables[:2]])
    kinds = np.repeat(np.array([Row.KERNEL, Row.COMMUNICATION, Row.OTHER_COPY], np.int8), counts)
    sizes, is_pageable = np.full(len(starts), np.nan), is_copy.copy()
    if len(copies):
        issued = np.where(launches == NO_TIME, starts, launches)[is_copy]
        numbers = np.append(numbers, steps_at(issued, step_starts(capture)))
        for direction, kind in DIRECTIONS.items():
            kinds[np.flatnonzero(is_copy)[np.asarray(copies["direction"] == direction)]] = kind
        sizes[is_copy] = copies["bytes"].to_numpy(float, na_value=np.nan)
        is_pageable[is_copy] = copies["is_pageable"].to_numpy()

    by_number = np.argsort(steps.numbers)
    places = np.append(by_number, -1)[np.searchsorted(steps.numbers[by_number], numbers)]
    is_kept = (places >= 0) & (np.append(steps.numbers, 0)[places] == numbers)
    is_kept &= (starts < np.append(steps.ends, 0)[places]) & (~is_copy | (ends > steps.starts[0]))
    rows = np.flatnonzero(is_kept)
    rows = rows[np.argsort(starts[rows], kind="stable")]
    starts, ends, kinds = starts[rows].clip(min=steps.starts[0]), ends[rows], kinds[rows]
    launches, returns, by_graph = launch_calls(capture, host, starts, threads[rows], launches[rows])
    # A copy's call may return only after the copy, which says nothing of when it was queued.
    returns = np.where(is_copy[rows] & (returns > starts), launches, returns)
    return Tasks(
        starts,
        ends,
        launches,
        returns,
        launches if len(capture.handovers) else np.maximum(launches, np.minimum(returns, starts)),
        places[rows],
        kinds,
        np.where(rows < counts[0], rows, -1),
        _exposed_ns(starts, ends, kinds == Row.KERNEL) / 1e3,
        sizes[rows],
        is_pageable[rows],
        by_graph,
    )


def _exposed_ns(starts: Times, ends: Times, computes: Mask) -> Times:
    """An instant belongs to the kernel that began first, or with no kernel to the copy or operator that did."""
    exposed = np.zeros(len(starts), np.int64)
    computing = Intervals.union_of(starts[computes], ends[computes])
    for rows in (computes, ~computes):
        since = np.maximum(starts[rows], ends_before(ends[rows]))
        exposed[rows] = (ends[rows] - since).clip(min=0)
        if rows is not computes:
            exposed[rows] -= computing.length_within(since, ends[rows])
    return exposed


def ends_before(ends: Times) -> Times:
    """For each row, the latest end of those before it."""
    return np.append(NO_TIME // 2, np.maximum.accumulate(ends))[:-1]
