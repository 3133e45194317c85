"""One pass over a trace that keeps the events of interest as rows of integers."""

import re
from collections import defaultdict
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from reportgen.files.journal import Warn
from reportgen.files.rows import Rows
from reportgen.files.values import UNKNOWN, span_ns, text, whole
from reportgen.readers.ascend.names import message_bytes, task_transport
from reportgen.readers.chrome_trace import ChromeTrace
from reportgen.units import counted

COMPUTE_TASKS = frozenset({"AI_CORE", "AI_VECTOR_CORE", "AI_CPU", "MIX_AIC", "MIX_AIV", "DSA_SQE"})
IGNORED_CATEGORIES = frozenset({"python_function", "enqueue", "dequeue"})
FLOW_CATEGORIES = ("async_npu", "fwdbwd")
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
    ts: Decimal | None = None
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
        self.lane_order: dict[Lane, int] = {}
        span = ("lane", "name", "start_ns", "end_ns")
        self.framework_ops = Rows(*span)
        self.kernels = Rows(*span)
        self.communication = Rows(*span, "bytes", "transport", "src", "dst")
        self.others = Rows(*span)
        self.flows = {(cat, end): Rows("id", "lane", "time_ns") for cat in FLOW_CATEGORIES for end in "sf"}

    def read(self, path: Path, warn: Warn) -> None:
        invalid, spans = 0, (self.framework_ops, self.kernels, self.communication, self.others)
        for events in ChromeTrace(path, _Event, warn):
            for event in events:
                try:
                    if event.ph == "X":
                        if event.cat not in IGNORED_CATEGORIES:
                            self._add_span(event)
                    elif event.cat in FLOW_CATEGORIES:
                        self._add_flow(event, event.cat)
                    elif event.ph == "M" and event.args:
                        self._add_metadata(event, event.args)
                except (ValueError, ArithmeticError):
                    invalid += 1
            for rows in (*spans, *self.flows.values()):
                rows.settle()
        if invalid:
            warn(f"lost {counted(invalid, 'event')} with no valid time")

    def _add_span(self, event: _Event) -> None:
        args = event.args
        if args and args.task_type and args.task_type not in COMPUTE_TASKS:
            return
        start_ns, end_ns = span_ns(event.ts, event.dur)
        row = [self.lanes[event.pid, event.tid], self.names[event.name], start_ns, end_ns]
        if event.cat == "cpu_op":
            self.framework_ops.add(row)
        elif args and args.task_type:
            self.kernels.add(row)
        elif args and (args.transport or args.data_type):
            self.communication.add(row + _details(args))
        else:
            self.others.add(row)

    def _add_flow(self, event: _Event, category: str) -> None:
        if rows := self.flows.get((category, event.ph)):
            # Ids are strings or integers too wide for a cell, and are only ever compared.
            rows.add([hash(str(event.id)), self.lanes[event.pid, event.tid], span_ns(event.ts)[0]])

    def _add_metadata(self, event: _Event, args: _Args) -> None:
        if event.name == "process_name":
            self.process_names[event.pid] = text(args.name) or ""
        elif event.name == "thread_name":
            self.lane_names[event.pid, event.tid] = text(args.name) or ""
        elif event.name == "thread_sort_index":
            self.lane_order[event.pid, event.tid] = whole(args.sort_index)


def _details(args: _Args) -> list[int]:
    size = args.size if args.transport else message_bytes(whole(args.count), text(args.data_type))
    transport = task_transport(args.transport, args.link)
    return [
        whole(size),
        TRANSPORTS.index(transport) if transport else UNKNOWN,
        whole(args.src),
        whole(args.dst),
    ]
