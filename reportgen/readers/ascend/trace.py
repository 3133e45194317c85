"""`trace_view.json` and `msprof_*.json`: the kept events, sorted out by the lanes that they are on."""

import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.files.columns import integers, lookup, paired, stack, translate, with_columns
from reportgen.files.journal import Journal
from reportgen.files.values import UNKNOWN, whole
from reportgen.readers.ascend import names
from reportgen.readers.ascend.ops import Op
from reportgen.readers.ascend.timeline import Timeline, find_peers
from reportgen.readers.ascend.trace_events import TRANSPORTS, Id, Lane, TraceEvents
from reportgen.readers.host_names import with_frame_kinds

GROUP_LANE = re.compile(r"Group (.*?)(?: Aicpu)? Communication(?: Aicpu)?|Communication")
PLANE_LANE = re.compile(r"Plane (\d{1,10})")
COMMUNICATION_PROCESSES = ("HCCL", "Communication")
GC_PROCESS = "Python GC"
DEVICE_BITS = 31
SPAN = ["start_ns", "end_ns"]


def read_trace(slices: Sequence[Path], journal: Journal) -> Timeline:
    events = TraceEvents()
    for path in slices:
        journal.read(path, events.read)
    return _Trace(events).timeline()


def with_launches(kernels: pa.Table, launches: pa.Table | None) -> pa.Table:
    """A kernel was launched by the flow that ends at its start: on its stream, where that is known."""
    if launches is None or not len(launches):
        return kernels

    def matches(column: str) -> pa.Array:
        keys = (paired(integers(rows["start_ns"]), integers(rows[column])) for rows in (kernels, launches))
        return pc.index_in(*keys)

    anywhere = pc.coalesce(matches("device"), pc.index_in(kernels["start_ns"], launches["start_ns"]))
    found = launches.take(pc.coalesce(matches("stream"), anywhere))
    return with_columns(kernels, launch_ns=found["launch_ns"], launch_thread=found["launch_thread"])


