"""One rank's profile as vendor-neutral tables. Instants are integer nanoseconds on the rank's own clock."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import NDArray

from reportgen.messages import Message
from reportgen.model.recorded import Recorded
from reportgen.model.schema import Schema

EARLIEST_DATE_NS = 10**18
"""In 2001. A smaller time does not count from 1970."""

UNMARKED_STEP = -1
"""The number of the one step of a run that marked none."""

Platform = Literal["ascend", "gpu", "cpu"]

KERNELS = Schema(
    name="category",
    type="category",
    core="category",  # "cube" for matrix units, else "vector"
    collective="category",  # the kind of op in which it waits for peers, if its name says that it does
    is_fused="bool",  # it computes as well as waits
    input_shapes="category",  # "4096,8,512;3;3"
    input_dtypes="category",  # "BF16;INT64;INT64"
    output_shapes="category",
    output_dtypes="category",
    arguments="category",  # the other values that a convolution or an attention operator was given: ";;[2,2];1"
    call="Int64",  # the same for all kernels of one call of an operator, where it can launch several
    math_ns="float64",  # how long the hardware's arithmetic pipe was busy
    load_ns="float64",  # and the pipe that loads from memory
    on_cpu="bool",  # it fell back to an Ascend NPU's AI CPU
    start_ns="int64",
    end_ns="int64",
    device="Int64",  # where one process drives several
    stream="Int64",
    step="Int64",  # only where the file records it
    launch_ns="Int64",
    launch_thread="Int64",
)
"""What the profiler counts as computing. Communication ops, copies and event waits are not among them."""

COPIES = Schema(
    name="category",
    direction="category",  # "to-device" or "to-host", where it is known to be either
    is_pageable="bool",  # the host's side of it is not pinned
    bytes="Int64",
    start_ns="int64",
    end_ns="int64",
    launch_ns="Int64",
    launch_thread="Int64",
    stream="Int64",
)
"""Copies and memsets on the device, other than those within communication."""

LOST_WORK = Schema(start_ns="int64", end_ns="int64")
"""Launches whose device work is not on record, each until the device is known to be done with it; and
the stretch whose work a cut file may have lost."""

P2P_KINDS = ("send", "recv", "send_recv")

COMM_OPS = Schema(
    name="str",
    # all_reduce, all_gather, reduce_scatter, all_to_all, all_to_all_v, broadcast, reduce, gather, scatter,
    # barrier, one of P2P_KINDS, or other
    kind="str",
    group="str",  # a Group's id
    key="str",  # where recorded, what every member calls this collective: unique within its step and group
    start_ns="int64",
    end_ns="int64",
    step="Int64",
    launch_ns="Int64",
    launch_thread="Int64",
    peer="Int64",  # the other end of a send or receive, as a position within the group
    bytes="Int64",  # the message's size
    transit_ns="Int64",  # this and the rest: the profiler's own account of the op
    wait_ns="Int64",
    sync_ns="Int64",
    idle_ns="Int64",
    is_shard="bool",  # `bytes` is one member's share of an all-gather
    is_fused="bool",  # it computes too
    stream="Int64",  # where it runs as a kernel
)
"""Communication operators, each once, however many files mention it."""

COMM_TASKS = Schema(
    op="Int64",  # row of COMM_OPS
    group="category",
    plane="int64",
    type="category",  # "notify_wait", "notify_record", "rdma_send", "memcpy", "reduce" or "other"
    start_ns="int64",
    end_ns="int64",
    bytes="Int64",
    transport="category",  # "SDMA", "RDMA" or "LOCAL"; a copy that stays on the chip is "LOCAL"
)
"""The pieces of communication operators, where their types are known."""

TRANSFERS = Schema(op="int64", transport="str", bytes="int64", transit_ns="int64")
"""What each op moved, by transport. SDMA repeats HCCS, PCIE and SIO: all bytes are RDMA plus SDMA."""

PACKETS = Schema(op="int64", transport="str", size_bytes="int64", count="int64", transit_ns="int64")
"""The packet sizes behind TRANSFERS."""

LINKS = Schema(
    step="int64",
    group="str",
    kind="str",  # as in COMM_OPS
    src="int64",
    dst="int64",
    positional="bool",  # src and dst are positions within the group, not ranks
    transport="str",
    bytes="int64",
    transit_ns="int64",
)
"""Traffic between pairs of devices. No row repeats another's bytes."""

