"""What a profiler on one rank would see of a simulation, on that host's clock and in no file's format."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reportgen.intervals import Intervals, Times
from reportgen.simulate import network
from reportgen.simulate.durations import unrecorded_shares
from reportgen.simulate.engine import Simulation
from reportgen.simulate.faults import STALLS, HostStall
from reportgen.simulate.job import RANKS_PER_HOST
from reportgen.simulate.kernels import HIDDEN, TOKENS, Kernel
from reportgen.simulate.network import Message, Traffic
from reportgen.simulate.program import LAUNCH_NS, LOAD_BATCH, Communication, HostWork, stage_parameters

EPOCH_NS = 1_767_225_600 * 10**9
COMPUTE_STREAM = 2
COMMUNICATION_STREAM = 4
NO_ID = 2**32 - 1


class KernelRun(NamedTuple):
    id: int
    step: int
    start_ns: int
    end_ns: int
    kernel: Kernel


@dataclass(frozen=True, eq=False)
class Group:
    id: str
    hash: str
    ranks: range
    position: int


class CommunicationRun(NamedTuple):
    id: int
    step: int
    start_ns: int
    end_ns: int
    launch_ns: int
    name: str
    message: Message
    group: Group
    sent: list[tuple[Traffic, int]]
    """Each link's traffic, with the nanoseconds that it took."""

    @property
    def transit_ns(self) -> int:
        return max((duration_ns for _, duration_ns in self.sent), default=0)


