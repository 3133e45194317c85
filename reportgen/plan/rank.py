"""What an action may look at: a rank's program, and what each of its rows is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reportgen.arrays import Floats, Rows
from reportgen.kernels.describe import Described
from reportgen.model.capture import Origin
from reportgen.model.settings import Device
from reportgen.plan.replay import Mask, Program

HostWork = Literal[
    "profiler",
    "gc",
    "compile",
    "data-loading",
    "allocation",
    "cpu",
    "anomaly",
    "optimizer",
    "copy",
    "sync",
    "rest",
]
"""What the host does in its own time. `cpu` is computing, and `rest` is Python and operator dispatch."""


class Row(IntEnum):
    KERNEL = 0
    COMMUNICATION = 1
    UPLOAD = 2  # a copy to the device
    DOWNLOAD = 3
    OTHER_COPY = 4
    WAIT_FOR_RESULT = 5  # as in .item(), or a plain synchronise
    WAIT_FOR_SHAPE = 6  # as in nonzero, whose output's size depends on values
    WAIT_FOR_UPLOAD = 7
    WAIT_IN_ALLOCATOR = 8
    WAIT_IN_LAUNCH = 9
    STEP_END = 10


class Kernel(NamedTuple):
    name: str
    described: Described


class Chain(NamedTuple):
    pattern: str | None
    kept_share: float  # of its time, once it is fused
    length: int


@dataclass(frozen=True, kw_only=True)
class Rank:
    origin: Origin
    device: Device
    program: Program
    has_host: bool  # if not, only the device's side is known, and its idle time stays as it is
    host: Mapping[HostWork, Floats]  # the parts of the program's host time; those that are zero are left out
    rows: NDArray[np.int8]  # each a Row
    kernels: Sequence[Kernel]
    kernel_of_row: Rows  # this and the next are -1 for other rows
    chain_of_row: Rows
    chains: Sequence[Chain]
    bytes: Floats  # of a copy, or NaN
    is_pageable: Mask
    by_graph: Mask
    in_loader: Mask
    in_optimizer: Mask
    anomaly_share: Floats  # this and the next: of a row, since on a CPU one row is a whole backward operator
    recomputed_share: Floats
    optimizer: str | None  # its class
    cpu_operator: str | None  # the one that computes longest on the CPU
    loader_has_workers: bool

    @property
    def on_cpu(self) -> bool:
        return self.origin.platform == "cpu"

    @property
    def is_serving(self) -> bool:
        """The engine's code is not the user's to change."""
        return self.origin.framework in ("vllm", "sglang")

    def being(self, *kinds: Row) -> Mask:
        wanted = np.zeros(len(Row), bool)
        wanted[list(kinds)] = True
        return wanted[self.rows]

    def of_kernels(self, value_of: Callable[[Kernel], float], otherwise: float = 0) -> Floats:
        return np.array([*map(value_of, self.kernels), otherwise], float)[self.kernel_of_row]

    def kernels_where(self, holds: Callable[[Kernel], object]) -> Mask:
        return self.of_kernels(lambda kernel: bool(holds(kernel))) > 0

    def per_step(self, values: ArrayLike) -> float:
        return float(np.sum(values)) / len(self.program.step_starts)

    def device_us(self, rows: Mask) -> float:
        """The time of these rows in a step."""
        return self.per_step(self.program.duration[rows])

    def host_us(self, work: HostWork) -> float:
        return self.per_step(self.host.get(work, 0))
