"""What the diagnosis needs of a rank's raw events."""

import numpy as np
import pandas as pd

from reportgen.analysis.own_clock import progress
from reportgen.analysis.steps import SteppedCapture, spans_of, steps_of
from reportgen.arrays import enclosing
from reportgen.intervals import Intervals
from reportgen.model.capture import UNMARKED_STEP, Capture
from reportgen.model.run import Result
from reportgen.model.schema import Schema

PAUSES = Schema(step="int64", paused_us="float64")
HOST_TIMES = Schema(step="int64", name="str", within="str", total_us="float64")
HOST_BUSY = Schema(step="int64", busy_us="float64")

MOST_HOST_OPS = 200
WAITING_CALLS = "(?i)sync|memcpy"
BLOCKED_CALL_NS = 1_000_000


def reduce(capture: SteppedCapture) -> Result:
    tables = {
        "progress": progress(capture),
        "pauses": _pauses(capture),
        "host_times": _host_times(capture),
        "host_busy": _host_busy(capture),
    }
    return Result(tables=tables)


def _pauses(capture: SteppedCapture) -> pd.DataFrame:
    """The part of each step's exposed communication that the rank ended by itself while its ops ran on."""
    op_ends = np.append(np.sort(spans_of(capture.comm_ops)[1]), np.iinfo(np.int64).max)
    rows = []
    for busy in capture.busy:
        starts, ends = busy.exposed.starts, busy.exposed.ends
        # On a CPU, an op's span can close a moment after the rank that waited for it has gone on.
        is_wait = op_ends[np.searchsorted(op_ends, starts, side="right")] <= ends + (ends - starts) // 2
        rows.append({"step": busy.step, "paused_us": (ends - starts)[~is_wait].sum() / 1e3})
    return PAUSES.from_rows(rows if len(capture.kernels) else [])


def _host_times(capture: Capture) -> pd.DataFrame:
    """The costliest host ops of each step, each with the op that its longest call lies `within`."""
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
    longest = pd.Series(ends - starts).groupby(names.codes).idxmax().reindex(codes).to_numpy()
    around = np.append(names.codes, -1)[enclosing(ops["thread"], starts, ends)[longest]]
    return HOST_TIMES.table(
        {
            "step": numbers[rows],
            "name": names.categories[codes],
            "within": names.categories.take(around, fill_value=np.nan),
            "total_us": totals[rows, codes],
        }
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
