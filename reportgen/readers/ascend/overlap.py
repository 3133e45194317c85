"""A step summary from the Overlap Analysis lanes, for a trace that has nothing else from the device."""

import numpy as np
import pyarrow as pa

from reportgen.files.columns import integers
from reportgen.intervals import Intervals
from reportgen.model.capture import UNMARKED_STEP


def summarise_overlap(lanes: pa.Table, step_marks: pa.Table | None) -> pa.Table:
    """A row for each step. With no launches to go by, a stretch belongs to the step that it starts in."""
    names = np.array(lanes["name"].cast(pa.string()))
    starts, ends = integers(lanes["start_ns"]), integers(lanes["end_ns"])
    steps = np.full(len(lanes), UNMARKED_STEP)
    host_starts = {}
    if step_marks:
        marks = step_marks.sort_by("start_ns")
        latest = np.searchsorted(integers(marks["start_ns"]), starts, side="right") - 1
        steps = integers(marks["step"])[np.maximum(latest, 0)]
        host_starts = dict(zip(marks["step"].to_pylist(), marks["start_ns"].to_pylist(), strict=True))

    rows = []
    for step in np.unique(steps).tolist():
        computing, communication = (
            Intervals.union_of(starts[inside], ends[inside])
            for inside in ((steps == step) & (names == name) for name in ("Computing", "Communication"))
        )
        busy = computing | communication
        if not len(busy):
            continue
        first, last = int(busy.starts[0]), int(busy.ends[-1])
        times_ns = {
            "computing_us": computing.length,
            "communication_us": communication.length,
            "overlapped_us": (computing & communication).length,
            "exposed_communication_us": busy.length - computing.length,
            "free_us": last - first - busy.length,
        }
        if step in host_starts:
            times_ns["preparing_us"] = first - host_starts[step]
        rows.append({"step": step} | {name: time / 1000 for name, time in times_ns.items()})
    return pa.Table.from_pylist(rows)
