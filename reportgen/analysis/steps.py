"""Which step each piece of device work belongs to."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.intervals import Intervals, Times
from reportgen.model.capture import UNMARKED_STEP, Capture

NO_LAUNCH = np.iinfo(np.int64).max


def assign_steps(capture: Capture) -> Capture:
    """The capture with a step on every kernel and op: the recorded one, else that of its launch or start."""
    unassigned = [table["step"].hasnans for table in (capture.kernels, capture.comm_ops)]
    if not any(unassigned):
        return capture
    numbers, starts = _step_starts(capture)
    tables = (capture.kernels, capture.comm_ops)
    began, launches = (
        np.concatenate([table[column].to_numpy(np.int64, na_value=NO_LAUNCH) for table in tables])
        for column in ("start_ns", "launch_ns")
    )
    issued = np.where(launches == NO_LAUNCH, began, launches)
    if capture.origin.platform == "gpu":
        issued = np.where(launches == NO_LAUNCH, np.minimum(began, _next_launches(began, launches)), issued)
    # The device runs behind the host, so work after a step's mark stays in that step until the next begins.
    found = numbers[np.maximum(np.searchsorted(starts, issued, side="right") - 1, 0)]
    kernels, comm_ops = (
        table.assign(step=table["step"].fillna(pd.Series(steps, table.index)))
        for table, steps in zip(tables, np.split(found, [len(capture.kernels)]), strict=True)
    )
    return replace(capture, kernels=kernels, comm_ops=comm_ops)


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
        own = computing.get(step, never)
        if capture.origin.platform == "gpu":
            # One stream can start on a step while another finishes the last. That time counts once.
            own -= computing.get(step - 1, never)
        yield step, own, communicating.get(step, never)


def _unions(table: pd.DataFrame) -> dict[int, Intervals]:
    if table.empty:
        return {}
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


def _next_launches(began: Times, launches: Times) -> Times:
    """When the next work with a known launch was issued. What the device ran before it was issued before."""
    order = np.argsort(began, kind="stable")
    known = np.flatnonzero(launches[order] != NO_LAUNCH)
    following = np.searchsorted(began[order][known], began)
    return np.append(launches[order][known], NO_LAUNCH)[following]
