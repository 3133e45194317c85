"""One pass over a trace that keeps the events of interest as rows of integers."""

from collections import defaultdict
from decimal import Decimal
from enum import IntEnum
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Raw, Struct, field

from reportgen.files.journal import Warn
from reportgen.files.rows import Rows
from reportgen.files.values import UNKNOWN, span_ns, whole
from reportgen.readers.chrome_trace import ChromeTrace
from reportgen.readers.kineto.spans import COLUMNS, Integers, Spans
from reportgen.units import counted


class Role(IntEnum):
    OP = 0
    ANNOTATION = 1
    RUNTIME = 2
    KERNEL = 3
    COPY = 4
    LAUNCH_FLOW = 5
    FORWARD_FLOW = 6
    BACKWARD_FLOW = 7


SPAN_ROLES = {
    **dict.fromkeys(("cpu_op", "Operator", "operator"), Role.OP),
    "user_annotation": Role.ANNOTATION,
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "Runtime", "runtime"), Role.RUNTIME),
    **dict.fromkeys(("kernel", "Kernel", "KERNEL"), Role.KERNEL),
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "Memcpy", "Memset"), Role.COPY),
}
DEVICE_ROLES = frozenset((Role.KERNEL, Role.COPY))
CALLS_WITH_PEER = frozenset(("c10d::send", "c10d::recv_"))
FLOW_ROLES = {
    "s": dict.fromkeys(("ac2g", "async_cpu_to_gpu", "async_gpu", "async"), Role.LAUNCH_FLOW)
    | dict.fromkeys(("fwdbwd", "forward_backward"), Role.FORWARD_FLOW),
    "f": dict.fromkeys(("fwdbwd", "forward_backward"), Role.BACKWARD_FLOW),
}


class Args(Struct, gc=False):
    rank: Any = None
    correlation: int | None = None
    device: Any = None
    dims: Raw = field(name="Input Dims", default=Raw())
    types: Raw = field(name="Input type", default=Raw())
    values: Raw = field(name="Concrete Inputs", default=Raw())
    collective: Any = field(name="Collective name", default=None)
    elements_in: Any = field(name="In msg nelems", default=None)
    elements_out: Any = field(name="Out msg nelems", default=None)
    dtype: Any = None
    group: Any = field(name="Process Group Name", default=None)
    group_role: Any = field(name="Process Group Description", default=None)
    group_ranks: Any = field(name="Process Group Ranks", default=None)
    group_size: Any = field(name="Group size", default=None)
    group_start: Any = field(name="Global rank start", default=None)
    group_stride: Any = field(name="Global rank stride", default=None)
    src: Any = field(name="Src Rank", default=None)
    dst: Any = field(name="Dst Rank", default=None)
    sequence: Any = field(name="Seq", default=None)
    memory_type: Any = field(name="Device Type", default=None)
    memory_device: Any = field(name="Device Id", default=None)
    change: int | None = field(name="Bytes", default=None)
    allocated: int | None = field(name="Total Allocated", default=None)
    reserved: int | None = field(name="Total Reserved", default=None)


class _Event(Struct, gc=False):
    ph: str
    name: str = ""
    cat: str | None = None
    tid: int | str = 0
    ts: Decimal | None = None
    dur: float = -1.0
    id: int | str | None = None
    args: Args | None = None


class Allocations(NamedTuple):
    rank: Integers
    device: Integers  # UNKNOWN for the host's memory
    time_ns: Integers
    change: Integers
    allocated: Integers
    reserved: Integers


class Trace(NamedTuple):
    properties: dict[str, Any]  # with those of `distributedInfo` among them
    spans: Spans
    allocations: Allocations
    names: list[str]
    inputs: list[tuple[bytes, bytes]]  # `Input Dims` and `Input type`, not yet decoded
    collectives: list[Args]
    has_gaps: bool = False


