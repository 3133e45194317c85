"""How far a rank has got on its own clock, which stops while it is in exposed communication."""

import numpy as np

from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Intervals
from reportgen.model.capture import spans_of
from reportgen.model.schema import Columns, columns_of


def progress(capture: SteppedCapture) -> Columns:
    """Sampled wherever a communication op or a step starts or ends."""
    computing, communicating = (
        Intervals.union_of(*spans_of(table)) for table in (capture.kernels, capture.comm_ops)
    )
    bounds = [
        each[[0, -1]]
        for busy in capture.busy
        if busy.either
        for each in (busy.either.starts, busy.either.ends)
    ]
    times = np.unique(np.concatenate([*spans_of(capture.comm_ops), *bounds]))
    exposed = communicating - computing
    return {
        "time_ns": times,
        "computing_ns": computing.length_before(times),
        "exposed_ns": exposed.length_before(times),
    }


def pauses(capture: SteppedCapture) -> Columns:
    """The part of each step's exposed communication that the rank ended by itself while its ops ran on."""
    op_ends = np.append(np.sort(spans_of(capture.comm_ops)[1]), np.iinfo(np.int64).max)
    rows = []
    for busy in capture.busy:
        starts, ends = busy.exposed.starts, busy.exposed.ends
        # On a CPU, an op's span can close a moment after the rank that waited for it has gone on.
        is_wait = op_ends[np.searchsorted(op_ends, starts, side="right")] <= ends + (ends - starts) // 2
        rows.append({"step": busy.step, "paused_us": (ends - starts)[~is_wait].sum() / 1e3})
    return columns_of(rows if len(capture.kernels) else [])
