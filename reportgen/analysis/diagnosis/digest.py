"""What the diagnosis needs of a rank's raw events."""

import numpy as np
import pandas as pd

from reportgen.analysis.steps import SteppedCapture, spans_of, steps_of
from reportgen.intervals import Intervals
from reportgen.model.capture import UNMARKED_STEP, Capture
from reportgen.model.run import Result
from reportgen.model.schema import Schema

PROGRESS = Schema(
    op="int64", step="int64", work_at_start_ns="int64", work_at_end_ns="int64", background="bool"
)
HOST_TIMES = Schema(step="int64", name="str", total_us="float64")
HOST_BUSY = Schema(step="int64", busy_us="float64")

ENDING_NS = 200_000
MOST_HOST_OPS = 200
WAITING_CALLS = "(?i)sync|memcpy"
BLOCKED_CALL_NS = 1_000_000


def reduce(capture: SteppedCapture) -> Result:
    tables = {
        "progress": _progress(capture),
        "host_times": _host_times(capture),
        "host_busy": _host_busy(capture),
    }
    return Result(tables=tables)


def _progress(capture: SteppedCapture) -> pd.DataFrame:
    """How much of its step's computing is done when each op starts and ends, and if it ends unnoticed."""
    if capture.kernels.empty:
        return PROGRESS.empty()
    (starts, ends), steps = spans_of(capture.comm_ops), steps_of(capture.comm_ops)
    at_start, at_end, background = np.zeros_like(starts), np.zeros_like(ends), np.zeros(len(ends), bool)
    for step, computing, _ in capture.busy:
        if not computing:
            continue
        own, first = steps == step, computing.starts[0]
        at_start[own], at_end[own] = (computing.length_within(first, times[own]) for times in (starts, ends))
        ending = np.maximum(starts[own], ends[own] - ENDING_NS)
        background[own] = 2 * computing.length_within(ending, ends[own]) > ends[own] - ending
    columns = {"work_at_start_ns": at_start, "work_at_end_ns": at_end, "background": background}
    return PROGRESS.table({"op": np.arange(len(steps)), "step": steps, **columns})


def _host_times(capture: Capture) -> pd.DataFrame:
    """The costliest host ops of each step."""
    ops = capture.host_ops
    if ops.empty:
        return HOST_TIMES.empty()
    marks = capture.step_marks.sort_values("start_ns")
    (starts, ends), names = spans_of(ops), pd.Categorical(ops["name"])
    numbers = steps_of(marks) if len(marks) else np.array([UNMARKED_STEP])
    places = np.searchsorted(spans_of(marks)[0], starts, side="right").clip(min=1) - 1
    named = names.codes >= 0
    totals = np.zeros((len(numbers), len(names.categories)))
    np.add.at(totals, (places[named], names.codes[named]), (ends - starts)[named] / 1e3)
    costliest = np.argsort(-totals.sum(axis=0), kind="stable")[:MOST_HOST_OPS]
    rows, columns = np.nonzero(totals[:, costliest])
    codes = costliest[columns]
    return HOST_TIMES.table(
        {"step": numbers[rows], "name": names.categories[codes], "total_us": totals[rows, codes]}
    )


def _host_busy(capture: Capture) -> pd.DataFrame:
    """Each step's host time outside the calls that wait for the device, where such calls are recorded."""
    ops = capture.host_ops
    if ops.empty or capture.step_marks.empty:
        return HOST_BUSY.empty()
    (starts, ends), names = spans_of(ops), pd.Categorical(ops["name"])
    waits = np.append(np.asarray(names.categories.str.contains(WAITING_CALLS)), False)[names.codes]
    # A launch that takes this long has found the device's queue full.
    waits = (waits | (ends - starts > BLOCKED_CALL_NS)) & (ops["kind"] == "runtime").to_numpy()
    step_starts, step_ends = spans_of(capture.step_marks)
    waiting = Intervals.union_of(starts[waits], ends[waits]).length_within(step_starts, step_ends)
    busy_us = np.where(waiting > 0, (step_ends - step_starts - waiting) / 1e3, np.nan)
    return HOST_BUSY.table({"step": steps_of(capture.step_marks), "busy_us": busy_us})
