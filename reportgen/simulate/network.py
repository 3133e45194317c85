"""Who talks to whom: the job's groups, and the links that their operators use."""

from dataclasses import dataclass
from typing import Literal

from reportgen.errors import ReportgenError
from reportgen.simulate.faults import SlowLink
from reportgen.simulate.job import RANKS_PER_HOST, Job

Role = Literal["default_group", "tp", "dp_cp", "pp"]
ROLES: tuple[Role, ...] = ("default_group", "tp", "dp_cp", "pp")

_BYTES_PER_NS = {"HCCS": 24.0, "RDMA": 22.0}
_PACKET_LATENCY_NS = 1300
_ALIGNMENT_BYTES = 512


@dataclass(frozen=True)
class Message:
    """What a communication operator moves. `toward` is ±1 for the next or previous stage, else 0."""

    kind: str
    role: Role
    size_bytes: int
    toward: int = 0


@dataclass(frozen=True)
class Traffic:
    """What one rank sends to one other in an operator. `dst` is a position within the group."""

    dst: int
    transport: str
    packets: int
    packet_bytes: int
    duration_ns: float

    @property
    def size_bytes(self) -> int:
        return self.packets * self.packet_bytes


def members(job: Job, role: Role, rank: int) -> range:
    """The ranks of the group that plays this role for a rank."""
    stride, size = {
        "default_group": (1, job.world_size),
        "tp": (1, job.tp),
        "dp_cp": (job.tp, job.dp),
        "pp": (job.tp * job.dp, job.pp),
    }[role]
    first = rank - rank // stride % size * stride
    return range(first, first + size * stride, stride)


def group_id(job: Job, role: Role, rank: int) -> str:
    return f"group_name_{ROLES.index(role) * job.world_size + members(job, role, rank).start}"


def group_hash(group: str) -> str:
    """The number by which HCCL knows a group id."""
    high = low = 0
    for code in group.encode():
        high, low = (29 * high + code) % 2**32, (131 * low + code) % 2**32
    return str(high << 32 | low)


def traffic(job: Job, message: Message, rank: int) -> list[Traffic]:
    """What a rank sends: to every member if they share a host, else around a ring."""
    if not message.size_bytes:
        return []
    group = members(job, message.role, rank)
    position, size = group.index(rank), len(group)
    rounds = 2 if message.kind == "allReduce" else 1
    if message.toward:
        targets, packets = [position + message.toward], 1
    elif group[0] // RANKS_PER_HOST == group[-1] // RANKS_PER_HOST:
        targets, packets = [other for other in range(size) if other != position], rounds
    else:
        targets, packets = [(position + 1) % size], rounds * (size - 1)
    packet_bytes = message.size_bytes if message.toward else _piece_bytes(message.size_bytes, size)
    sent = []
    for target in targets:
        transport = "HCCS" if rank // RANKS_PER_HOST == group[target] // RANKS_PER_HOST else "RDMA"
        # Packets follow one another closely, so a long ring does not pay the latency for each.
        duration_ns = rounds * _PACKET_LATENCY_NS + packets * packet_bytes / _BYTES_PER_NS[transport]
        for fault in job.faults:
            if isinstance(fault, SlowLink) and (fault.src, fault.dst) == (rank, group[target]):
                duration_ns *= fault.factor
        sent.append(Traffic(target, transport, packets, packet_bytes, duration_ns))
    return sent


def check_link_is_used(job: Job, link: SlowLink, messages: set[Message]) -> None:
    """Refuse a slow link that none of its sender's messages would notice."""
    reached = {
        members(job, message.role, link.src)[sent.dst]
        for message in messages
        if message.role != "default_group"
        for sent in traffic(job, message, link.src)
    }
    if link.dst not in reached:
        others = ", ".join(map(str, sorted(reached))) or "no other rank"
        raise ReportgenError(f"Rank {link.src} sends no tensor to rank {link.dst}. It sends to {others}.")


def _piece_bytes(size_bytes: int, pieces: int) -> int:
    if size_bytes <= _ALIGNMENT_BYTES:
        return size_bytes
    return -(-size_bytes // (pieces * _ALIGNMENT_BYTES)) * _ALIGNMENT_BYTES
