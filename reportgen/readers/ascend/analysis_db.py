"""`analysis.db` and `cluster_analysis.db`: the step and communication summaries as tables."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from reportgen.files.database import Database, open_database
from reportgen.files.journal import Warn
from reportgen.files.values import keyword, known, text, whole
from reportgen.readers.ascend.comm_json import (
    INVALID,
    MatrixRow,
    Times,
    is_total,
    millionths,
    natural,
    report_invalid,
    summable,
    timed_op,
)
from reportgen.readers.ascend.names import comm_kind, step_number
from reportgen.readers.ascend.ops import Link, Op

STEP_TIMES = {
    "computing_us": "computing",
    "communication_us": "communication",
    "overlapped_us": "overlapped",
    "exposed_communication_us": "communication_not_overlapped",
    "free_us": "free",
    "stage_us": "stage",
    "bubble_us": "bubble",
    "preparing_us": "preparing",
}
OP_KEY = ("hccl_op_name", "group_name", "step", "rank_id")
OP_TIMES = ("start_timestamp", "elapse_time|elapsed_time", "transit_time", "wait_time")
OP_TRAFFIC = ("transport_type|band_type", "transit_size", "transit_time")


def read_steps(path: Path, warn: Warn) -> pa.Table:
    with open_database(path, warn) as database:
        return step_table(database, "StepTraceTime", device="deviceId")


def read_ops(path: Path, warn: Warn) -> list[Op]:
    with open_database(path, warn) as database:
        return [op for _, op in ranked_ops(database, "CommAnalyzer", warn)]


def read_links(path: Path, warn: Warn) -> list[Link]:
    with open_database(path, warn) as database:
        return matrix_links(database, "CommAnalyzerMatrix", warn, positional=True)


def step_table(database: Database, table: str, **labels: str) -> pa.Table:
    """The step times, with the given columns beside them: `type` and `rank` as text and any other as integers."""
    names = ["step", *STEP_TIMES, *labels]
    rows = database.rows(table, "step", *STEP_TIMES.values(), *labels.values())
    values = {name: [row[position] for row in rows] for position, name in enumerate(names)}
    columns = {name: pa.array(map(_number, values[name]), pa.float64()) for name in STEP_TIMES}
    columns |= {
        name: pa.array([known(whole(value)) for value in values[name]], pa.int64()) for name in labels
    }
    columns["step"] = pa.array(map(step_number, values["step"]), pa.int64())
    if "type" in labels:
        columns |= {name: pa.array(map(str, values[name]), pa.string()) for name in ("type", "rank")}
    return pa.table(columns)


def ranked_ops(database: Database, prefix: str, warn: Warn) -> list[tuple[int | None, Op]]:
    """Each op with its rank, which only a cluster's tables record."""
    traffic = defaultdict(list)
    for row in database.rows(
        f"{prefix}Bandwidth", *OP_KEY, *OP_TRAFFIC, "package_size", "count", "total_duration"
    ):
        traffic[row[: len(OP_KEY)]].append(row[len(OP_KEY) :])
    ops, invalid = [], []
    for row in database.rows(f"{prefix}Time", *OP_KEY, *OP_TIMES, "synchronization_time", "idle_time"):
        name, group, step, rank, start_us, elapse_ms, *times = row
        name = str(name).partition("@")[0]
        if is_total(name):
            continue
        try:
            recorded = Times(float(start_us), float(elapse_ms), *map(_number, times))
            op = timed_op(name, text(group), None if step is None else step_number(step), recorded)
            _add_traffic(op, traffic[row[: len(OP_KEY)]])
            ops.append((known(whole(rank)), op))
        except INVALID:
            invalid.append(name)
    report_invalid(invalid, warn)
    return ops


def _add_traffic(op: Op, rows: list[tuple[Any, ...]]) -> None:
    """There is a row for each packet size, and each repeats its transport's size and time."""
    transfers, op.packets = {}, []
    for transport, size_mb, transit_ms, packet_mb, count, total_ms in rows:
        if (size := millionths(float(size_mb))) > 0:
            transfers[transport] = (str(transport), size, millionths(float(transit_ms)))
            if _number(count):
                packet, total_ns = millionths(float(packet_mb)), millionths(float(total_ms))
                op.packets.append((str(transport), packet, natural(count), total_ns))
    op.transfers = list(transfers.values())


def matrix_links(database: Database, table: str, warn: Warn, positional: bool) -> list[Link]:
    rows, invalid = [], []
    columns = ("hccl_op_name", "group_name", "step", "op_name", "src_rank", "dst_rank", *OP_TRAFFIC)
    for label, group, step, op_name, src, dst, transport, size_mb, transit_ms in database.rows(
        table, *columns
    ):
        label = str(label).partition("@")[0]
        try:
            ends = natural(src), natural(dst)
            moved = millionths(float(size_mb)), millionths(float(transit_ms))
        except INVALID:
            invalid.append(label)
            continue
        link = Link(
            step_number(step),
            text(group),
            comm_kind(label),
            *ends,
            positional,
            keyword(transport),
            *moved,
        )
        rows.append(MatrixRow(label, text(op_name), link))
    report_invalid(invalid, warn)
    return summable(rows)


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if abs(number) < 1e15 else None
