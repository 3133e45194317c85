"""The fine events of a full trace: host operators, and the tasks inside communication operators."""

from collections.abc import Iterator
from typing import NamedTuple

from reportgen.simulate.engine import HANDSHAKE_NS
from reportgen.simulate.program import LAUNCH_NS
from reportgen.simulate.recording import CommunicationRun, KernelRun, Recording

_CALL_NS = LAUNCH_NS * 3 // 4


class HostOp(NamedTuple):
    name: str
    thread: int
    start_ns: int
    end_ns: int
    launches: KernelRun | CommunicationRun | None = None


class Task(NamedTuple):
    type: str
    plane: int
    start_ns: int
    end_ns: int
    dst: int
    transport: str
    link: str
    size_bytes: int


def host_ops(recording: Recording) -> Iterator[HostOp]:
    for name, start_ns, end_ns in recording.host_work():
        yield HostOp(name, recording.pid, start_ns, end_ns)
    for kernel in recording.kernels:
        yield launch_of(recording, kernel)
    for run in recording.communication:
        name = f"Hccl{run.message.kind.capitalize()}"
        yield HostOp(name, recording.pid, run.launch_ns, run.launch_ns + _CALL_NS, run)


def launch_of(recording: Recording, run: KernelRun) -> HostOp:
    """The host operator that launches a kernel; autograd has a thread of its own."""
    start_ns = run.start_ns - LAUNCH_NS
    return HostOp(run.kernel.host_op, recording.pid + run.kernel.backward, start_ns, start_ns + _CALL_NS, run)


def autograd_links(recording: Recording) -> Iterator[tuple[KernelRun, KernelRun]]:
    """Forward kernels with the backward ones that undo them: the two that bound each pass."""
    for (step, microbatch, is_backward), forward in recording.passes.items():
        if not is_backward and (backward := recording.passes.get((step, microbatch, True))):
            yield forward[0], backward[-1]
            yield forward[-1], backward[0]


def wait_ns(run: CommunicationRun) -> int:
    """The time in an operator before the rank's own links are busy."""
    return max(run.end_ns - run.start_ns - run.transit_ns - HANDSHAKE_NS, 0)


def tasks(run: CommunicationRun) -> Iterator[Task]:
    """A wait for the peer, then one plane for each link."""
    peer = run.sent[0][0].dst if run.sent else run.group.position + run.message.toward
    ready_ns = run.start_ns + wait_ns(run)
    yield Task("Notify_Wait", 0, run.start_ns, ready_ns, peer, "LOCAL", "INVALID_TYPE", 0)
    copy = "Reduce_Inline" if "reduce" in run.message.kind.lower() else "Memcpy"
    for plane, (sent, duration_ns) in enumerate(run.sent):
        remote = sent.transport == "RDMA"
        kind, transport, link = ("RDMASend", "RDMA", "ROCE") if remote else (copy, "SDMA", "HCCS")
        yield Task(kind, plane, ready_ns, ready_ns + duration_ns, sent.dst, transport, link, sent.size_bytes)
