"""Communication that no computing hides, by group."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from reportgen.arrays import rows_by
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Intervals
from reportgen.model.capture import spans_of, steps_of
from reportgen.model.tables import digested

ACKNOWLEDGED = (("rdma_send", "rdma_send"), ("rdma_send", "rdma_send", "notify_wait", "rdma_send"))
"""A notify_wait right after these tasks confirms a transfer; it does not wait for a peer."""


def exposed_by_group(capture: SteppedCapture) -> pd.DataFrame:
    """Each group's exposed time in each step, and the part of it that even its least stalled plane waits."""
    if not _knows_overlap(capture):
        return digested.EXPOSED.empty()
    ops = capture.comm_ops
    (starts, ends), steps = spans_of(ops), steps_of(ops)
    codes, ids = pd.factorize(ops["group"])
    labels = {group.id: group.role or group.name for group in capture.groups if group.name}
    waits = dict(_waits_by_group(capture.comm_tasks))
    rows, names, grouped = [], ids.tolist(), np.flatnonzero(codes >= 0)
    by_step = rows_by(steps[grouped])
    for step, _, communicating, uncovered, _ in capture.busy:
        in_step = grouped[by_step.get(step, [])]
        for code in np.unique(codes[in_step]):
            group, mine = names[code], in_step[codes[in_step] == code]
            total = (Intervals.union_of(starts[mine], ends[mine]) & uncovered).length
            row = {"step": step, "group": group, "label": labels.get(group), "exposed_us": total / 1e3}
            if group in waits:
                in_span = [plane for plane in waits[group] if plane & communicating]
                row["wait_us"] = min(((plane & uncovered).length for plane in in_span), default=0) / 1e3
            rows.append(row)
    return digested.EXPOSED.from_rows(rows)


def ungrouped_ops(capture: SteppedCapture) -> pd.DataFrame:
    ops = capture.comm_ops
    rows = np.flatnonzero(ops["group"].isna())
    if not len(rows) or not _knows_overlap(capture):
        return digested.UNGROUPED.empty()
    steps, spans = steps_of(ops)[rows], np.stack(spans_of(ops))[:, rows]
    by_step = rows_by(steps)
    for busy in capture.busy:
        if (own := by_step.get(busy.step)) is not None:
            spans[:, own] = busy.exposed.length_before(spans[:, own])
    return digested.UNGROUPED.table({"step": steps, "op": rows, "from_ns": spans[0], "to_ns": spans[1]})


def _knows_overlap(capture: SteppedCapture) -> bool:
    """Without kernels, what was hidden is known only if nothing was."""
    return bool(len(capture.kernels) or capture.step_summary["overlapped_us"].sum(min_count=1) == 0)


def _waits_by_group(tasks: pd.DataFrame) -> Iterator[tuple[str, list[Intervals]]]:
    if tasks.empty:
        return
    tasks = tasks.sort_values(["group", "plane", "start_ns"])
    planes = tasks.groupby(["group", "plane"], observed=True)["type"]
    before = [planes.shift(distance) for distance in range(1, 5)]
    waiting = tasks["type"] == "notify_wait"
    for pattern in ACKNOWLEDGED:
        waiting &= ~np.all(
            [each == type_ for each, type_ in zip(before, pattern[::-1], strict=False)], axis=0
        )
    for group, own in tasks.assign(waiting=waiting).groupby("group", observed=True):
        by_plane = own[own["waiting"]].groupby("plane")
        yield str(group), [Intervals.union_of(*spans_of(plane)) for _, plane in by_plane]
