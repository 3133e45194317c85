"""One pass over a trace that keeps the events of interest as rows of integers."""

import re
from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from itertools import compress, count
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Raw, Struct, field, structs
from numpy.typing import ArrayLike, NDArray

from reportgen.errors import ReportgenError
from reportgen.files.journal import Warn
from reportgen.files.rows import Rows
from reportgen.files.values import LATEST_NS, UNKNOWN, spans_ns, whole, wholes
from reportgen.messages import say, say_plural, verbatim
from reportgen.readers.chrome_trace import ChromeTrace
from reportgen.readers.host_names import is_kept_frame
from reportgen.readers.kineto.spans import COLUMNS, Integers, Spans
from reportgen.readers.unknown import unknown_work


class Role(IntEnum):
    OP = 0
    ANNOTATION = 1
    RUNTIME = 2
    KERNEL = 3
    COPY = 4
    LAUNCH_FLOW = 5
    FORWARD_FLOW = 6
    BACKWARD_FLOW = 7
    FRAME = 8
    PAUSE = 9


SPAN_ROLES: dict[str | None, Role] = {
    **dict.fromkeys(("cpu_op", "Operator", "operator"), Role.OP),
    "user_annotation": Role.ANNOTATION,
    "python_function": Role.FRAME,
    **dict.fromkeys(("overhead", "python_gc"), Role.PAUSE),
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "Runtime", "runtime"), Role.RUNTIME),
    **dict.fromkeys(("xpu_runtime", "xpu_driver"), Role.RUNTIME),
    **dict.fromkeys(("kernel", "Kernel", "KERNEL"), Role.KERNEL),
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "Memcpy", "Memset"), Role.COPY),
}
DEVICE_ROLES = frozenset((Role.KERNEL, Role.COPY))
NOT_WORK = frozenset(("gpu_user_annotation", "cuda_sync", "cuda_event", "Trace", None))
MERGED_PID = re.compile(r"\[(?=[A-Z]P\d)(?:(?:TP(?P<tp>\d+)|DP(?P<dp>\d+)|PP(?P<pp>\d+)|EP\d+)-?)+\]")
"""SGLang's merged trace gives the rank in the pid, as in "[TP01] 1234"."""
SECOND_NS = 10**9
CALLS_WITH_PEER = frozenset(("c10d::send", "c10d::recv_"))
FLOW_ROLES: dict[str, dict[Any, Role]] = {
    "s": dict.fromkeys(("ac2g", "async_cpu_to_gpu", "async_gpu", "async"), Role.LAUNCH_FLOW)
    | dict.fromkeys(("fwdbwd", "forward_backward"), Role.FORWARD_FLOW),
    "f": dict.fromkeys(("fwdbwd", "forward_backward"), Role.BACKWARD_FLOW),
}


Scalar = int | float | str | None


class Args(Struct, gc=False):
    rank: Scalar = None
    correlation: int | None = None
    device: Scalar = None
    stream: Any = None
    copied: Scalar = field(name="bytes", default=None)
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
    memory_type: Scalar = field(name="Device Type", default=None)
    memory_device: Scalar = field(name="Device Id", default=None)
    address: Scalar = field(name="Addr", default=None)
    change: Annotated[int, Meta(gt=-LATEST_NS, lt=LATEST_NS)] | None = field(name="Bytes", default=None)
    allocated: int | None = field(name="Total Allocated", default=None)
    reserved: int | None = field(name="Total Reserved", default=None)


NO_ARGS = Args()


class _Event(Struct, gc=False):
    ph: str
    name: str = ""
    cat: str | None = None
    pid: Scalar = None
    tid: int | str = 0
    ts: Raw = Raw()
    dur: float = -1.0
    id: int | str | None = None
    args: Args | None = None


class Allocations(NamedTuple):
    rank: Integers
    process: Integers
    device: Integers  # UNKNOWN for the host's memory
    time_ns: Integers
    thread: Integers
    address: Integers
    change: Integers
    allocated: Integers
    reserved: Integers


class Trace(NamedTuple):
    properties: dict[str, Any]  # with those of `distributedInfo` among them
    spans: Spans
    allocations: Allocations
    names: list[str]
    inputs: list[
        tuple[bytes, bytes, bytes]
    ]  # `Input Dims`, `Input type` and `Concrete Inputs`, not yet decoded
    collectives: list[Args]
    processes: list[Scalar]  # each `pid` as it is written
    timeless_links: Integers  # the correlations of device events that were lost for want of a time
    frames: int  # how many Python frames it holds, kept or not
    has_gaps: bool = False
    is_cut: bool = False


