"""`communication.json` and `communication_matrix.json`, of one rank or of a cluster."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct, field

from reportgen.files.journal import Warn
from reportgen.files.json_file import read_members
from reportgen.files.values import LATEST_NS, UNKNOWN, keyword, whole
from reportgen.messages import say, say_plural
from reportgen.model.capture import UNMARKED_STEP
from reportgen.readers.ascend.names import NO_ID, comm_kind, step_number
from reportgen.readers.ascend.ops import Link, Op, correct_kinds

TOTAL = "total"
DAMAGED = Raw(b"null")
PICK = re.compile(r"-(top\d+|middle|bottom\d+)$")
GARBLED = re.compile("[\0-\x1f\N{REPLACEMENT CHARACTER}]")
INVALID = (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError)


class Times(Struct, gc=False):
    start_us: float = field(name="Start Timestamp(us)")
    elapse_ms: float = field(name="Elapse Time(ms)")
    transit_ms: float | None = field(name="Transit Time(ms)", default=None)
    wait_ms: float | None = field(name="Wait Time(ms)", default=None)
    sync_ms: float | None = field(name="Synchronization Time(ms)", default=None)
    idle_ms: float | None = field(name="Idle Time(ms)", default=None)


class _Traffic(Struct, gc=False):
    size_mb: float = field(name="Transit Size(MB)", default=0.0)
    transit_ms: float = field(name="Transit Time(ms)", default=0.0)
    packets: dict[float, tuple[int, float]] = field(name="Size Distribution", default_factory=dict)


class _Record(Struct, gc=False):
    times: Times = field(name="Communication Time Info")
    traffic: dict[str, _Traffic] = field(name="Communication Bandwidth Info", default_factory=dict)


class _Cell(Struct, gc=False):
    size_mb: float = field(name="Transit Size(MB)")
    transit_ms: float = field(name="Transit Time(ms)")
    transport: str | None = field(name="Transport Type", default=None)
    op_name: str | None = field(name="Op Name", default=None)


class Entry(NamedTuple):
    """An op's key and its undecoded value, with what the keys above it said."""

    name: str
    group: str | None
    step: int | None
    members: str | None  # cluster output only: "(0, 2)"
    value: Raw


class MatrixRow(NamedTuple):
    label: str  # "allreduce-total", "allreduce-top1" or, in old files, an op's name
    op_name: str | None
    link: Link


_LEVEL = msgspec.json.Decoder(dict[str, Raw])
_RECORD = msgspec.json.Decoder(_Record, strict=False)
_CELLS = msgspec.json.Decoder(dict[str, _Cell], strict=False)


def millionths(value: float) -> int:
    """Milliseconds as nanoseconds, or megabytes as bytes."""
    if not -1e12 < value < 1e12:
        raise ValueError(say("{value} is out of range", value=value))
    return round(value * 1e6)


def natural(value: object) -> int:
    """A rank or a count."""
    if not UNKNOWN < (number := whole(value)) < NO_ID:
        raise ValueError(say("{value} is not a rank or a count", value=str(value)))
    return number


def timed_op(name: str, group: str | None, step: int | None, times: Times) -> Op:
    if not 0 <= times.start_us < LATEST_NS / 1000 or times.elapse_ms < 0:
        raise ValueError(say("its times are out of range"))
    whole_us = int(times.start_us)
    start_ns = whole_us * 1000 + round((times.start_us - whole_us) * 1000)
    op = Op(name, start_ns, start_ns + millionths(times.elapse_ms), group=group, step=step)
    op.transit_ns, op.wait_ns, op.sync_ns, op.idle_ns = [
        None if ms is None else millionths(ms)
        for ms in (times.transit_ms, times.wait_ms, times.sync_ms, times.idle_ms)
    ]
    return op


def is_total(name: str) -> bool:
    return name[: len(TOTAL)].lower() == TOTAL


def summable(rows: Iterable[MatrixRow]) -> list[Link]:
    """The rows that repeat no other's bytes. The picks that are left out still name the ops that ran."""
    rows = [row for row in rows if not is_total(row.label)]
    links = [row.link for row in rows if not PICK.search(row.label)]
    exact = [(row.link.group, row.label) for row in rows if "-" not in row.label]
    return correct_kinds(links, [*exact, *((row.link.group, row.op_name) for row in rows if row.op_name)])


def report_invalid(names: list[str], warn: Warn) -> None:
    if names:
        warn(
            say_plural(
                "lost {count:,} record with missing or invalid values, first {name}",
                "lost {count:,} records with missing or invalid values, first {name}",
                len(names),
                name=names[0][:80],
            )
        )


def entries(path: Path, warn: Warn) -> Iterator[Entry]:
    """The ops of a file, below whichever of the group, step and p2p or collective levels it has."""
    return _descend(read_members(path, Raw, warn), None, None)


def _descend(level: dict[str, Any], step: int | None, members: str | None) -> Iterator[Entry]:
    """A value is undecoded if it is whole, and otherwise what was salvaged of it."""
    for key, value in level.items():
        is_step, is_group = key.startswith("step"), key.startswith("(")
        if (is_step or is_group or key in ("p2p", "collective")) and (below := level_of(value)) is not None:
            yield from _descend(below, step_number(key) if is_step else step, key if is_group else members)
        elif not is_total(key):
            name, _, group = key.partition("@")
            is_whole = isinstance(value, Raw) and not GARBLED.search(key)
            yield Entry(name, group or None, step, members, value if is_whole else DAMAGED)


def level_of(value: object) -> dict[str, Any] | None:
    """The members of an object, or None for anything else."""
    if not isinstance(value, Raw):
        return value if isinstance(value, dict) else None
    try:
        return _LEVEL.decode(value)
    except INVALID:
        return None


def decode_op(entry: Entry, value: Raw) -> Op:
    record = _RECORD.decode(value)
    op = timed_op(entry.name, entry.group, entry.step, record.times)
    op.transfers, op.packets = [], []
    for transport, traffic in record.traffic.items():
        if traffic.size_mb > 0:
            op.transfers.append((transport, millionths(traffic.size_mb), millionths(traffic.transit_ms)))
            for size_mb, (count, total_ms) in traffic.packets.items():
                op.packets.append((transport, millionths(size_mb), natural(count), millionths(total_ms)))
    return op


def read_ops(path: Path, warn: Warn) -> list[Op]:
    ops, invalid = [], []
    for entry in entries(path, warn):
        try:
            ops.append(decode_op(entry, entry.value))
        except INVALID:
            invalid.append(entry.name)
    report_invalid(invalid, warn)
    return ops


def read_links(path: Path, warn: Warn, positional: bool = True) -> list[Link]:
    rows, invalid = [], []
    for entry in entries(path, warn):
        step = UNMARKED_STEP if entry.step is None else entry.step
        group, kind = entry.group or entry.members, comm_kind(entry.name)
        try:
            for ends, cell in _CELLS.decode(entry.value).items():
                src, dst = map(natural, ends.split("-"))
                moved = millionths(cell.size_mb), millionths(cell.transit_ms)
                link = Link(step, group, kind, src, dst, positional, keyword(cell.transport), *moved)
                rows.append(MatrixRow(entry.name, cell.op_name, link))
        except INVALID:
            invalid.append(entry.name)
    report_invalid(invalid, warn)
    return summable(rows)
