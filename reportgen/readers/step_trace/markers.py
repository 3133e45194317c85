"""Marker records into iterations. Each record's meaning depends on those before it, hence the loops."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from reportgen.readers.step_trace.dropped import Dropped
from reportgen.readers.step_trace.records import Records
from reportgen.readers.step_trace.rows import Iteration, Rows, Span

MODEL_START, MODEL_END, FP_START, BP_END, ITERATION_END = range(5)
MARK, RANGE = 11, 12
ALL_REDUCE, GET_NEXT, STEP_START, STEP_END = 10_000, 20_000, 60_000, 60_001


def assemble(records: Records, *, marks_pair_up: bool) -> Rows:
    rows = Rows()
    possible = records["ticks"] >= 0  # an unsigned counter reaches its top bit only by damage
    records, rows.dropped[Dropped.IMPOSSIBLE_TIME] = records[possible], int((~possible).sum())
    for positions in in_order(records, rows.dropped):
        _run_model(records[positions], rows)
    records = records[_distinct(records)]
    records = records[np.argsort(records["ticks"], kind="stable")]
    _add_steps(records[np.isin(records["tag"], (STEP_START, STEP_END))], rows)
    _add_marks(records[records["tag"] == RANGE], rows, pair_up=True)
    _add_marks(records[records["tag"] == MARK], rows, pair_up=marks_pair_up)
    return rows


def in_order(records: Records, dropped: Counter[Dropped]) -> Iterator[list[int]]:
    """For each model, the positions of its graph records, with those of each iteration consecutive."""
    distinct, tags = _distinct(records), records["tag"]
    of_graph = (tags <= ITERATION_END) | ((tags >= ALL_REDUCE) & (tags < STEP_START))
    known = of_graph | np.isin(tags, (MARK, RANGE, STEP_START, STEP_END))
    dropped[Dropped.REPEATED] += int((~distinct).sum())
    dropped[Dropped.UNKNOWN_TAG] += int((distinct & ~known).sum())
    positions = np.lexsort((records["ticks"], records["model"]))
    positions = positions[(distinct & of_graph)[positions]]
    for own in np.split(positions, np.flatnonzero(np.diff(records["model"][positions])) + 1):
        order = _reorder(tags[own].tolist())
        dropped[Dropped.OUTSIDE_ITERATION] += len(own) - len(order)
        if order:
            yield own[order].tolist()


def _distinct(records: Records) -> Records:
    return ~pd.DataFrame(records).duplicated(["model", "tag", "ticks", "stream", "index"]).to_numpy()


@dataclass(slots=True)
class _Group:
    first: int
    latest: int
    members: list[int] = field(default_factory=list)


def _reorder(tags: list[int]) -> list[int]:
    """Untangles overlapping iterations: each phase goes to the oldest one that has not reached it."""
    groups: list[_Group] = []
    order: list[int] = []
    front = 0
    # A group's phase only rises, so each search resumes where the last one stopped.
    searched = dict.fromkeys((FP_START, BP_END, ITERATION_END), 0)

    def oldest_before(phase: int) -> _Group | None:
        at = max(searched[phase], front)
        while at < len(groups) and groups[at].latest >= phase:
            at += 1
        searched[phase] = at
        return groups[at] if at < len(groups) else None

    for position, tag in enumerate(tags):
        if tag == MODEL_END:
            starts = 0
            while front < len(groups) and (starts := starts + (groups[front].first == MODEL_START)) < 2:
                order += groups[front].members
                front += 1
            order.append(position)
        elif tag >= GET_NEXT:
            if front < len(groups):
                groups[-1].members.append(position)
        elif tag >= ALL_REDUCE:
            if group := oldest_before(ITERATION_END):
                group.members.append(position)
        elif tag != MODEL_START and (group := oldest_before(tag)):
            group.latest = tag
            group.members.append(position)
        else:
            groups.append(_Group(tag, tag, [position]))
    return order + [position for group in groups[front:] for position in group.members]


def _run_model(records: Records, rows: Rows) -> None:
    """Idle while nothing is open; `between` while the open iteration began at the end of the last."""
    model, number, between = int(records["model"][0]), 0, False
    current: Iteration | None = None
    open_spans: dict[tuple[int, int], Span] = {}
    for tag, ticks, stream in records[["tag", "ticks", "stream"]].tolist():
        if tag == MODEL_START and (current is None or between):
            _abandon(current, Dropped.CUT_SHORT, rows)
            current, between = Iteration(model, ticks), False
        elif current is None:
            rows.dropped[Dropped.STRAY] += 1
        elif tag == MODEL_START:
            rows.dropped[Dropped.START_INSIDE] += 1
        elif tag == ITERATION_END or (tag == MODEL_END and not between):
            number += 1
            current.end, current.iteration = ticks, number
            rows.add(current)
            between = tag == ITERATION_END
            current = Iteration(model, ticks) if between else None
        elif tag == FP_START:
            current.fp = ticks
        elif tag == BP_END:
            current.bp = ticks
        elif tag >= ALL_REDUCE and tag % 2 == 0:
            open_spans[stream, tag // 2] = Span("get-next" if tag >= GET_NEXT else "all-reduce", ticks)
            current.spans.append(open_spans[stream, tag // 2])
        elif span := open_spans.pop((stream, tag // 2), None):
            span.end = ticks
        elif tag != MODEL_END:
            rows.dropped[Dropped.NEVER_STARTED] += 1
    if between:
        _abandon(current, Dropped.UNFINISHED, rows)
    elif current:
        rows.dropped[Dropped.UNFINISHED] += 1


def _abandon(row: Iteration | None, cause: Dropped, rows: Rows) -> None:
    """Counts an iteration that an iteration end opened, unless nothing happened in it."""
    if row and (row.fp is not None or row.bp is not None):
        rows.dropped[cause] += 1
    elif row:
        rows.dropped[Dropped.BETWEEN_RUNS] += len(row.spans)


def _by_index(records: Records) -> dict[int, list[tuple[int, int, int]]]:
    groups = defaultdict(list)
    for index, tag, ticks, model in records[["index", "tag", "ticks", "model"]].tolist():
        groups[index].append((tag, ticks, model))
    return groups


def _add_steps(records: Records, rows: Rows) -> None:
    for index, group in _by_index(records).items():
        if [tag for tag, _, _ in group] == [STEP_START, STEP_END]:
            (_, start, model), (_, end, _) = group
            rows.add(Iteration(model, start, end, index, kind="step"))
        else:
            rows.dropped[Dropped.UNPAIRED] += 1


def _add_marks(records: Records, rows: Rows, *, pair_up: bool) -> None:
    """A mark with no end is an instant."""
    size = 2 if pair_up else 1
    for group in _by_index(records).values():
        for at in range(0, len(group), size):
            rows.spans.append(Span("mark", *(ticks for _, ticks, _ in group[at : at + size])))