def read_trace(path: Path, warn: Warn, remark: Warn) -> Trace:
    """`warn` hears of what was lost, and `remark` of the rest."""
    trace, collector = ChromeTrace(path, _Event, warn), _Collector()
    for events in trace:
        collector.add(events)
    # Damage can move an entry into this block or out of it, so they are all looked up as one.
    distributed = trace.properties.get("distributedInfo")
    properties = trace.properties | (distributed if isinstance(distributed, dict) else {})
    read = collector.finish(properties)._replace(has_gaps=trace.has_gaps, is_cut=trace.is_cut)
    if collector.invalid:
        warn(
            say_plural(
                "lost {count:,} event with no valid time",
                "lost {count:,} events with no valid time",
                collector.invalid,
            )
        )
    if collector.unknown_us:
        remark(unknown_work(collector.unknown_us))
    work_links = read.spans.having(*DEVICE_ROLES).link
    for category, links in collector.unread_links.items():
        if np.isin(links, work_links).any():
            remark(
                say(
                    "launches its work with events of the unknown category {category}, which were not read. "
                    "The causes of idle time are unknown",
                    category=verbatim(category[:80]),
                )
            )
    return read


class _Threads(dict[int | str, int]):
    """Old traces write one thread as both 5 and "5". Threads with other names get negative numbers."""

    def __missing__(self, tid: int | str) -> int:
        number = whole(tid)
        self[tid] = number if number != UNKNOWN else UNKNOWN - 1 - len(self)
        return self[tid]


