"""Communication ops and links: what each file says of them, joined into the model's tables."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd
from msgspec import Struct, structs
from msgspec.structs import astuple

from reportgen.files.columns import from_rows
from reportgen.model.capture import COMM_OPS, LINKS, PACKETS, TRANSFERS, Group
from reportgen.readers.ascend.names import comm_kind, group_digits

UNNAMED = "unnamed"
SAME_START_WITHIN_NS = 1_000_000
# The link matrix names a kind by the first word that fits, so the second of each pair hides under the first.
MISNAMED_KINDS = {"reduce": "reduce_scatter", "all_to_all": "all_to_all_v", "send": "send_recv"}


class Op(Struct, gc=False):
    """One file's account of a communication op."""

    name: str
    start_ns: int
    end_ns: int
    group: str | None = None  # the hash
    lane: str | None = None  # what the trace or database calls the group
    device: int | None = None
    step: int | None = None
    launch_ns: int | None = None
    launch_thread: int | None = None
    peer: int | None = None
    pair: str | None = None  # what both ends call a send and its receive, where a tool paired them
    bytes: int | None = None
    transit_ns: int | None = None
    wait_ns: int | None = None
    sync_ns: int | None = None
    idle_ns: int | None = None
    transfers: list[tuple[str, int, int]] | None = None  # transport, bytes, transit_ns
    packets: list[tuple[str, int, int, int]] | None = None  # transport, size_bytes, count, transit_ns


class Link(NamedTuple):
    step: int
    group: str | None
    kind: str
    src: int
    dst: int
    positional: bool
    transport: str | None
    bytes: int
    transit_ns: int


def join_ops(ops: Sequence[Op], others: Sequence[Op]) -> list[Op]:
    """`ops`, in place and completed from their twins among `others`, then the others that have no twin."""
    _restore_names(ops, others)
    mine, joined = _by_name(ops), list(ops)
    for name, namesakes in _by_name(others).items():
        for op, other in _pair(mine.get(name, []), namesakes):
            if op is None:
                joined.append(other)
            else:
                _complete(op, other)
    return joined


def _restore_names(ops: Sequence[Op], others: Sequence[Op]) -> None:
    """An op whose name a damaged database lost would not meet its twin, and would count twice."""
    if unnamed := [op for op in ops if op.name == UNNAMED]:
        for op, other in _pair(sorted(unnamed, key=_start), sorted(others, key=_start)):
            if op:
                op.name = other.name


def _start(op: Op) -> int:
    return op.start_ns


def _by_name(ops: Sequence[Op]) -> dict[str, list[Op]]:
    named = defaultdict(list)
    for op in sorted(ops, key=_start):
        named[op.name].append(op)
    return named


def _pair(ops: list[Op], others: list[Op]) -> Iterable[tuple[Op | None, Op]]:
    """Names recur across steps, groups and devices: namesakes are one op only if their starts agree."""
    if len(ops) == len(others) and all(map(_start_together, ops, others)):
        return zip(ops, others, strict=True)
    starts = [op.start_ns for op in ops]
    free = dict(enumerate(ops))
    pairs = []
    for other in others:
        after = bisect_left(starts, other.start_ns)
        near = [(abs(starts[i] - other.start_ns), i) for i in (after - 1, after, after + 1) if i in free]
        gap, nearest = min(near, default=(SAME_START_WITHIN_NS, 0))
        pairs.append((free.pop(nearest) if gap < SAME_START_WITHIN_NS else None, other))
    return pairs


def _start_together(op: Op, other: Op) -> bool:
    return abs(op.start_ns - other.start_ns) < SAME_START_WITHIN_NS


def _complete(op: Op, other: Op) -> None:
    op.group = other.group or op.group
    for field, mine, theirs in zip(Op.__struct_fields__, astuple(op), astuple(other), strict=True):
        if mine is None and theirs is not None:
            setattr(op, field, theirs)


def name_groups(ops: Sequence[Op], hashes: Iterable[str]) -> None:
    """Gives each op without a group the one hash that ends in its name's digits, or else those digits."""
    unnamed = [(op, group_digits(op.name)) for op in ops if op.group is None]
    candidates, lanes = defaultdict(list), defaultdict(set)
    for known in {*hashes, *(op.group for op in ops if op.group)}:
        candidates[known[-3:]].append(known)
    for op, digits in unnamed:
        if op.lane:
            lanes[digits].add(op.lane)
    for op, digits in unnamed:
        if digits is None:
            op.group = op.lane
        elif len(lanes[digits]) > 1:
            op.group = f"{digits} {op.lane}"
        else:
            op.group = candidates[digits][0] if len(candidates[digits]) == 1 else digits


def with_lane_names(groups: Iterable[Group], ops: Sequence[Op]) -> tuple[Group, ...]:
    """The groups, and any other that the ops' lanes name."""
    known = {group.id: group for group in groups}
    for key, lane in {op.group: op.lane for op in ops if op.group and op.lane}.items():
        known[key] = structs.replace(known.get(key, Group(key)), name=lane)
    return tuple(known.values())


def correct_kinds(links: Sequence[Link], named: Iterable[tuple[str | None, str]]) -> list[Link]:
    """Restores the kinds that the matrix blurs, given the groups and names of ops known to have run."""
    if not any(link.kind in MISNAMED_KINDS for link in links):
        return list(links)
    ran = {(group, comm_kind(name)) for group, name in named}
    return [
        link._replace(kind=MISNAMED_KINDS[link.kind])
        if (link.group, link.kind) not in ran and (link.group, MISNAMED_KINDS.get(link.kind)) in ran
        else link
        for link in links
    ]


def ops_table(ops: Sequence[Op]) -> pd.DataFrame:
    rows = [
        (
            *(op.name, comm_kind(op.name), op.group, op.pair or op.name, op.start_ns, op.end_ns, op.step),
            *(op.launch_ns, op.launch_thread, op.peer, op.bytes),
            *(op.transit_ns, op.wait_ns, op.sync_ns, op.idle_ns),
        )
        for op in ops
    ]
    return from_rows(COMM_OPS, rows)


def transfers_table(ops: Sequence[Op]) -> pd.DataFrame:
    return from_rows(
        TRANSFERS, [(row, *moved) for row, op in enumerate(ops) for moved in sorted(op.transfers or ())]
    )


def packets_table(ops: Sequence[Op]) -> pd.DataFrame:
    return from_rows(
        PACKETS, [(row, *sized) for row, op in enumerate(ops) for sized in sorted(op.packets or ())]
    )


def links_table(links: Sequence[Link]) -> pd.DataFrame:
    return from_rows(LINKS, links)
