"""`cluster_analysis_output`: all ranks' summaries, already merged, taken apart into a capture per rank."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from reportgen.files.columns import from_rows, translate
from reportgen.files.csv_rows import plain
from reportgen.files.csv_table import Column, read_csv
from reportgen.files.database import open_database
from reportgen.files.journal import Journal, Reader, Section, Warn
from reportgen.files.json_file import read_json
from reportgen.messages import say, say_plural
from reportgen.model.capture import STEP_SUMMARY, Capture, Group, LayoutHints, Origin
from reportgen.readers.ascend import RECORDS, analysis_db, comm_json
from reportgen.readers.ascend import ops as communication
from reportgen.readers.ascend.csv_files import STEP_COLUMNS, each_once, with_step_numbers
from reportgen.readers.ascend.files import format_of
from reportgen.readers.ascend.ops import Link, Op

T = TypeVar("T")

STEPS = "cluster_step_trace_time.csv"
OPS = "cluster_communication.json"
LINKS = "cluster_communication_matrix.json"
GROUPS = "communication_group.json"
DATABASE = "cluster_analysis.db"
CLUSTER_FILES = frozenset({STEPS, OPS, LINKS, GROUPS, DATABASE})

AXES = ("dp", "pp", "tp")
COLUMNS = STEP_COLUMNS | {
    "type": Column("text", ("Type",), required=True),
    "rank": Column("text", ("Index",), required=True),
    **{axis: Column("id", (f"{axis} Index",)) for axis in AXES},
}

StepRow = dict[str, Any]


class _GroupInfo(Struct):
    """A list of ranks, with its hash and role where the file has them."""

    rank_set: tuple[int, ...] | str
    type: str = "collective"
    group_name: str | int | None = None
    pg_name: str | None = None

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(sorted(map(int, re.findall(r"(?<![\d.])\d{1,9}\b", str(self.rank_set)))))


class _GroupFile(Struct):
    collective: list[tuple[int, ...]] = []
    p2p: list[tuple[int, ...]] = []
    comm_group_parallel_info: list[_GroupInfo] = []


@dataclass(frozen=True)
class ClusterSource:
    label: str
    folder: Path
    files: tuple[Path, ...]

    def read(self) -> Iterator[Capture]:
        journal = Journal(self.folder, self.label)

        def form(name: str, reader: Reader[Section]) -> tuple[list[Path], Callable[[], Section | None]]:
            paths = [path for path in self.files if path.name.lower() == name]
            return paths, lambda: journal.read(paths[0], reader)

        members: dict[str, str] = {}
        step_rows = journal.first(form(STEPS, read_csv_steps), form(DATABASE, _database_steps)) or []
        ranked = journal.first(
            form(OPS, lambda path, warn: _json_ops(path, warn, members)), form(DATABASE, _database_ops)
        )
        all_links = journal.first(form(LINKS, _json_links), form(DATABASE, _database_links)) or []
        listed = journal.first(form(GROUPS, _json_groups), form(DATABASE, _database_groups)) or []

        stages = tuple(sorted({row["ranks"] for row in step_rows if "ranks" in row}))
        step_rows = [row for row in step_rows if "ranks" not in row]
        steps = _by_rank([(row["rank"], row) for row in step_rows])
        ops = _by_rank(ranked or [])
        all_links = communication.correct_kinds(all_links, ((op.group, op.name) for _, op in ranked or []))
        ranks = sorted({*steps, *ops} or {link.src for link in all_links})
        if not ranks:
            raise journal.nothing_readable()
        present = set(ranks)
        links = _by_rank([(link.src if link.src in present else ranks[0], link) for link in all_links])
        # The analysis writes zeros for every index when it does not know the layout.
        has_indices = any(row[axis] for row in step_rows for axis in AXES)
        files, unused = journal.files, journal.unused
        format_ = format_of(say("cluster analysis"), {name.lower() == DATABASE for name in files})

        for rank in ranks:
            first = rank == ranks[0]
            own = sorted(ops[rank], key=lambda op: op.start_ns)
            communication.name_groups(own, ())
            rows = sorted(steps[rank], key=lambda row: row["step"])
            yield Capture(
                records=RECORDS,
                origin=Origin(
                    path=self.label,
                    format=format_,
                    platform="ascend",
                    rank=rank,
                    files=files,
                    unused=unused if first else (),
                ),
                groups=_groups(listed, members) if first else (),
                hints=LayoutHints(
                    indices=_indices(rows[0]) if has_indices and rows else None,
                    collectives=_rank_lists(listed, "collective") if first else (),
                    # Older versions list the ranks of each stage under p2p.
                    p2p=tuple(each for each in _rank_lists(listed, "p2p") if each not in stages)
                    if first
                    else (),
                    stages=stages if first else (),
                ),
                warnings=journal.warnings if first else (),
                step_summary=from_rows(
                    STEP_SUMMARY, [tuple(map(row.get, STEP_SUMMARY.dtypes)) for row in rows]
                ),
                comm_ops=communication.ops_table(own),
                transfers=communication.transfers_table(own),
                packets=communication.packets_table(own),
                links=communication.links_table(links[rank]),
            )


def _by_rank(items: list[tuple[int, T]]) -> defaultdict[int, list[T]]:
    grouped = defaultdict(list)
    for rank, item in items:
        grouped[rank].append(item)
    return grouped


def _indices(row: StepRow) -> tuple[int, int, int] | None:
    return None if any(row[axis] is None for axis in AXES) else (row["dp"], row["pp"], row["tp"])


def _groups(listed: list[_GroupInfo], members: dict[str, str]) -> tuple[Group, ...]:
    groups = {key: Group(key, ranks=_GroupInfo(ranks).ranks) for key, ranks in members.items()}
    for info in listed:
        if info.group_name:
            key = str(info.group_name)
            # A p2p entry holds only the ranks that exchanged messages, which may be fewer than the group.
            if info.type != "p2p" or key not in groups:
                groups[key] = Group(key, info.pg_name or None, info.ranks or None)
    return tuple(groups.values())


def _rank_lists(listed: list[_GroupInfo], kind: str) -> tuple[tuple[int, ...], ...]:
    return tuple(sorted({info.ranks for info in listed if info.type == kind and info.ranks}))


def _rank_rows(table: pa.Table, warn: Warn) -> list[StepRow]:
    """The ranks' rows. A stage's row holds maxima over ranks, so only its `ranks` are kept."""
    types = translate(table["type"], plain, pa.string())
    unknown = table["type"].filter(pc.invert(pc.is_in(types, pa.array(["rank", "stage"]))))
    if len(unknown):
        warn(
            say_plural(
                "lost {count:,} row whose Type is neither rank nor stage, but {value}",
                "lost {count:,} rows whose Type is neither rank nor stage, but {value}",
                len(unknown),
                value=repr(str(unknown[0])[:40]),
            )
        )
    rows = each_once(table.filter(pc.equal(types, "rank")), ("rank", "step"), warn).to_pylist()
    numbers = (re.fullmatch(r"(\d{1,9})(?:[.,]0*)?", str(row["rank"])) for row in rows)
    valid = [row | {"rank": int(number[1])} for row, number in zip(rows, numbers, strict=True) if number]
    if len(valid) < len(rows):
        warn(
            say_plural(
                "lost {count:,} row whose Index is not a rank",
                "lost {count:,} rows whose Index is not a rank",
                len(rows) - len(valid),
            )
        )
    stages = table["rank"].filter(pc.equal(types, "stage")).to_pylist()
    return valid + [{"ranks": ranks} for each in stages if (ranks := _GroupInfo(str(each)).ranks)]


def read_csv_steps(path: Path, warn: Warn) -> list[StepRow]:
    return _rank_rows(with_step_numbers(read_csv(path, COLUMNS, warn)), warn)


def _database_steps(path: Path, warn: Warn) -> list[StepRow]:
    indices = {axis: f"{axis}_index" for axis in AXES}
    with open_database(path, warn) as database:
        table = analysis_db.step_table(database, "ClusterStepTraceTime", type="type", rank="index", **indices)
    return _rank_rows(table, warn)


def _json_ops(path: Path, warn: Warn, members: dict[str, str]) -> list[tuple[int, Op]]:
    """Each op with its rank. Notes in `members` the ranks that each hash is filed under."""
    ops, invalid = [], []
    for entry in comm_json.entries(path, warn):
        if entry.group and entry.members:
            members[entry.group] = entry.members
        if (by_rank := comm_json.level_of(entry.value)) is None:
            invalid.append(entry.name)
        for rank, value in (by_rank or {}).items():
            try:
                ops.append((comm_json.natural(rank), comm_json.decode_op(entry, value)))
            except comm_json.INVALID:
                invalid.append(entry.name)
    comm_json.report_invalid(invalid, warn)
    return ops


def _database_ops(path: Path, warn: Warn) -> list[tuple[int, Op]]:
    with open_database(path, warn) as database:
        ops = analysis_db.ranked_ops(database, "ClusterCommunication", warn)
    comm_json.report_invalid([op.name for rank, op in ops if rank is None], warn)
    return [(rank, op) for rank, op in ops if rank is not None]


def _json_links(path: Path, warn: Warn) -> list[Link]:
    return comm_json.read_links(path, warn, positional=False)


def _database_links(path: Path, warn: Warn) -> list[Link]:
    with open_database(path, warn) as database:
        return analysis_db.matrix_links(database, "ClusterCommunicationMatrix", warn, positional=False)


def _json_groups(path: Path, warn: Warn) -> list[_GroupInfo]:
    listed = read_json(path, _GroupFile)
    return [
        *(_GroupInfo(ranks) for ranks in listed.collective),
        *(_GroupInfo(ranks, "p2p") for ranks in listed.p2p),
        *listed.comm_group_parallel_info,
    ]


def _database_groups(path: Path, warn: Warn) -> list[_GroupInfo]:
    with open_database(path, warn) as database:
        rows = database.rows("CommunicationGroupMapping", "rank_set", "type", "group_name", "pg_name")
    return [_GroupInfo(*row) for row in rows]