HOST_OPS = Schema(
    name="category",
    kind="category",  # "op" (the framework's), "annotation" (the user's) or "runtime" (the driver's)
    activity="category",  # the cause of idle time that it is, unless that is dispatch or python; or GRAPH_LAUNCH
    thread="int64",
    start_ns="int64",
    end_ns="int64",
)

FRAMES = Schema(**HOST_OPS.dtypes)
"""More of what the host is inside. The kind is "module", "frame" (the user's code, without its folders),
"library" (a framework's frame that has an activity) or "pause" (which holds up every thread)."""

HANDOVERS = Schema(start_ns="int64", sent_ns="int64")
"""Where launches pass through a queue on the host: when the driver got the work that began at `start_ns`."""

SERVING_STEPS = Schema(step="int64", phase="str", requests="Int64", tokens="Int64", decode_tokens="Int64")
"""The steps of a serving engine: "prefill", "decode", "mixed", or a mode that the engine names."""
IDLE_PHASE = "idle"
"""The phase of a pass that serves no request."""

AUTOGRAD_LINKS = Schema(
    forward_start_ns="int64",
    forward_end_ns="int64",
    forward_thread="int64",
    backward_start_ns="int64",
    backward_end_ns="int64",
    backward_thread="int64",
)
"""Each forward host op with the backward op that autograd ran for it."""

PASSES = Schema(name="str", direction="str", start_ns="int64", end_ns="int64")
"""Pipeline passes on the device, where a tool recorded them: "forward", "backward" or "both" at once."""

STEP_MARKS = Schema(step="int64", start_ns="int64", end_ns="int64")
"""Steps as the host saw them. The device can run far behind."""

STEP_SUMMARY = Schema(
    step="int64",
    computing_us="float64",
    communication_us="float64",
    overlapped_us="float64",
    exposed_communication_us="float64",
    free_us="float64",
    stage_us="float64",
    bubble_us="float64",
    preparing_us="float64",
)
"""The profiler's own breakdown of each step."""

MEMORY = Schema(component="category", time_ns="int64", allocated_bytes="float64", reserved_bytes="float64")
"""Device memory over time. Components overlap, so they never add up."""

BLOCKS = Schema(operator="category", bytes="int64", start_ns="int64", end_ns="Int64", thread="Int64")
"""What the allocator handed out during the capture. A block has its operator, or else its thread."""

OUTSIDE_MEMORY = Schema(component="str", bytes="int64")
"""The most that each component holds outside the framework's allocator."""


Loss = Literal["events", "steps", "section"]
"""What a capture lacks: some events of its steps, whole steps or their ends, or one kind of record."""


class Notice(Struct, frozen=True, omit_defaults=True):
    """Something to tell the user about a file or folder, named relative to the input."""

    path: str
    message: Message
    also: tuple[str, ...] = ()  # further paths of which the same is true
    loss: Loss | None = None  # null for an assumption or a remark, which makes no rank partial


class Group(Struct, frozen=True):
    """A communication group, as far as one rank's files describe it."""

    id: str
    role: str | None = None  # as recorded: "tp", "DATA_PARALLEL_GROUP", "default_pg"
    ranks: tuple[int, ...] | None = None
    name: str | None = None  # what a trace's lane ("Group 0 Communication") or a database calls it


class Origin(Struct, frozen=True, kw_only=True):
    """Whose capture this is, and what it was read from. Saved with the run, so all of it is safe to share."""

    path: str  # relative to the input
    format: Message  # for people: "PyTorch NPU, text"
    platform: Platform
    rank: int | None = None
    world_size: int | None = None
    stands_for: int = 1  # ranks, from this one up, where a format records one rank of each block
    host: str | None = None
    process: int | None = None  # its pid
    device: int | None = None
    device_name: str | None = None
    unused_device: str | None = None  # the name of a GPU that is listed, and on which nothing ran
    memory_bytes: int | None = None  # the device's capacity
    cores: int | None = None  # cube cores, or a GPU's multiprocessors
    clock_mhz: float | None = None  # the mean over its kernels
    top_clock_mhz: float | None = None
    framework: str | None = None  # such as "lightning", "megatron" or "vllm", where the capture shows it
    level: str | None = None  # the profiler's level of detail
    captured_at_ns: int | None = None  # since 1970
    simulated: bool = False
    summary_only: bool = False  # a quick build passed over its kernels, trace and memory
    versions: dict[str, str] = {}
    tuning: dict[str, str] = {}  # known tuning variables that were set; no other environment value
    recorded: Recorded | None = None  # if `reportgen record` made the capture
    files: tuple[str, ...] = ()  # those read, relative to `path`
    unused: tuple[Notice, ...] = ()  # files passed over at no loss, and why


