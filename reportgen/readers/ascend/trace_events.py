"""One pass over a trace that keeps the events of interest as rows of integers."""

import re
from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, field
from numpy.typing import ArrayLike

from reportgen.files.journal import Warn
from reportgen.files.rows import Rows
from reportgen.files.values import UNKNOWN, spans_ns, text, whole, wholes
from reportgen.messages import say_plural
from reportgen.readers.ascend.names import message_bytes, task_transport
from reportgen.readers.ascend.tasks import COPYING, is_work
from reportgen.readers.chrome_trace import ChromeTrace
from reportgen.readers.host_names import is_kept_frame

IGNORED_CATEGORIES = frozenset({"enqueue", "dequeue"})
FLOW_CATEGORIES = ("async_npu", "fwdbwd", "HostToDevice")
TRANSPORTS = ("SDMA", "RDMA", "LOCAL")
SIGNS = re.compile(rb'"(Ascend Hardware|CANN|async_npu|torch_to_npu|HostToDevice|Task Type)"')
# The framework's operators come first. Unlike Kineto's, they are in a bare list and have quoted times.
FRAMEWORK_OPENING = re.compile(rb'\s*\[\s*\{(?=[^{}]*"ts"\s*:\s*")[^{}]*"cat"\s*:\s*"cpu_op"')

Id = int | str
Lane = tuple[Id, Id]


class _Args(Struct, gc=False):
    name: Any = None
    sort_index: Any = None
    task_type: str | int | None = field(name="Task Type", default=None)
    count: Any = None
    data_type: Any = None
    size: Any = field(name="size(Byte)", default=None)
    transport: Any = field(name="transport type", default=None)
    link: Any = field(name="link type", default=None)
    src: Any = field(name="src rank", default=None)
    dst: Any = field(name="dst rank", default=None)


class _Event(Struct, gc=False):
    ph: str
    name: str = ""
    cat: str | None = None
    pid: Id = 0
    tid: Id = 0
    ts: Raw = Raw()
    dur: float = -1.0
    id: Id | None = None
    args: _Args | None = None


def is_ascend_trace(head: bytes) -> bool:
    return bool(SIGNS.search(head) or FRAMEWORK_OPENING.match(head))


class TraceEvents:
    """Lanes may be named after their events, or in another slice, so sorting them out has to wait."""

    def __init__(self) -> None:
        self.names: dict[str, int] = defaultdict(count().__next__)
        self.lanes: dict[Lane, int] = defaultdict(count().__next__)
        self.process_names: dict[Id, str] = {}
        self.lane_names: dict[Lane, str] = {}
        self._invalid = 0  # in the file that is being read
        self.lane_order: dict[Lane, int] = {}
        span = ("lane", "name", "start_ns", "end_ns")
        self.framework_ops = Rows(*span)
        self.kernels = Rows(*span, "task_type")
        self.communication = Rows(*span, "bytes", "transport", "src", "dst")
        self.copies = Rows(*span)
        self.frames = Rows(*span)
        self.others = Rows(*span)
        self.flows = {(cat, end): Rows("id", "lane", "time_ns") for cat in FLOW_CATEGORIES for end in "sf"}

    def read(self, path: Path, warn: Warn) -> None:
        self._invalid = 0
        for events in ChromeTrace(path, _Event, warn):
            kinds = defaultdict(list)
            for each in events:
                if each.ph != "X":
                    kinds[each.ph if each.ph == "M" else (each.cat, each.ph)].append(each)
            self._add_spans(
                [each for each in events if each.ph == "X" and each.cat not in IGNORED_CATEGORIES]
            )
            for kind, rows in self.flows.items():
                # Ids are strings or integers too wide for a cell, and are only ever compared.
                self._add(rows, kinds[kind], 0, id=[hash(str(each.id)) for each in kinds[kind]])
            for each in kinds["M"]:
                if each.args:
                    self._add_metadata(each, each.args)
        if self._invalid:
            warn(
                say_plural(
                    "lost {count:,} event with no valid time",
                    "lost {count:,} events with no valid time",
                    self._invalid,
                )
            )

    def _add_spans(self, events: list[_Event]) -> None:
        by_table = defaultdict(list)
        for each in events:
            if rows := self._table_for(each):
                by_table[rows].append(each)
        for rows, own in by_table.items():
            details = _details(own) if rows is self.communication else {}
            if rows is self.kernels:
                details["task_type"] = [self.names[str(each.args.task_type)] for each in own if each.args]
            self._add(
                rows, own, [each.dur for each in own], name=[self.names[each.name] for each in own], **details
            )

    def _table_for(self, event: _Event) -> Rows | None:
        args = event.args
        if args and args.task_type:
            task_type = str(args.task_type)
            return (
                self.kernels if is_work(task_type) else self.copies if COPYING.fullmatch(task_type) else None
            )
        if event.cat == "python_function":
            return self.frames if is_kept_frame(event.name, event.dur) else None
        if event.cat == "cpu_op":
            return self.framework_ops
        return self.communication if args and (args.transport or args.data_type) else self.others

    def _add(self, rows: Rows, events: list[_Event], durations_us: ArrayLike, **columns: ArrayLike) -> None:
        if not events:
            return
        starts, ends, valid = spans_ns([each.ts for each in events], durations_us)
        lanes = [self.lanes[each.pid, each.tid] for each in events]
        rows.extend({**columns, "lane": lanes, "start_ns": starts, "end_ns": ends, "time_ns": starts}, valid)
        self._invalid += len(events) - int(valid.sum())

    def _add_metadata(self, event: _Event, args: _Args) -> None:
        if event.name == "process_name":
            self.process_names[event.pid] = text(args.name) or ""
        elif event.name == "thread_name":
            self.lane_names[event.pid, event.tid] = text(args.name) or ""
        elif event.name == "thread_sort_index":
            self.lane_order[event.pid, event.tid] = whole(args.sort_index)


def _details(events: list[_Event]) -> dict[str, ArrayLike]:
    args = [each.args for each in events if each.args]
    sizes = [
        each.size if each.transport else message_bytes(whole(each.count), text(each.data_type))
        for each in args
    ]
    transports = (task_transport(each.transport, each.link) for each in args)
    return {
        "bytes": wholes(sizes),
        "transport": [TRANSPORTS.index(each) if each else UNKNOWN for each in transports],
        "src": wholes([each.src for each in args]),
        "dst": wholes([each.dst for each in args]),
    }