class _Collector:
    """Takes a piece's events a column at a time, which is three times as quick as an event at a time."""

    def __init__(self) -> None:
        self.invalid = self.frames = 0
        self._spans, self._allocations = Rows(*COLUMNS), Rows(*Allocations._fields)
        self._names: dict[str, int] = defaultdict(count().__next__)
        self._inputs: dict[tuple[bytes, bytes, bytes], int] = defaultdict(count().__next__)
        self._collectives: list[Args] = []
        self._threads = _Threads()
        self._processes: dict[Scalar, int] = defaultdict(count().__next__)
        self.unknown_us: dict[str, float] = defaultdict(float)  # device time, by its category
        self.unread_links: dict[str, list[int]] = defaultdict(list)  # correlations, by category

    def add(self, events: list[_Event]) -> None:
        spans = [each for each in events if each.ph == "X" and each.cat not in NOT_WORK]
        self.frames += sum(each.cat == "python_function" for each in spans)
        # Frames can be nine tenths of a trace, and only the user's own are shown.
        spans = [
            each for each in spans if each.cat != "python_function" or is_kept_frame(each.name, each.dur)
        ]
        self._add_spans([each for each in spans if each.cat in SPAN_ROLES or self._is_unknown_work(each)])
        self._add_flows([each for each in events if each.cat in FLOW_ROLES.get(each.ph, ())])
        self._add_allocations([each for each in events if each.name == "[memory]"])

    def _is_unknown_work(self, event: _Event) -> bool:
        """Whatever runs on a device's stream counts as a kernel, so that no new kind of work vanishes."""
        if (event.cat or "").startswith("mtia"):
            raise ReportgenError(
                say("it is a trace of an MTIA accelerator, whose events reportgen does not read")
            )
        if not event.args or event.args.device is None or event.args.stream is None:
            if event.args and event.args.correlation:
                self.unread_links[str(event.cat)].append(whole(event.args.correlation))
            return False
        self.unknown_us[str(event.cat)] += event.dur
        event.cat = "kernel"
        return True

    def _add_spans(self, events: list[_Event]) -> None:
        args = [each.args or NO_ARGS for each in events]
        roles = _coded(SPAN_ROLES, [each.cat for each in events])
        on_device = np.isin(roles, list(DEVICE_ROLES))
        places = _coded(self._threads, [each.tid for each in events])
        streams = np.where(on_device, places, 0)
        places[on_device] = wholes([each.device for each in compress(args, on_device.tolist())])
        sizes, copies = np.full(len(events), UNKNOWN), roles == Role.COPY
        sizes[copies] = wholes([each.copied for each in compress(args, copies.tolist())])
        columns: dict[str, ArrayLike] = {
            "role": roles,
            "name": _coded(self._names, [each.name for each in events]),
            "place": places,
            "stream": streams,
            "bytes": sizes,
            "link": wholes([each.correlation or None for each in args]),
            "inputs": [
                self._inputs[
                    bytes(own.dims), bytes(own.types), bytes(own.values) if _needs_values(each.name) else b""
                ]
                if own.dims
                else UNKNOWN
                for each, own in zip(events, args, strict=True)
            ],
            "collective": [
                UNKNOWN
                if own.collective in (None, "wait") and each.name not in CALLS_WITH_PEER
                else self._keep(own)
                for each, own in zip(events, args, strict=True)
            ],
        }
        self._add(self._spans, events, [each.dur for each in events], columns)

    def _keep(self, collective: Args) -> int:
        # A Raw would keep the whole piece of the file alive.
        self._collectives.append(
            structs.replace(collective, dims=Raw(), types=Raw(), values=collective.values.copy())
        )
        return len(self._collectives) - 1

    def _add_flows(self, events: list[_Event]) -> None:
        columns: dict[str, ArrayLike] = {
            "role": [FLOW_ROLES[each.ph][each.cat] for each in events],
            "name": 0,
            "place": _coded(self._threads, [each.tid for each in events]),
            "link": wholes([each.id for each in events]),
        }
        self._add(self._spans, events, 0, columns)

    def _add_allocations(self, events: list[_Event]) -> None:
        args = [each.args or NO_ARGS for each in events]
        on_device = wholes([each.memory_type for each in args]) > 0
        columns: dict[str, ArrayLike] = {
            "device": np.where(on_device, wholes([each.memory_device for each in args]), UNKNOWN),
            "thread": _coded(self._threads, [each.tid for each in events]),
            "address": wholes([each.address for each in args]),
            "change": [each.change or 0 for each in args],
            "allocated": wholes([each.allocated for each in args]),
            "reserved": wholes([each.reserved for each in args]),
        }
        self._add(self._allocations, events, 0, columns)

    def _add(
        self, rows: Rows, events: list[_Event], durations_us: ArrayLike, columns: Mapping[str, ArrayLike]
    ) -> None:
        """Adds the events that have a valid time, with their ranks and times beside the given columns."""
        if not events:
            return
        starts, ends, valid = spans_ns([each.ts for each in events], durations_us)
        ranks = wholes([each.args and each.args.rank for each in events])
        processes = _coded(self._processes, [each.pid for each in events])
        times = {"start_ns": starts, "end_ns": ends, "time_ns": starts}
        rows.extend({**columns, **times, "rank": ranks, "process": processes}, valid)
        self.invalid += len(events) - int(valid.sum())

    def finish(self, properties: dict[str, Any]) -> Trace:
        spans, allocations = Spans(self._spans.columns()), Allocations(**self._allocations.columns())
        is_timeless = _is_timeless(spans)
        timeless_links = spans.take(is_timeless).having(*DEVICE_ROLES).link
        if is_timeless.any():
            self.invalid += int(is_timeless.sum())
            spans = Spans({name: values[~is_timeless] for name, values in spans.columns.items()})
        base_ns = whole(properties.get("baseTimeNanoseconds"))
        # Some tools write epoch times into a trace and leave its base in place.
        if spans.size and base_ns > 0 and (spans.start_ns < base_ns // 2).mean() > 0.5:
            for times in (spans.start_ns, spans.end_ns, allocations.time_ns):
                times += base_ns
        if (ranks := _ranks_in_pids(list(self._processes))) is not None:
            spans = Spans({**spans.columns, "rank": ranks[spans.process]})
            allocations = allocations._replace(rank=ranks[allocations.process])
        names = list(self._names) or [""]
        return Trace(
            properties,
            spans,
            allocations,
            names,
            list(self._inputs),
            self._collectives,
            list(self._processes),
            timeless_links,
            self.frames,
        )


def _is_timeless(spans: Spans) -> NDArray[np.bool_]:
    """CUPTI writes a time of 0 where it has none. That is a real time only in a trace that begins near it."""
    is_zero: NDArray[np.bool_] = spans.start_ns == 0
    if is_zero.all() or not is_zero.any():
        return np.zeros_like(is_zero)
    first_ns, last_ns = spans.start_ns[~is_zero].min(), spans.end_ns[~is_zero].max()
    if first_ns > max(last_ns - first_ns, SECOND_NS):
        return is_zero
    calls = spans.having(Role.RUNTIME)
    is_launched_later = np.isin(spans.link, calls.link[(calls.start_ns > 0) & (calls.link != UNKNOWN)])
    is_device_work = np.isin(spans.role, list(DEVICE_ROLES))
    return np.asarray(is_zero & is_device_work & (is_launched_later | (spans.end_ns == 0)))


def _ranks_in_pids(pids: list[Scalar]) -> Integers | None:
    """The rank that each pid names. With attention in data parallel, the tensor-parallel index alone is the rank."""
    marks = [MERGED_PID.match(str(pid)) for pid in pids]
    places = [mark and tuple(int(mark[axis] or 0) for axis in ("pp", "dp", "tp")) for mark in marks]
    if not (distinct := sorted(set(filter(None, places)))):
        return None
    is_by_tp = len({place[-1] for place in distinct}) == len(distinct)
    return np.array(
        [UNKNOWN if not each else each[-1] if is_by_tp else distinct.index(each) for each in places]
    )


@lru_cache(maxsize=16384)
def _needs_values(operator: str) -> bool:
    """Strides and masks decide the work of these. Other operators' values would only make many more inputs distinct."""
    return "conv" in operator or "attention" in operator


def _coded(codes: Mapping[Any, int], keys: list[Any]) -> Integers:
    return np.fromiter(map(codes.__getitem__, keys), np.int64, len(keys))
