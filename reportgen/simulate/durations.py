"""How long each operation's own work takes on each rank: its nominal time, the noise and the faults."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from reportgen.errors import ReportgenError
from reportgen.intervals import Times
from reportgen.simulate.faults import HeavyStage, HostStall, SlowCompute, SlowHost, SlowLink, UnevenWork
from reportgen.simulate.job import RANKS_PER_HOST, Job
from reportgen.simulate.kernels import Kernel
from reportgen.simulate.network import check_link_is_used, traffic
from reportgen.simulate.program import LOAD_BATCH, Communication, HostWork, Operation

Floats = NDArray[np.float64]


class _Draw(IntEnum):
    """Each use of chance has its own generator, so that no fault or option shifts another's numbers."""

    NOISE = 0
    UNEVEN_WORK = 1
    CLOCKS = 2
    WINDOWS = 3


def clock_offsets_ns(job: Job) -> Times:
    """How far ahead each host's clock is."""
    shares = np.random.default_rng([job.seed, _Draw.CLOCKS]).random(job.hosts)
    return (shares * job.clock_skew_s * 1e9).astype(np.int64)


def unrecorded_shares(job: Job, rank: int) -> Floats:
    """How much of the first step passes before the rank's profiler starts, and of the last after it stops."""
    return np.random.default_rng([job.seed, _Draw.WINDOWS, rank]).random(2) * job.ragged * 0.4


def draw_noise(job: Job, stage: int, operations: int) -> NDArray[np.float32]:
    """A factor near 1 for each step, operation and rank of a stage."""
    generator = np.random.default_rng([job.seed, _Draw.NOISE, stage])
    normal = generator.standard_normal((job.steps, operations, job.tp * job.dp), np.float32)
    np.exp(job.noise * normal, out=normal)
    return normal


def work_ns(job: Job, stage: int, program: list[Operation], noise: NDArray[np.float32]) -> Times:
    """The time by step, operation and rank; for communication, that of the rank's slowest link."""
    ranks = job.stage_ranks(stage)
    work = _nominal_ns(job, ranks, program) * noise
    kernels = {row: op for row, op in enumerate(program) if isinstance(op, Kernel)}
    microbatches = {row: op.microbatch for row, op in kernels.items() if op.microbatch is not None}
    for fault in job.faults:
        match fault:
            case SlowCompute() if fault.rank in ranks:
                for step in set(fault.steps or range(1, job.steps + 1)):
                    work[step - 1, _slow_rows(fault, kernels), ranks.index(fault.rank)] *= fault.factor
            case HostStall() if fault.rank in ranks:
                loads = [row for row, op in enumerate(program) if op is LOAD_BATCH]
                work[:, loads, ranks.index(fault.rank)] += fault.duration_us * 1000
            case HeavyStage() if fault.stage == stage:
                work[:, list(microbatches)] *= fault.factor
            case SlowHost():
                on_host = np.array(ranks) // RANKS_PER_HOST == fault.host
                work[:, list(kernels)] *= np.where(on_host, fault.factor, 1)
            case UnevenWork():
                work[:, list(microbatches)] *= _work_shares(job, fault)[:, list(microbatches.values())]
            case SlowLink() if fault.src in ranks:
                messages = {op.message for op in program if isinstance(op, Communication)}
                check_link_is_used(job, fault, messages)
    rounded: Times = np.rint(work).astype(np.int64)
    return rounded


def _nominal_ns(job: Job, ranks: range, program: list[Operation]) -> Floats:
    sending_ns = {
        message: np.array(
            [max((sent.duration_ns for sent in traffic(job, message, rank)), default=0) for rank in ranks]
        )
        for message in {op.message for op in program if isinstance(op, Communication)}
    }
    nominal = np.zeros((len(program), len(ranks)))
    for row, op in enumerate(program):
        if isinstance(op, Kernel | HostWork):
            nominal[row] = op.duration_ns
        elif isinstance(op, Communication):
            nominal[row] = sending_ns[op.message]
    return nominal


def _slow_rows(fault: SlowCompute, kernels: dict[int, Kernel]) -> list[int]:
    rows = [row for row, kernel in kernels.items() if fault.kernel.lower() in kernel.type.lower()]
    if not rows:
        types = ", ".join(sorted({kernel.type for kernel in kernels.values()}))
        raise ReportgenError(f"Rank {fault.rank} runs no kernel like {fault.kernel!r}. It runs {types}.")
    return rows


def _work_shares(job: Job, fault: UnevenWork) -> Floats:
    """A factor by step, micro-batch and rank of any stage, which averages 1 over the replicas."""
    generator = np.random.default_rng([job.seed, _Draw.UNEVEN_WORK])
    shares = generator.lognormal(0, fault.spread, (job.steps, job.microbatches, job.dp))
    return np.repeat(shares / shares.mean(axis=2, keepdims=True), job.tp, axis=2)