class Recording:
    def __init__(self, simulation: Simulation, rank: int) -> None:
        self.job = job = simulation.job
        self.rank = rank
        self.host, self.device = divmod(rank, RANKS_PER_HOST)
        self.host_name = f"sim-node{self.host:04d}"
        self.pid = 40_000 + 100 * self.device
        index, column = divmod(rank, job.tp * job.dp)
        stage = simulation.stages[index]
        self.program = stage.program
        origin_ns = EPOCH_NS + int(simulation.clock_offsets_ns[self.host])
        self._start_ns: Times = stage.start_ns[:, :, column] + origin_ns
        self._end_ns: Times = stage.end_ns[:, :, column] + origin_ns
        self._noise = stage.noise[:, :, column]
        bounds_ns = [origin_ns, *self._end_ns.max(axis=1).tolist()]
        early, late = unrecorded_shares(job, rank) * np.diff(bounds_ns)[[0, -1]]
        bounds_ns[0], bounds_ns[-1] = bounds_ns[0] + int(early), bounds_ns[-1] - int(late)
        self.steps: list[tuple[int, int, int]] = [
            (step, bounds_ns[step - 1], bounds_ns[step]) for step in range(1, job.steps + 1)
        ]
        """Each host step's number, start and end."""
        self.groups = {role: self._group(role) for role in network.ROLES}

    @cached_property
    def kernels(self) -> list[KernelRun]:
        rows, program = self._rows(Kernel), self.program
        return [
            KernelRun(event, step, start_ns, end_ns, kernel)
            for event, step, row, start_ns, end_ns in self._events(rows)
            if isinstance(kernel := program[row], Kernel)
        ]

    @cached_property
    def communication(self) -> list[CommunicationRun]:
        ops = {row: op for row, op in enumerate(self.program) if isinstance(op, Communication)}
        messages = {op.message for op in ops.values()}
        traffic = {message: network.traffic(self.job, message, self.rank) for message in messages}
        of_role = {role: [row for row, op in ops.items() if op.message.role == role] for role in self.groups}
        runs = []
        for event, step, row, start_ns, end_ns in self._events(list(ops)):
            message, noise = ops[row].message, float(self._noise[step - 1, row])
            group = self.groups[message.role]
            number = (step - 1) * len(of_role[message.role]) + of_role[message.role].index(row)
            name = f"hcom_{message.kind}__{group.hash[-3:]}_{number}_1"
            # An overlapped operator is issued after the kernel before it, and then queues on its stream.
            launch_ns = int(self._end_ns[step - 1, row - 1]) if ops[row].overlapped else start_ns - LAUNCH_NS
            sent = [(link, round(link.duration_ns * noise)) for link in traffic[message]]
            runs.append(
                CommunicationRun(event, step, start_ns, end_ns, launch_ns, name, message, group, sent)
            )
        return runs

    def host_work(self) -> Iterator[tuple[str, int, int]]:
        """The name, start and end of what the host does besides launching."""
        stalls = [each for each in self.job.faults if isinstance(each, HostStall) and each.rank == self.rank]
        for _, _, row, start_ns, end_ns in self._events(self._rows(HostWork)):
            if isinstance(op := self.program[row], HostWork):
                for stall in stalls if op is LOAD_BATCH else ():
                    yield STALLS[stall.cause], start_ns, start_ns + round(stall.duration_us * 1000)
                    start_ns += round(stall.duration_us * 1000)
                yield op.name, start_ns, end_ns

    @cached_property
    def passes(self) -> dict[tuple[int, int, bool], list[KernelRun]]:
        """The kernels of each pass in order, by step, micro-batch and whether it runs backward."""
        passes: dict[tuple[int, int, bool], list[KernelRun]] = {}
        for run in self.kernels:
            if run.kernel.microbatch is not None:
                passes.setdefault((run.step, run.kernel.microbatch, run.kernel.backward), []).append(run)
        return passes

    def step_breakdown(self) -> Iterator[tuple[int, list[float]]]:
        """Each step's summary in µs, in the order of the profiler's columns."""
        if self.job.ragged:
            return  # the profiler summarises only whole steps
        kernels, ops = self._rows(Kernel), self._rows(Communication)
        receives = [
            row
            for row in ops
            if isinstance(op := self.program[row], Communication) and op.message.kind == "receive"
        ]
        for (step, begin_ns, _), starts, ends in zip(self.steps, self._start_ns, self._end_ns, strict=True):
            compute = Intervals.union_of(starts[kernels], ends[kernels])
            communication = Intervals.union_of(starts[ops], ends[ops])
            busy = compute | communication
            span = int(busy.ends[-1] - busy.starts[0])
            exposed = busy.length - compute.length
            bubble = int((ends[receives] - starts[receives]).sum())
            times_ns = (
                compute.length,
                exposed,
                communication.length - exposed,
                communication.length,
                span - busy.length,
                span - bubble,
                bubble,
                max(exposed - bubble, 0),
                int(busy.starts[0]) - begin_ns,
            )
            yield step, [time_ns / 1000 for time_ns in times_ns]

    def memory(self) -> Iterator[tuple[int, int, int]]:
        """The time, allocated bytes and reserved bytes at the start and the end of each pass."""
        job = self.job
        stage = self.rank // (job.tp * job.dp)
        allocated = reserved = stage_parameters(job, stage) * (6 * job.dp + 12) // job.dp
        activations = job.stage_layers(stage) * TOKENS * HIDDEN * (10 * job.tp + 24) // job.tp
        for (_, _, backward), runs in self.passes.items():
            yield runs[0].start_ns, allocated, reserved
            allocated += -activations if backward else activations
            reserved = max(reserved, allocated * 21 // 20)
            yield runs[-1].end_ns, allocated, reserved

    def _group(self, role: network.Role) -> Group:
        name, ranks = network.group_id(self.job, role, self.rank), network.members(self.job, role, self.rank)
        return Group(name, network.group_hash(name), ranks, ranks.index(self.rank))

    def _rows(self, kind: type) -> list[int]:
        return [row for row, op in enumerate(self.program) if isinstance(op, kind)]

    def _events(self, rows: list[int]) -> Iterator[tuple[int, int, int, int, int]]:
        """The id, step, row, start and end of every recorded run of the given operations."""
        steps = np.repeat(np.arange(self.job.steps), len(rows))
        tiled = np.tile(np.array(rows, np.int64), self.job.steps)
        is_recorded = (self._start_ns[steps, tiled] >= self.steps[0][1]) & (
            self._end_ns[steps, tiled] <= self.steps[-1][2]
        )
        steps, tiled = steps[is_recorded], tiled[is_recorded]
        ids = steps * len(self.program) + tiled
        columns = ids, steps + 1, tiled, self._start_ns[steps, tiled], self._end_ns[steps, tiled]
        return zip(*(column.tolist() for column in columns), strict=True)
