"""Spells a recording as the events of trace_view.json."""

from collections.abc import Iterator

from reportgen.simulate.events import HostOp, autograd_links, host_ops, launch_of, tasks
from reportgen.simulate.network import ROLES
from reportgen.simulate.recording import COMPUTE_STREAM, CommunicationRun, KernelRun, Recording

# The low five bits of a device process's id are left for the device.
_HARDWARE_PID = 1000 << 5
_COMMUNICATION_PID = 1002 << 5
_LANES_PER_GROUP = 8


def stamp(time_ns: int) -> str:
    """Microseconds, with every digit."""
    digits = str(time_ns)
    return f"{digits[:-3]}.{digits[-3:]}"


def trace_events(recording: Recording) -> Iterator[str]:
    yield from _names(recording)
    yield from _host_events(recording)
    pid = _HARDWARE_PID + recording.device
    for kernel in recording.kernels:
        args = f'"args":{{"Task Type":"{kernel.kernel.core}","Physic Stream Id":{COMPUTE_STREAM}}}'
        yield _span(kernel.kernel.name, pid, COMPUTE_STREAM, kernel.start_ns, kernel.end_ns, args)
    for run in recording.communication:
        yield from _communication_events(recording, run)


def _names(recording: Recording) -> Iterator[str]:
    hardware, communication = _HARDWARE_PID + recording.device, _COMMUNICATION_PID + recording.device
    for pid, name in ((recording.pid, "Python"), (hardware, "Ascend Hardware"), (communication, "HCCL")):
        yield _metadata("process_name", pid, 0, f'"name":"{name}"')
    for thread in (recording.pid, recording.pid + 1):
        yield from _lane_names(recording.pid, thread, f"Thread {thread}")
    yield from _lane_names(hardware, COMPUTE_STREAM, f"Stream {COMPUTE_STREAM}")
    widest = sorted(recording.communication, key=lambda run: len(run.sent))
    for run in {run.group.id: run for run in widest}.values():
        _, lane = _lane(recording, run)
        yield from _lane_names(communication, lane, f"Group {run.group.id} Communication")
        for plane in range(max(len(run.sent), 1)):
            yield from _lane_names(communication, lane + 1 + plane, f"Plane {plane}")


def _host_events(recording: Recording) -> Iterator[str]:
    pid, category = recording.pid, '"cat":"cpu_op"'
    for step, start_ns, end_ns in recording.steps:
        yield _span(f"ProfilerStep#{step}", pid, pid, start_ns, end_ns, category)
    for op in host_ops(recording):
        yield _span(op.name, pid, op.thread, op.start_ns, op.end_ns, category)
        if run := op.launches:
            yield _flow("torch_to_npu", "async_npu", run.id, pid, op, *_lane(recording, run), run.start_ns)
    for forward, backward in autograd_links(recording):
        source, target = launch_of(recording, forward), launch_of(recording, backward)
        yield _flow("fwdbwd", "fwdbwd", forward.id, pid, source, pid, target.thread, target.start_ns)


def _communication_events(recording: Recording, run: CommunicationRun) -> Iterator[str]:
    pid, lane = _lane(recording, run)
    yield _span(run.name, pid, lane, run.start_ns, run.end_ns, f'"args":{{"connection_id":{run.id}}}')
    for task in tasks(run):
        args = (
            f'"args":{{"task type":"{task.type}","src rank":{run.group.position},"dst rank":{task.dst},'
            f'"transport type":"{task.transport}","size(Byte)":{task.size_bytes},"link type":"{task.link}"}}'
        )
        yield _span(task.type, pid, lane + 1 + task.plane, task.start_ns, task.end_ns, args)


def _lane(recording: Recording, run: KernelRun | CommunicationRun) -> tuple[int, int]:
    if isinstance(run, KernelRun):
        return _HARDWARE_PID + recording.device, COMPUTE_STREAM
    return _COMMUNICATION_PID + recording.device, ROLES.index(run.message.role) * _LANES_PER_GROUP


def _lane_names(pid: int, tid: int, name: str) -> Iterator[str]:
    yield _metadata("thread_name", pid, tid, f'"name":"{name}"')
    yield _metadata("thread_sort_index", pid, tid, f'"sort_index":{tid}')


def _metadata(name: str, pid: int, tid: int, args: str) -> str:
    return f'{{"ph":"M","name":"{name}","pid":{pid},"tid":{tid},"args":{{{args}}}}}'


def _span(name: str, pid: int, tid: int, start_ns: int, end_ns: int, rest: str) -> str:
    times = f'"ts":"{stamp(start_ns)}","dur":{(end_ns - start_ns) / 1000:.3f}'
    return f'{{"ph":"X","name":"{name}","pid":{pid},"tid":{tid},{times},{rest}}}'


def _flow(
    name: str, category: str, flow: int, host: int, source: HostOp, pid: int, tid: int, time_ns: int
) -> str:
    """Both ends of an arrow from a host operator."""
    shared = f'"bp":"e","name":"{name}","cat":"{category}","id":{flow}'
    return (
        f'{{"ph":"s",{shared},"pid":{host},"tid":{source.thread},"ts":"{stamp(source.start_ns)}"}},'
        f'{{"ph":"f",{shared},"pid":{pid},"tid":{tid},"ts":"{stamp(time_ns)}"}}'
    )
