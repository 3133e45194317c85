"""Communication that no computing hides, by group."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from reportgen.arrays import is_among, labels_of, rows_by
from reportgen.digest.steps import SteppedCapture
from reportgen.grouping import Groups
from reportgen.intervals import Intervals
from reportgen.model.capture import spans_of, steps_of
from reportgen.model.schema import Columns, columns_of

ACKNOWLEDGED = (("rdma_send", "rdma_send"), ("rdma_send", "rdma_send", "notify_wait", "rdma_send"))
"""A notify_wait right after these tasks confirms a transfer; it does not wait for a peer."""


def exposed_by_group(capture: SteppedCapture) -> Columns:
    """Each group's exposed time in each step, and the part of it that even its least stalled plane waits."""
    if not _knows_overlap(capture):
        return {}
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
    return columns_of(rows)


def ungrouped_ops(capture: SteppedCapture) -> Columns:
    ops = capture.comm_ops
    rows = np.flatnonzero(ops["group"].isna())
    if not len(rows) or not _knows_overlap(capture):
        return {}
    steps, spans = steps_of(ops)[rows], np.stack(spans_of(ops))[:, rows]
    by_step = rows_by(steps)
    for busy in capture.busy:
        if (own := by_step.get(busy.step)) is not None:
            spans[:, own] = busy.exposed.length_before(spans[:, own])
    return {"step": steps, "op": rows, "from_ns": spans[0], "to_ns": spans[1]}


def _knows_overlap(capture: SteppedCapture) -> bool:
    """Without kernels, what was hidden is known only if nothing was."""
    overlapped_us = capture.step_summary["overlapped_us"].to_numpy()
    return bool(len(capture.kernels) or np.fmax.reduce(overlapped_us, initial=np.nan) == 0)


def _waits_by_group(tasks: pd.DataFrame) -> Iterator[tuple[str, list[Intervals]]]:
    if tasks.empty:
        return
    groups, (starts, ends) = labels_of(tasks["group"]), spans_of(tasks)
    planes = Groups(groups.codes, tasks["plane"].to_numpy())
    order = np.lexsort((starts, planes.of_row))
    plane, types = planes.of_row[order], labels_of(tasks["type"])[order]
    waiting = is_among(types, "notify_wait")
    for pattern in ACKNOWLEDGED:
        rows = np.flatnonzero(waiting[len(pattern) :]) + len(pattern)
        before = [is_among(types, type_)[rows - back] for back, type_ in enumerate(pattern[::-1], 1)]
        waiting[rows[np.all(before, axis=0) & (plane[rows - len(pattern)] == plane[rows])]] = False
    by_plane = [order[waiting][rows] for rows in rows_by(plane[waiting]).values()]
    for code, group in enumerate(groups.categories.tolist()):
        own = (rows for rows in by_plane if groups.codes[rows[0]] == code)
        if (groups.codes == code).any():
            yield group, [Intervals.union_of(starts[rows], ends[rows]) for rows in own]
