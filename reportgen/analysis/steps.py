"""Which step each piece of device work belongs to."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.intervals import Intervals, Times
from reportgen.model.capture import UNMARKED_STEP, Capture


def assign_steps(capture: Capture) -> Capture:
    """The capture with a step on every kernel and op: the recorded one, else that of its launch or start."""
    unassigned = [table["step"].hasnans for table in (capture.kernels, capture.comm_ops)]
    if not any(unassigned):
        return capture
    numbers, starts = _step_starts(capture)
    return replace(
        capture,
        kernels=_with_steps(capture.kernels, numbers, starts),
        comm_ops=_with_steps(capture.comm_ops, numbers, starts),
    )


def steps_of(table: pd.DataFrame) -> NDArray[np.int64]:
    return table["step"].to_numpy(np.int64)


def spans_of(table: pd.DataFrame) -> tuple[Times, Times]:
    return table["start_ns"].to_numpy(np.int64), table["end_ns"].to_numpy(np.int64)


def rows_by(keys: NDArray[np.int64]) -> dict[int, NDArray[np.intp]]:
    """The row numbers of each distinct key, ascending."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False))


def busy_by_step(capture: Capture) -> Iterator[tuple[int, Intervals, Intervals]]:
    """Each step with the instants at which the device computes, and those at which it communicates."""
    computing, communicating = _unions(capture.kernels), _unions(capture.comm_ops)
    never = Intervals.union_of([], [])
    for step in sorted(computing.keys() | communicating.keys()):
        yield step, computing.get(step, never), communicating.get(step, never)


def _unions(table: pd.DataFrame) -> dict[int, Intervals]:
    starts, ends = spans_of(table)
    return {
        step: Intervals.union_of(starts[rows], ends[rows]) for step, rows in rows_by(steps_of(table)).items()
    }


def _step_starts(capture: Capture) -> tuple[NDArray[np.int64], Times]:
    marks = capture.step_marks
    if marks.empty:
        work = pd.concat([table[["step", "start_ns"]] for table in (capture.kernels, capture.comm_ops)])
        marks = work.groupby("step", as_index=False).min()
    if marks.empty:
        summarised = steps_of(capture.step_summary)
        return summarised if len(summarised) == 1 else np.array([UNMARKED_STEP]), np.zeros(1, np.int64)
    marks = marks.sort_values("start_ns")
    return steps_of(marks), marks["start_ns"].to_numpy(np.int64)


def _with_steps(table: pd.DataFrame, numbers: NDArray[np.int64], starts: Times) -> pd.DataFrame:
    # The device runs behind the host, so work after a step's mark stays in that step until the next begins.
    issued = table["launch_ns"].fillna(table["start_ns"]).to_numpy(np.int64)
    found = numbers[np.maximum(np.searchsorted(starts, issued, side="right") - 1, 0)]
    return table.assign(step=table["step"].fillna(pd.Series(found, table.index)))