def read_trace(path: Path, warn: Warn) -> Trace:
    trace, collector, invalid = ChromeTrace(path, _Event, warn), _Collector(), 0
    for events in trace:
        for event in events:
            try:
                if event.ph == "X":
                    if (role := SPAN_ROLES.get(event.cat or "")) is not None:
                        collector.add_span(event, role)
                elif event.ph in FLOW_ROLES:
                    if role := FLOW_ROLES[event.ph].get(event.cat or ""):
                        collector.add_flow(event, role)
                elif event.name == "[memory]":
                    collector.add_allocation(event)
            except (ValueError, ArithmeticError):
                invalid += 1
        collector.spans.settle()
    if invalid:
        warn(f"lost {counted(invalid, 'event')} with no valid time")
    # Damage can move an entry into this block or out of it, so they are all looked up as one.
    distributed = trace.properties.get("distributedInfo")
    properties = trace.properties | (distributed if isinstance(distributed, dict) else {})
    return collector.finish(properties)._replace(has_gaps=trace.has_gaps)


class _Threads(dict[int | str, int]):
    """Old traces write one thread as both 5 and "5". Threads with other names get negative numbers."""

    def __missing__(self, tid: int | str) -> int:
        number = whole(tid)
        self[tid] = number if number != UNKNOWN else UNKNOWN - 1 - len(self)
        return self[tid]


class _Collector:
    def __init__(self) -> None:
        self.spans, self._allocations = Rows(*COLUMNS), Rows(*Allocations._fields)
        self._names: dict[str, int] = defaultdict(count().__next__)
        self._inputs: dict[tuple[bytes, bytes], int] = defaultdict(count().__next__)
        self._collectives: list[Args] = []
        self._threads = _Threads()
        self._no_args = Args()

    def add_span(self, event: _Event, role: Role) -> None:
        start_ns, end_ns = span_ns(event.ts, event.dur)
        args = event.args or self._no_args
        inputs = self._inputs[bytes(args.dims), bytes(args.types)] if args.dims else UNKNOWN
        collective = UNKNOWN
        names_peer = event.name in CALLS_WITH_PEER
        if names_peer or (args.collective is not None and args.collective != "wait"):
            collective = len(self._collectives)
            args.dims = args.types = Raw()  # these would keep the whole piece of the file alive
            args.values = args.values.copy() if names_peer else Raw()
            self._collectives.append(args)
        self.spans.add(
            [
                UNKNOWN if args.rank is None else whole(args.rank),
                role,
                self._names[event.name],
                whole(args.device) if role in DEVICE_ROLES else self._threads[event.tid],
                start_ns,
                end_ns,
                args.correlation or UNKNOWN,
                inputs,
                collective,
            ]
        )

    def add_flow(self, event: _Event, role: Role) -> None:
        rank, thread = whole((event.args or self._no_args).rank), self._threads[event.tid]
        self.spans.add([rank, role, 0, thread, *span_ns(event.ts), whole(event.id), UNKNOWN, UNKNOWN])

    def add_allocation(self, event: _Event) -> None:
        args = event.args or self._no_args
        device = whole(args.memory_device) if whole(args.memory_type) > 0 else UNKNOWN
        totals = [UNKNOWN if total is None else total for total in (args.allocated, args.reserved)]
        self._allocations.add([whole(args.rank), device, span_ns(event.ts)[0], args.change or 0, *totals])

    def finish(self, properties: dict[str, Any]) -> Trace:
        spans, allocations = Spans(self.spans.columns()), Allocations(**self._allocations.columns())
        base_ns = whole(properties.get("baseTimeNanoseconds"))
        # Some tools write epoch times into a trace and leave its base in place.
        if spans.size and base_ns > 0 and (spans.start_ns < base_ns // 2).mean() > 0.5:
            for times in (spans.start_ns, spans.end_ns, allocations.time_ns):
                times += base_ns
        names = list(self._names) or [""]
        return Trace(properties, spans, allocations, names, list(self._inputs), self._collectives)
