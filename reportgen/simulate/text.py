"""Writes a recording as the profiler's CSV and JSON files."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path

import msgspec

from reportgen.simulate.communication import link_summary, operator_summary
from reportgen.simulate.recording import COMPUTE_STREAM, NO_ID, CommunicationRun, KernelRun, Recording
from reportgen.simulate.trace import stamp, trace_events

_STEP_HEADER = (
    "Device_id,Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free,Stage,Bubble,"
    "Communication(Not Overlapped and Exclude Receive),Preparing"
)
_KERNEL_HEADER = (
    "Step Id,Device_id,Model ID,Task ID,Stream ID,Name,Type,OP State,Accelerator Core,Start Time(us),"
    "Duration(us),Wait Time(us),Block Dim,Input Shapes,Input Data Types,Input Formats,Output Shapes,"
    "Output Data Types,Output Formats,aicore_time(us),aic_total_cycles,aic_mac_time(us),aic_mac_ratio,"
    "aic_mte2_time(us),aic_mte2_ratio,aiv_time(us),aiv_total_cycles,aiv_vec_time(us),aiv_vec_ratio,"
    "aiv_mte2_time(us),aiv_mte2_ratio"
)
_MEMORY_HEADER = (
    "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB),Total Active(MB),Stream Ptr,Device Type"
)
_IDLE_CORE = "0.0,0,0.0,0.0,0.0,0.0"
_NO_TENSORS_OR_COUNTERS = ",".join(["N/A"] * 18)


def write_text(recording: Recording, folder: Path) -> None:
    if step_rows := list(_step_rows(recording)):
        _write_csv(folder / "step_trace_time.csv", _STEP_HEADER, step_rows)
    (folder / "communication.json").write_bytes(msgspec.json.encode(operator_summary(recording)))
    (folder / "communication_matrix.json").write_bytes(msgspec.json.encode(link_summary(recording)))
    if recording.job.detail != "summary":
        _write_csv(folder / "kernel_details.csv", _KERNEL_HEADER, _kernel_rows(recording))
        _write_csv(folder / "memory_record.csv", _MEMORY_HEADER, _memory_rows(recording))
    if recording.job.detail == "trace":
        (folder / "trace_view.json").write_bytes(f"[{','.join(trace_events(recording))}]".encode())


def _write_csv(path: Path, header: str, rows: Iterable[str]) -> None:
    path.write_bytes("\n".join([header, *rows, ""]).encode())


def _step_rows(recording: Recording) -> Iterator[str]:
    for step, times_us in recording.step_breakdown():
        yield ",".join(map(str, [recording.device, step, *times_us]))


def _kernel_rows(recording: Recording) -> Iterator[str]:
    runs: list[KernelRun | CommunicationRun] = [*recording.kernels, *recording.communication]
    runs.sort(key=attrgetter("start_ns"))
    previous_ns = runs[0].start_ns
    for run in runs:
        duration_ns, gap_ns = run.end_ns - run.start_ns, max(run.start_ns - previous_ns, 0)
        previous_ns = run.end_ns
        origin = f"{run.step},{recording.device},{NO_ID}"
        times = f"{stamp(run.start_ns)}\t,{duration_ns / 1000:.3f},{gap_ns / 1000:.3f}"
        if isinstance(run, CommunicationRun):
            identity = f"N/A,N/A,{run.name},hcom_{run.message.kind}_,N/A,COMMUNICATION"
            yield f"{origin},{identity},{times},0,{_NO_TENSORS_OR_COUNTERS}"
            continue
        kernel, inputs, outputs = run.kernel, run.kernel.inputs, run.kernel.outputs
        core_ns, cycles, pipe_ns, pipe, load_ns, load = kernel.counters(duration_ns)
        busy = (
            f"{core_ns / 1000:.3f},{cycles},{pipe_ns / 1000:.3f},{pipe:.2f},{load_ns / 1000:.3f},{load:.2f}"
        )
        counters = f"{busy},{_IDLE_CORE}" if kernel.on_cube else f"{_IDLE_CORE},{busy}"
        yield (
            f"{origin},{run.id},{COMPUTE_STREAM},{kernel.name},{kernel.type},dynamic,{kernel.core},{times},"
            f'{kernel.blocks},"""{inputs.shapes}""",{inputs.types},{inputs.formats},'
            f'"""{outputs.shapes}""",{outputs.types},{outputs.formats},{counters}'
        )


def _memory_rows(recording: Recording) -> Iterator[str]:
    for time_ns, allocated, reserved in recording.memory():
        sizes_mb = f"{allocated / 2**20},{reserved / 2**20},{allocated / 2**20}"
        for component in ("PTA", "PTA+GE"):
            yield f"{component},{stamp(time_ns)}\t,{sizes_mb},0,NPU:{recording.device}"
