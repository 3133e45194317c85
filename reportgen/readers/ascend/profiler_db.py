"""The profiler's own database of tasks, host calls and memory."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.files.columns import integers, lookup, paired, stack, translate, with_columns
from reportgen.files.database import Database, open_database
from reportgen.files.journal import Warn
from reportgen.files.values import LATEST_NS, text, whole
from reportgen.messages import say_plural, verbatim
from reportgen.readers.ascend import counters, names
from reportgen.readers.ascend.ops import UNNAMED, Op
from reportgen.readers.ascend.string_ids import Strings
from reportgen.readers.ascend.tasks import COPYING, is_unknown
from reportgen.readers.ascend.timeline import Timeline, find_peers
from reportgen.readers.host_names import with_frame_kinds

SPAN = {"start_ns": "startNs", "end_ns": "endNs"}


def read_timeline(path: Path, warn: Warn) -> Timeline:
    with open_database(path, warn) as database:
        tables = _Tables(database, warn)
        ops, tasks = tables.communication()
        timeline = Timeline(
            kernels=tables.kernels(),
            ops=ops,
            tasks=tasks,
            host_ops=tables.host_ops(),
            **(tables.beside_the_host() if tables.has_host else {}),
            autograd_links=tables.autograd_links(),
            passes=tables.passes(),
            step_marks=tables.step_marks(),
        )
    if not timeline and timeline.host_ops and not database.damaged:
        warn(timeline.lack)
    return timeline


class _Tables:
    """The model's tables from one database. What several of them need is read once."""

    def __init__(self, database: Database, warn: Warn) -> None:
        self._database, self._warn = database, warn
        self._strings = Strings(database)
        self._step_names = self._strings.steps()

    def kernels(self) -> pa.Table:
        texts = {
            "name": "name",
            "type": "opType",
            "core": "taskType",
            "input_shapes": "inputShapes",
            "input_dtypes": "inputDataTypes",
            "output_shapes": "outputShapes",
            "output_dtypes": "outputDataTypes",
        }
        info = self._database.integers(
            "COMPUTE_TASK_INFO", task="globalTaskId", blocks="blockDim|blockNum", **texts
        )
        if len(info) and not len(self._tasks):
            self._warn(
                say_plural(
                    "lost {count:,} kernel, as it has no TASK rows to time it",
                    "lost {count:,} kernels, as it has no TASK rows to time them",
                    len(info),
                )
            )
        tasks, info = self._tasks_of(info)
        columns = {name: self._strings.names(info[name]) for name in texts}
        wanted = ("mac_time", "aic_total_cycles", *counters.TIMES)
        columns |= dict(
            zip(wanted, self._counters(tasks["task"], *wanted), strict=True), blocks=info["blocks"]
        )
        mac_time, cycles = columns["mac_time"], columns["aic_total_cycles"]
        columns["task_type"] = columns["core"]
        columns["core"] = names.core_kinds(mac_time, cycles, columns["core"].cast(pa.string()))
        kernels: pa.Table = stack(
            [counters.with_pipe_times(with_columns(tasks, **columns)), self._undescribed_work(tasks)]
        )
        return with_columns(kernels, **self._launches(kernels["connection"]))

    def _undescribed_work(self, described: pa.Table) -> pa.Table | None:
        """Tasks of an unknown type that no other table describes. Their type is all the name that they have."""
        is_unknown_type = translate(self._tasks["task_type"], self._is_unknown_type, pa.bool_())
        if not (rows := self._tasks.filter(is_unknown_type)):
            return None
        communicating = self._database.integers("COMMUNICATION_TASK_INFO", task="globalTaskId")["task"]
        for known in (described["task"], communicating):
            rows = rows.filter(pc.invert(pc.is_in(rows["task"], known)))
        types = self._strings.names(rows["task_type"])
        return with_columns(rows, name=types, task_type=types) if rows else None

    def _is_unknown_type(self, key: int) -> bool:
        """Types are in capitals. Some versions of msprof write an operator's name here instead."""
        name = self._strings.get(key) or ""
        return name.isupper() and is_unknown(name)

    def communication(self) -> tuple[list[Op], pa.Table]:
        rows = self._spans(
            "COMMUNICATION_OP",
            name="opName",
            group="groupName",
            id="opId",
            connection="connectionId",
            device="deviceId",
            count="count",
            data_type="dataType",
        )
        of_tasks = lookup(rows["connection"], self._tasks["connection"], self._tasks["device"])
        rows = with_columns(
            rows,
            name=self._strings.names(rows["name"]),
            group=self._strings.hashes(rows["group"]),
            lane=self._strings.names(rows["group"]),
            device=pc.coalesce(rows["device"], of_tasks),
            **self._launches(rows["connection"]),
        )
        data_types = self._strings.enum("ENUM_HCCL_DATA_TYPE")
        pairs = self._database.rows("COMMUNICATION_OP", "opId", "startNs", "opConnectionId")
        pair_names = {(op, start_ns): str(pair) for op, start_ns, pair in pairs if pair not in (None, "")}
        ops = [
            Op(
                row["name"] or UNNAMED,
                row["start_ns"],
                row["end_ns"],
                group=row["group"],
                lane=row["lane"],
                device=row["device"],
                launch_ns=row["launch_ns"],
                launch_thread=row["launch_thread"],
                bytes=names.message_bytes(row["count"], data_types(row["data_type"])),
                pair=pair_names.get((row["id"], row["start_ns"])),
            )
            for row in rows.to_pylist()
        ]
        tasks = self._comm_tasks(rows)
        find_peers(ops, tasks)
        return ops, tasks

    def _comm_tasks(self, ops: pa.Table) -> pa.Table:
        info = self._database.integers(
            "COMMUNICATION_TASK_INFO",
            task="globalTaskId",
            op="opId",
            type="taskType",
            plane="planeId",
            group="groupName",
            bytes="size",
            transport="transportType",
            link="linkType",
            src="srcRank",
            dst="dstRank",
        )
        types = translate(
            info["type"], lambda key: names.task_type(self._strings.get(key) or ""), pa.string()
        )
        tasks, info = self._tasks_of(with_columns(info, type=types).filter(types.is_valid()))
        transports, links = (
            self._strings.enum("ENUM_HCCL_TRANSPORT_TYPE"),
            self._strings.enum("ENUM_HCCL_LINK_TYPE"),
        )
        on_chip = translate(info["link"], lambda key: names.task_transport(None, links(key)), pa.string())
        stated = translate(
            info["transport"], lambda key: names.task_transport(transports(key), None), pa.string()
        )
        op = pc.index_in(info["op"], value_set=ops["id"], skip_nulls=True).cast(pa.int64())
        if pc.count_distinct(ops["device"]).as_py() > 1:  # each device may count its ops from one
            mine = paired(integers(info["op"]), integers(tasks["device"]))
            op = pc.index_in(mine, paired(integers(ops["id"]), integers(ops["device"]))).cast(pa.int64())
        return with_columns(
            tasks,
            op=op,
            sibling=op,
            group=self._strings.hashes(info["group"]),
            plane=names.known_ids(info["plane"]).fill_null(0),
            bytes=pc.if_else(pc.less(info["bytes"], 0), None, info["bytes"]),
            transport=pc.coalesce(on_chip, stated),
            **{name: info[name] for name in ("type", "src", "dst")},
        )

    def host_ops(self) -> pa.Table | None:
        marks = pa.array(self._step_names, pa.int64())
        framework = self._framework_ops.filter(pc.invert(pc.is_in(self._framework_ops["name"], marks)))
        kinds = pa.array(["op", "runtime"])
        tables = [
            with_columns(
                calls.select(list(SPAN)),
                name=self._strings.names(calls["name"]),
                thread=_thread(calls["thread"]),
                kind=pa.DictionaryArray.from_arrays(np.full(len(calls), kind, np.int8), kinds),
            )
            for kind, calls in enumerate((framework, self._runtime_calls))
        ]
        return stack(tables)

    @property
    def has_host(self) -> bool:
        return bool(self._framework_ops or self._runtime_calls)

    def beside_the_host(self) -> dict[str, Any]:
        """What else explains idle time: copies, frames and collections, and when CANN got each launch."""
        is_copy = translate(
            self._tasks["task_type"],
            lambda key: bool(COPYING.fullmatch(self._strings.get(key) or "")),
            pa.bool_(),
        )
        copies, calls = self._tasks.filter(is_copy), self._runtime_calls
        work = [
            self._tasks,
            self._database.integers("COMMUNICATION_OP", start_ns="startNs", connection="connectionId"),
        ]
        work = pa.concat_tables(each.select(["start_ns", "connection"]) for each in work)
        sent = with_columns(work, sent_ns=lookup(work["connection"], calls["connection"], calls["start_ns"]))
        frames = self._api_calls("trace")
        frames = with_columns(frames, name=self._strings.names(frames["name"]).cast(pa.string()))
        collections = self._spans("GC_RECORD", thread="globalTid")
        collections = with_columns(
            collections,
            name=pa.repeat("Python GC", len(collections)),
            kind=pc.dictionary_encode(pa.repeat("pause", len(collections))),
        )
        frames = pa.concat_tables([with_frame_kinds(frames), collections], promote_options="default")
        return {
            "copies": with_columns(
                copies, name=self._strings.names(copies["task_type"]), **self._launches(copies["connection"])
            ),
            "frames": with_columns(frames, thread=_thread(frames["thread"])),
            "handovers": sent.drop_null(),
        }

    def autograd_links(self) -> pa.Table:
        """A connection that two framework ops share and no task has; the later op is the backward one."""
        calls = self._connected_ops
        calls = calls.filter(pc.invert(pc.is_in(calls["connection"], self._tasks["connection"])))
        calls = calls.sort_by([("connection", "ascending"), ("start_ns", "ascending")])
        _, first, count = np.unique(integers(calls["connection"]), return_index=True, return_counts=True)
        ends = {"forward": calls.take(first[count == 2]), "backward": calls.take(first[count == 2] + 1)}
        return pa.table(
            {f"{end}_{name}": ops[name] for end, ops in ends.items() for name in (*SPAN, "thread")}
        )

    def passes(self) -> pa.Table:
        """What msprof-analyze's `pp_chart` adds to the database."""
        rows = self._database.integers("StepTaskInfo", **SPAN)
        labels = pa.array(
            [text(name) or "" for (name,) in self._database.rows("StepTaskInfo", "name")], pa.string()
        )
        directions = translate(labels, _pass_direction, pa.string())
        return self._valid(with_columns(rows, name=labels, direction=directions), "StepTaskInfo")

    def step_marks(self) -> pa.Table:
        """STEP_TIME, and the framework's own mark for each step that is not in it."""
        listed = self._valid(self._database.integers("STEP_TIME", step="id", **SPAN).drop_null(), "STEP_TIME")
        ops = self._framework_ops
        marks = ops.filter(pc.is_in(ops["name"], pa.array(self._step_names, pa.int64())))
        steps = translate(marks["name"], self._step_names.get, pa.int64())
        marks = with_columns(marks, step=steps).select(listed.column_names)
        return pa.concat_tables([listed, marks.filter(pc.invert(pc.is_in(steps, listed["step"])))])

    def _spans(self, table: str, where: str = "1", /, **columns: str) -> pa.Table:
        return self._valid(self._database.integers(table, where, **SPAN, **columns), table)

    def _valid(self, rows: pa.Table, table: str) -> pa.Table:
        starts, ends = integers(rows["start_ns"]), integers(rows["end_ns"])
        sound = (starts >= 0) & (starts <= ends) & (ends > 0) & (ends < LATEST_NS)
        valid = rows if sound.all() else rows.filter(sound)
        if len(valid) < len(rows):
            self._warn(
                say_plural(
                    "lost {count:,} row of {table} with no valid start and end",
                    "lost {count:,} rows of {table} with no valid start and end",
                    len(rows) - len(valid),
                    table=verbatim(table),
                )
            )
        return valid

    @cached_property
    def _tasks(self) -> pa.Table:
        return self._spans(
            "TASK",
            task="globalTaskId",
            device="deviceId",
            connection="connectionId",
            task_type="taskType",
            stream="streamId",
        )

    def _tasks_of(self, info: pa.Table) -> tuple[pa.Table, pa.Table]:
        """The tasks that `info` describes, and its row for each. A replayed graph runs a task many times."""
        rows = pc.index_in(self._tasks["task"], value_set=info["task"], skip_nulls=True)
        return self._tasks.filter(rows.is_valid()), info.take(rows.drop_null())

    def _counters(self, tasks: pa.Array, *wanted: str) -> list[pa.Array]:
        keys = [self._strings.keys_of(counter) for counter in wanted]
        listed = ", ".join(str(key) for spellings in keys for key in spellings)
        rows = self._database.integers(
            "TASK_PMU_INFO", f"name IN ({listed})", task="globalTaskId", name="name", value="value"
        )
        each = (rows.filter(pc.is_in(rows["name"], pa.array(spellings, pa.int64()))) for spellings in keys)
        return [lookup(tasks, values["task"], values["value"]) for values in each]

    @cached_property
    def _runtime_calls(self) -> pa.Table:
        return self._spans("CANN_API", name="name", thread="globalTid", connection="connectionId")

    @cached_property
    def _framework_ops(self) -> pa.Table:
        return self._api_calls("op", otherwise="1")

    def _api_calls(self, kind: str, otherwise: str = "0") -> pa.Table:
        """`otherwise` is the condition on the rows of a database that does not name their kinds."""
        types = [
            str(whole(key))
            for key, name in self._database.rows("ENUM_API_TYPE", "id", "name")
            if name == kind
        ]
        where = f"type IN ({', '.join(types)})" if types else otherwise
        return self._spans("PYTORCH_API", where, name="name", thread="globalTid", link="connectionId")

    @cached_property
    def _connected_ops(self) -> pa.Table:
        """A row for each framework op and each connection that it takes part in."""
        links = self._database.integers("CONNECTION_IDS", link="id", connection="connectionId").drop_null()
        rows = pc.index_in(links["link"], value_set=self._framework_ops["link"], skip_nulls=True)
        ops = self._framework_ops.take(rows.drop_null())
        return with_columns(
            ops, connection=links["connection"].filter(rows.is_valid()), thread=_thread(ops["thread"])
        )

    def _launches(self, connections: pa.Array) -> dict[str, pa.Array]:
        calls = self._connected_ops
        launches = lookup(connections, calls["connection"], calls)
        return {"launch_ns": launches["start_ns"], "launch_thread": launches["thread"]}


def _pass_direction(name: str) -> str:
    """Passes are named "FP" and "BP", or by micro-batch: "3", "3B", "7F+13B"."""
    return "both" if "+" in name else "backward" if "B" in name else "forward"


def _thread(global_ids: pa.Array) -> pa.Array:
    return pc.bit_wise_and(global_ids.fill_null(0), 0xFFFFFFFF)