class _Trace:
    def __init__(self, events: TraceEvents) -> None:
        self._events = events
        self._lanes = list(events.lanes)
        self._names = pa.array(list(events.names), pa.string())
        self._devices = self._of_lanes(lambda lane: max(whole(lane[0]), 0) & DEVICE_BITS)
        self._threads = self._of_lanes(lambda lane: _thread(lane[1]))

    def timeline(self) -> Timeline:
        others, framework = self._events.others.table(), self._events.framework_ops.table()
        steps = pa.array(map(_marked_step, self._events.names), pa.int64())
        marks = [rows.filter(steps.is_valid().take(rows["name"])) for rows in (framework, others)]
        marked = self._in(stack(marks), lambda process: process != "Ascend Hardware")
        framework = self._on_host(framework.filter(steps.is_null().take(framework["name"])), "op")
        runtime = self._on_host(self._in(others, lambda process: process == "CANN"), "runtime")
        launches = self._launches()
        plain = self._in(others, lambda process: process in COMMUNICATION_PROCESSES)
        ops, tasks = self._communication(stack([self._events.communication.table(), plain]), launches)
        kernels = self._events.kernels.table()
        kernels = kernels.filter(pc.invert(pc.starts_with(self._names, "hcom_").take(kernels["name"])))
        return Timeline(
            kernels=with_columns(self._on_device(kernels), task_type=self._names.take(kernels["task_type"])),
            ops=ops,
            tasks=tasks,
            copies=with_launches(self._on_device(self._events.copies.table()), launches),
            host_ops=stack([framework, runtime]),
            frames=stack(
                [
                    self._frames(),
                    self._on_host(self._in(others, lambda process: process == GC_PROCESS), "pause"),
                ]
            ),
            handovers=self._handovers(),
            autograd_links=self._autograd_links(framework),
            step_marks=with_columns(marked, step=steps.take(marked["name"])),
            launches=launches,
            overlap=self._on_device(self._in(others, lambda process: process == "Overlap Analysis")),
        )

    def _of_lanes(self, value: Callable[[Lane], int | None]) -> pa.Array:
        return pa.array(map(value, self._lanes), pa.int64())

    def _in(self, rows: pa.Table, wanted: Callable[[str | None], bool]) -> pa.Table:
        processes = self._events.process_names
        inside = pa.array([wanted(processes.get(pid)) for pid, _ in self._lanes], pa.bool_())
        return rows.filter(inside.take(rows["lane"]))

    def _named(self, rows: pa.Table, **columns: pa.Array) -> pa.Table:
        name = pa.DictionaryArray.from_arrays(rows["name"].combine_chunks().cast(pa.int32()), self._names)
        return with_columns(rows.select(SPAN), name=name, **columns)

    def _on_host(self, rows: pa.Table, kind: str) -> pa.Table:
        kinds = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [kind])
        return self._named(rows, thread=self._threads.take(rows["lane"]), kind=kinds)

    def _on_device(self, rows: pa.Table) -> pa.Table:
        lanes = rows["lane"]
        return self._named(rows, device=self._devices.take(lanes), stream=self._threads.take(lanes))

    def _frames(self) -> pa.Table:
        return with_frame_kinds(self._on_host(self._events.frames.table(), "frame"))

    def _handovers(self) -> pa.Table:
        host, device = self._flows("HostToDevice")
        return pa.table({"start_ns": device["time_ns"], "sent_ns": host["time_ns"]})

    def _flows(self, category: str) -> tuple[pa.Table, pa.Table]:
        """Where each complete flow starts and where it finishes, row for row."""
        starts, finishes = (self._events.flows[category, end].table() for end in "sf")
        rows = pc.index_in(finishes["id"], starts["id"])
        return starts.take(rows.drop_null()), finishes.filter(rows.is_valid())

    def _launches(self) -> pa.Table:
        host, device = self._flows("async_npu")
        return pa.table(
            {
                "start_ns": device["time_ns"],
                "device": self._devices.take(device["lane"]),
                "stream": self._threads.take(device["lane"]),
                "launch_ns": host["time_ns"],
                "launch_thread": self._threads.take(host["lane"]),
            }
        )

    def _autograd_links(self, ops: pa.Table) -> pa.Table:
        keys = paired(integers(ops["start_ns"]), integers(ops["thread"]))
        columns = {}
        for end, flows in zip(("forward", "backward"), self._flows("fwdbwd"), strict=True):
            starts, threads = flows["time_ns"], self._threads.take(flows["lane"])
            ends = lookup(paired(integers(starts), integers(threads)), keys, ops["end_ns"])
            columns[f"{end}_start_ns"] = starts
            columns[f"{end}_end_ns"] = pc.coalesce(ends, starts)
            columns[f"{end}_thread"] = threads
        return pa.table(columns)

    def _groups_and_planes(self) -> tuple[dict[Lane, str], dict[Lane, tuple[Lane, int]]]:
        """Each group lane's id, and each plane's group lane and number. Planes follow their group."""
        groups, planes = {}, {}
        latest: dict[Id, Lane] = {}
        events = self._events
        for lane in sorted(events.lane_names, key=lambda lane: events.lane_order.get(lane, whole(lane[1]))):
            if events.process_names.get(lane[0]) not in COMMUNICATION_PROCESSES:
                continue
            if group := GROUP_LANE.fullmatch(events.lane_names[lane]):
                groups[lane], latest[lane[0]] = group[1] or "0", lane
            elif (plane := PLANE_LANE.match(events.lane_names[lane])) and lane[0] in latest:
                planes[lane] = latest[lane[0]], int(plane[1])
        return groups, planes

    def _communication(self, rows: pa.Table, launches: pa.Table) -> tuple[list[Op], pa.Table]:
        groups, planes = self._groups_and_planes()
        rows = rows.sort_by([("lane", "ascending"), ("start_ns", "ascending")])
        known = {
            name: pc.if_else(pc.equal(rows[name], UNKNOWN), None, rows[name])
            for name in rows.column_names[4:]
        }
        rows = with_columns(rows, **known)
        in_group = self._of_lanes(lambda lane: 1 if lane in groups else None).take(rows["lane"]).is_valid()
        op_rows = rows.filter(in_group)
        described = with_columns(self._on_device(op_rows), lane=op_rows["lane"], bytes=op_rows["bytes"])
        lane_groups = {
            self._events.lanes.get(lane): (_hash_of(id_), self._events.lane_names[lane])
            for lane, id_ in groups.items()
        }
        ops = [
            Op(
                row["name"],
                row["start_ns"],
                row["end_ns"],
                *lane_groups[row["lane"]],
                device=row["device"],
                launch_ns=row.get("launch_ns"),
                launch_thread=row.get("launch_thread"),
                bytes=row["bytes"],
            )
            for row in with_launches(described, launches).to_pylist()
        ]

        types = translate(rows["name"], lambda name: names.task_type(self._names[name].as_py()), pa.string())
        plane = self._of_lanes(lambda lane: planes[lane][1] if lane in planes else None).take(rows["lane"])
        tasks = with_columns(rows, type=types, plane=plane).filter(
            pc.and_(types.is_valid(), plane.is_valid())
        )
        owners = self._of_lanes(
            lambda lane: self._events.lanes.get(planes[lane][0]) if lane in planes else None
        )
        op, sibling = _containing_ops(integers(owners.take(tasks["lane"])), tasks, op_rows)
        tasks = with_columns(
            tasks,
            op=op,
            sibling=sibling,
            group=pa.nulls(len(tasks), pa.string()),
            transport=pa.array(TRANSPORTS).take(tasks["transport"]),
            device=self._devices.take(tasks["lane"]),
        )
        find_peers(ops, tasks)
        return ops, tasks


def _containing_ops(group_lanes: pa.Array, tasks: pa.Table, ops: pa.Table) -> tuple[pa.Array, pa.Array]:
    """For each task, the op of its group that it starts in, and any op of that group. Ops come sorted."""
    starts = integers(tasks["start_ns"])
    op_lanes, op_starts, op_ends = (integers(ops[name]) for name in ("lane", *SPAN))
    containing, sibling = np.full((2, len(tasks)), UNKNOWN)
    for lane, first, count in zip(*np.unique(op_lanes, return_index=True, return_counts=True), strict=True):
        mine = group_lanes == lane
        latest = first + np.searchsorted(op_starts[first : first + count], starts[mine], side="right") - 1
        containing[mine] = np.where((latest >= first) & (starts[mine] <= op_ends[latest]), latest, UNKNOWN)
        sibling[mine] = first
    return pa.array(containing, mask=containing < 0), pa.array(sibling, mask=sibling < 0)


def _hash_of(lane_id: str) -> str | None:
    is_ordinal = lane_id.isdecimal() and len(lane_id) <= 10
    return None if is_ordinal else names.group_hash(lane_id)


def _marked_step(name: str) -> int | None:
    mark = names.STEP_MARK.fullmatch(name)
    return int(mark[1]) if mark else None


def _thread(tid: Id) -> int:
    number = whole(tid)
    return zlib.crc32(str(tid).encode()) if number == UNKNOWN else number
