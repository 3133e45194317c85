"""Runs the stages' programs against one another, and gives the time of every operation."""

from collections import defaultdict, deque
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reportgen.intervals import Times
from reportgen.simulate.durations import clock_offsets_ns, draw_noise, work_ns
from reportgen.simulate.job import Job
from reportgen.simulate.kernels import Kernel
from reportgen.simulate.program import (
    LAUNCH_NS,
    AwaitOverlapped,
    Barrier,
    Communication,
    Operation,
    stage_program,
)

HANDSHAKE_NS = 20_000
"""What every communication operator costs beyond its slowest link."""


@dataclass(frozen=True, eq=False)
class Stage:
    """One pipeline stage's run. The arrays go by step, operation and rank, on one true clock from 0."""

    ranks: range
    program: list[Operation]
    noise: NDArray[np.float32]
    start_ns: Times
    end_ns: Times


@dataclass(frozen=True, eq=False)
class Simulation:
    job: Job
    stages: list[Stage]
    clock_offsets_ns: Times
    """How far ahead of the true clock each host's is."""

    @property
    def step_time_us(self) -> float:
        """The mean over steps of the longest rank's time, from the end of its previous step."""
        ends_ns = np.hstack([stage.end_ns.max(axis=1) for stage in self.stages])
        return float(np.diff(ends_ns, axis=0, prepend=0).max(axis=1).mean()) / 1000


@dataclass(frozen=True, eq=False)
class _Arrival:
    """A stage has reached an operation that it shares with others."""

    stages: range
    start_ns: Times
    work_ns: Times
    pairwise: bool


def simulate(job: Job) -> Simulation:
    """Time every operation of a job, in memory."""
    stages = [_blank_stage(job, index) for index in range(job.pp)]
    runs = [_run(job, index, stage) for index, stage in enumerate(stages)]
    runnable: deque[tuple[int, Times]] = deque()
    waiting: defaultdict[tuple[range, bool], list[_Arrival]] = defaultdict(list)

    def arrive(arrival: _Arrival | None) -> None:
        if arrival is None:
            return
        meeting = arrival.stages, arrival.pairwise
        waiting[meeting].append(arrival)
        if len(waiting[meeting]) == len(arrival.stages):
            end_ns = _meeting_end_ns(waiting.pop(meeting))
            runnable.extend((index, end_ns) for index in arrival.stages)

    for run in runs:
        arrive(next(run))
    while runnable:
        index, end_ns = runnable.popleft()
        arrive(runs[index].send(end_ns))
    return Simulation(job, stages, clock_offsets_ns(job))


def _blank_stage(job: Job, index: int) -> Stage:
    program = stage_program(job, index)
    noise = draw_noise(job, index, len(program))
    start_ns, end_ns = np.zeros((2, *noise.shape), np.int64)
    return Stage(job.stage_ranks(index), program, noise, start_ns, end_ns)


def _run(job: Job, index: int, stage: Stage) -> Generator[_Arrival | None, Times, None]:
    """Fill in a stage's times, pausing wherever it needs other stages, and yield None when done."""
    work = work_ns(job, index, stage.program, stage.noise)
    now: Times = np.zeros(len(stage.ranks), np.int64)
    overlapped_end = now
    for step in range(job.steps):
        for row, op in enumerate(stage.program):
            own = work[step, row]
            if isinstance(op, Kernel) and op.microbatch is None:
                now = np.maximum(now, overlapped_end)  # the optimizer needs every gradient
            start = now + LAUNCH_NS
            match op:
                case Communication(message, overlapped=True):
                    now, start = start, np.maximum(start, overlapped_end)
                    end = overlapped_end = _collective_end_ns(job, message.role, start, own)
                case Communication(message) if message.role in ("tp", "dp_cp"):
                    end = now = _collective_end_ns(job, message.role, start, own)
                case Communication(message) if message.toward:
                    upstream = min(index, index + message.toward)
                    end = now = yield _Arrival(range(upstream, upstream + 2), start, own, pairwise=True)
                case Communication() | Barrier():
                    end = now = yield _Arrival(range(job.pp), start, own, pairwise=False)
                case AwaitOverlapped():
                    end = now = np.maximum(start, overlapped_end)
                case _:
                    end = now = start + own
            stage.start_ns[step, row], stage.end_ns[step, row] = start, end
    yield None


def _collective_end_ns(job: Job, role: str, start_ns: Times, own_ns: Times) -> Times:
    grid, axis = (job.dp, job.tp), int(role == "tp")
    last = start_ns.reshape(grid).max(axis, keepdims=True)
    slowest = own_ns.reshape(grid).max(axis, keepdims=True)
    return np.broadcast_to(last + slowest + HANDSHAKE_NS, grid).ravel()


def _meeting_end_ns(arrivals: list[_Arrival]) -> Times:
    axis = 0 if arrivals[0].pairwise else None
    last = np.max([arrival.start_ns for arrival in arrivals], axis)
    slowest = np.max([arrival.work_ns for arrival in arrivals], axis)
    return np.broadcast_to(last + slowest + HANDSHAKE_NS, arrivals[0].start_ns.shape)