def summary_only_ranks(origins: Iterable[Origin]) -> set[int]:
    """Those whose kernels, trace and memory a quick build passed over."""
    return {origin.rank for origin in origins if origin.summary_only and origin.rank is not None}


class LayoutHints(Struct, frozen=True, kw_only=True):
    """What a capture says of the parallel layout, besides its groups."""

    sizes: dict[str, int] = {}  # any of tp, cp, dp, pp and ep
    indices: tuple[int, int, int] | None = None  # this rank's dp, pp and tp index
    collectives: tuple[tuple[int, ...], ...] = ()  # rank lists with no id or role
    p2p: tuple[tuple[int, ...], ...] = ()
    stages: tuple[tuple[int, ...], ...] = ()


class Records(Struct, frozen=True, kw_only=True):
    """What a format records, and how. Its reader declares this, so that no later stage asks for the platform."""

    kernel_types: bool = False  # a kernel's type is the vendor's own, and tells its family
    transports: bool = False  # what each transport carried, at a high enough level
    work_on_host: bool = False  # there is no device, and the outermost host ops stand for kernels
    lagging_device: bool = False  # the device runs behind the host, and launches can be missing
    overlapping_steps: bool = False  # one stream can start on a step while another finishes the last
    whole_marks: bool = False  # a step lasts as long as its mark, since lost work would show as such
    dated_by_events: bool = False  # `captured_at_ns` is that of the first event, and not a rough stamp


@dataclass(frozen=True, kw_only=True)
class Capture:
    origin: Origin
    records: Records
    groups: tuple[Group, ...] = ()
    hints: LayoutHints = field(default_factory=LayoutHints)
    warnings: tuple[Notice, ...] = ()
    has_gaps: bool = False  # damage may have cost a stretch of its events, so that steps are incomplete
    stack_frames: int = 0  # how many Python frames were recorded, of which `frames` keeps a few
    kernels: pd.DataFrame = field(default_factory=KERNELS.empty)
    comm_ops: pd.DataFrame = field(default_factory=COMM_OPS.empty)
    copies: pd.DataFrame = field(default_factory=COPIES.empty)
    lost_work: pd.DataFrame = field(default_factory=LOST_WORK.empty)
    comm_tasks: pd.DataFrame = field(default_factory=COMM_TASKS.empty)
    transfers: pd.DataFrame = field(default_factory=TRANSFERS.empty)
    packets: pd.DataFrame = field(default_factory=PACKETS.empty)
    links: pd.DataFrame = field(default_factory=LINKS.empty)
    host_ops: pd.DataFrame = field(default_factory=HOST_OPS.empty)
    frames: pd.DataFrame = field(default_factory=FRAMES.empty)
    handovers: pd.DataFrame = field(default_factory=HANDOVERS.empty)
    serving_steps: pd.DataFrame = field(default_factory=SERVING_STEPS.empty)
    autograd_links: pd.DataFrame = field(default_factory=AUTOGRAD_LINKS.empty)
    passes: pd.DataFrame = field(default_factory=PASSES.empty)
    step_marks: pd.DataFrame = field(default_factory=STEP_MARKS.empty)
    step_summary: pd.DataFrame = field(default_factory=STEP_SUMMARY.empty)
    blocks: pd.DataFrame = field(default_factory=BLOCKS.empty)
    outside_memory: pd.DataFrame = field(default_factory=OUTSIDE_MEMORY.empty)
    memory: pd.DataFrame = field(default_factory=MEMORY.empty)


def steps_of(table: pd.DataFrame) -> NDArray[np.int64]:
    return table["step"].to_numpy(np.int64)


def spans_of(table: pd.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return table["start_ns"].to_numpy(np.int64), table["end_ns"].to_numpy(np.int64)
