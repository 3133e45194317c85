"""Why a rank's device is idle, and where in the user's code its time and its memory go."""

from functools import partial

import numpy as np
import pandas as pd

from reportgen.digest import memory
from reportgen.digest.host import gaps, launches, nest
from reportgen.digest.host.events import Host, StepBounds, work_of
from reportgen.digest.host.pieces import idle_pieces
from reportgen.digest.steps import SteppedCapture
from reportgen.model.capture import spans_of, steps_of
from reportgen.model.schema import Columns
from reportgen.model.tables import digested
from reportgen.model.tables.table import Reduced

ROWS_OF_A_JOB = 64_000
MOST_ROWS, FEWEST_ROWS = 8000, 100


def host_tables(capture: SteppedCapture, host: Host, steps: StepBounds) -> Reduced:
    # A digest's detail shrinks as the job grows, since the report has room for only so much.
    room = min(max(ROWS_OF_A_JOB // (capture.origin.world_size or 1), FEWEST_ROWS), MOST_ROWS)
    if capture.host_ops.empty and capture.copies.empty:
        return {digested.PEAK_MEMORY: memory.at_the_peak(capture, None)}
    work = work_of(capture, host)
    pieces = idle_pieces(capture, host, work, steps)
    return {
        **gaps.idle_tables(pieces, host, room),
        **launches.launch_tables(capture, host, work, pieces, room),
        digested.PEAK_MEMORY: memory.at_the_peak(capture, partial(nest.operators_and_phases, capture, host)),
        digested.NEST: nest.nest(capture, host, work, pieces, room),
    }


def bounds_of(breakdown: pd.DataFrame) -> StepBounds:
    """Each step from the end of the one before, so that the time between steps belongs to one."""
    ends_ns, times_us = (
        breakdown["end_ns"].to_numpy(np.int64, na_value=0),
        breakdown["step_time_us"].to_numpy(),
    )
    rows = np.flatnonzero((ends_ns != 0) & (times_us > 0))
    rows = rows[np.argsort(ends_ns[rows], kind="stable")]
    ends = ends_ns[rows]
    starts = ends - np.rint(times_us[rows] * 1e3).astype(np.int64)
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    return StepBounds(starts, ends, steps_of(breakdown)[rows])


def serving_steps(capture: SteppedCapture) -> Columns:
    if capture.serving_steps.empty:
        return {}
    starts, ends = spans_of(capture.step_marks)
    return capture.serving_steps.assign(gap_us=np.append(np.nan, (starts[1:] - ends[:-1]) / 1e3))
