"""Operation tables: `trace-<name>.parquet` beside `meta-<name>.yaml`, as a framework logs its own operations."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from reportgen.errors import ReportgenError, cause_of
from reportgen.messages import clauses, listed, say, say_plural, verbatim
from reportgen.model.capture import (
    COMM_OPS,
    HOST_OPS,
    KERNELS,
    STEP_MARKS,
    Capture,
    Group,
    LayoutHints,
    Notice,
    Origin,
    Records,
)
from reportgen.model.names import readable
from reportgen.readers.discovery import Folder, Found

Size = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]

RECORDS = Records(lagging_device=True, overlapping_steps=True)
IDS = ["rank", "dp_rank", "stage", "step", "seq_id", "mc"]
TIMES = ["start_ts", "duration"]
COLUMNS = [*IDS, *TIMES, "optype"]
LARGEST = 2**31  # as seconds, still within 64 bits of nanoseconds
WORK = ("forward-compute", "backward-compute", "optimizer")
HOST = ("gc",)
COMMUNICATION = pd.DataFrame(
    [
        ("forward-send", "send", "pp", 1),
        ("forward-recv", "recv", "pp", -1),
        ("backward-send", "send", "pp", -1),
        ("backward-recv", "recv", "pp", 1),
        ("params-all-gather", "all_gather", "dp", None),
        ("grads-reduce-scatter", "reduce_scatter", "dp", None),
        ("embedding-grads-all-reduce", "all_reduce", "embd", None),
        ("optimizer-clip-main-grad", "all_reduce", "grad_norm", None),
        ("layernorm-grads-all-reduce", "all_reduce", "own_block", None),
    ],
    columns=["optype", "kind", "role", "towards"],
)
"""Each operation's kind, its group's role, and for a send or receive the stage of its peer, relative to its own."""


class Meta(msgspec.Struct):
    dp_size: Size
    pp_size: Size
    tp_size: Size = 1
    dsp_size: Size = 1


def find_op_tables(folder: Folder) -> Found:
    files = {path.name.lower(): path for path in folder.files}
    sources, warnings = [], []
    for name, table in files.items():
        if name.startswith("trace-") and name.endswith(".parquet"):
            label, stem = folder.label_of(table.name), f"meta-{name[6:-8]}"
            if meta := files.get(f"{stem}.yaml") or files.get(f"{stem}.yml"):
                sources.append(OpTableSource(label, (table, meta)))
            else:
                warnings.append(
                    Notice(
                        label,
                        say("is an operation table without its meta-{name}.yaml", name=table.name[6:-8]),
                    )
                )
    return Found(sources, warnings=warnings)


@dataclass(frozen=True)
class OpTableSource:
    label: str
    files: tuple[Path, ...]

    def read(self) -> Iterator[Capture]:
        meta, (table, losses) = self._meta(), self._table()
        table = _on_one_clock(table).merge(COMMUNICATION, "left", "optype")
        is_stagewise = table["role"] == "dp"
        owner = (
            table["dp_rank"]
            .mask(is_stagewise, table["stage"])
            .mask(table["role"] == "own_block", table["rank"])
        )
        table["group"] = table["role"] + " " + owner.astype(str)
        table["key"] = table["optype"] + " " + table["seq_id"].astype(str) + " " + table["mc"].astype(str)
        table["peer"] = (table["stage"] + table["towards"]) % meta.pp_size
        members = {str(group): tuple(sorted(set(ranks))) for group, ranks in table.groupby("group")["rank"]}
        for _, rows in table.groupby("rank"):
            yield self._capture(rows, meta, members, losses)
            losses = ()

    def _capture(
        self,
        rows: pd.DataFrame,
        meta: Meta,
        members: dict[str, tuple[int, ...]],
        losses: tuple[Notice, ...],
    ) -> Capture:
        rows = rows.rename(columns={"optype": "name"})
        ops = rows[rows["kind"].notna()]
        block = meta.tp_size * meta.dsp_size
        roles = dict(zip(ops["group"], ops["role"], strict=True))
        marks = rows.groupby("step", as_index=False).agg(
            start_ns=("step_ns", "min"), end_ns=("end_ns", "max")
        )
        return Capture(
            origin=Origin(
                path=self.label,
                format=say("operation table"),
                platform="gpu",
                rank=int(rows["rank"].iloc[0]),
                world_size=block * meta.dp_size * meta.pp_size,
                stands_for=block,
                files=tuple(readable(file.name) for file in self.files),
            ),
            records=RECORDS,
            groups=tuple(Group(group, role, members[group]) for group, role in roles.items()),
            hints=LayoutHints(sizes={"tp": block, "dp": meta.dp_size, "pp": meta.pp_size}),
            warnings=losses,
            kernels=KERNELS.table(rows[rows["name"].isin(WORK)]),
            comm_ops=COMM_OPS.table(ops),
            host_ops=HOST_OPS.table(
                rows[rows["name"].isin(HOST)].assign(kind="annotation", activity="gc", thread=0)
            ),
            step_marks=STEP_MARKS.table(marks),
        )

    def _meta(self) -> Meta:
        try:
            return msgspec.yaml.decode(self.files[1].read_bytes(), type=Meta, strict=False)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise ReportgenError(verbatim(f"{self.files[1].name}: {' '.join(str(error).split())}")) from error

    def _table(self) -> tuple[pd.DataFrame, tuple[Notice, ...]]:
        try:
            with self.files[0].open("rb") as file:
                table = pq.read_table(file).to_pandas().rename(columns=str.lower)
        except pa.ArrowException as error:
            raise ReportgenError(
                say("is not a whole Parquet file: {cause}", cause=cause_of(error))
            ) from error
        if lacking := [column for column in COLUMNS if column not in table]:
            raise ReportgenError(
                say_plural(
                    "lacks the column {columns}",
                    "lacks the columns {columns}",
                    len(lacking),
                    columns=listed(lacking),
                )
            )
        table = table[COLUMNS].assign(optype=table["optype"].astype("str").str.strip().str.lower())
        numbers = table[[*IDS, *TIMES]].apply(pd.to_numeric, errors="coerce").astype(float)
        usable = (numbers.abs() < LARGEST).all(axis=1) & (numbers[["rank", "duration"]] >= 0).all(axis=1)
        filled = usable & table["optype"].notna() & (numbers[IDS] % 1 == 0).all(axis=1)
        known = table["optype"].isin([*WORK, *HOST, *COMMUNICATION["optype"]])
        faults = []
        if len(invalid := table["optype"][~filled]):
            faults.append(
                say_plural(
                    "lost {count:,} row with a missing or impossible value, such as {optype}",
                    "lost {count:,} rows with a missing or impossible value, such as {optype}",
                    len(invalid),
                    optype=str(invalid.iloc[0]),
                )
            )
        if len(unknown := table["optype"][filled & ~known]):
            faults.append(
                say_plural(
                    "lost {count:,} row of an unknown optype, such as {optype}",
                    "lost {count:,} rows of an unknown optype, such as {optype}",
                    len(unknown),
                    optype=verbatim(unknown.iloc[0]),
                )
            )
        if not (filled & known).any():
            raise ReportgenError(clauses(say("holds no operation"), *faults))
        rows = numbers.assign(optype=table["optype"])[filled & known]
        losses = tuple(Notice(self.label, fault, loss="events") for fault in faults)
        return rows.astype(dict.fromkeys(IDS, np.int64)), losses


def _on_one_clock(table: pd.DataFrame) -> pd.DataFrame:
    """Times are seconds from each step's start, so the steps are laid end to end."""
    starts, durations = ((table[column] * 1e9).round().astype(np.int64) for column in TIMES)
    lengths = (starts + durations).groupby(table["step"]).max()
    step_ns = table["step"].map(lengths.cumsum() - lengths)
    return table.assign(step_ns=step_ns, start_ns=step_ns + starts, end_ns=step_ns + starts + durations)
