"""One trace file, which holds one rank or, if it was merged, several."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reportgen.errors import ReportgenError
from reportgen.files.values import UNKNOWN, known, text, whole
from reportgen.messages import Message, clauses, say, say_plural, verbatim
from reportgen.model.capture import EARLIEST_DATE_NS, STEP_MARKS, Capture, Notice, Origin, Records
from reportgen.model.names import readable
from reportgen.readers.host_names import framework_of
from reportgen.readers.kineto import gloo, memory, tables, work
from reportgen.readers.kineto.events import Role, Trace, read_trace
from reportgen.readers.kineto.groups import process_groups
from reportgen.readers.kineto.losses import lost_to_a_cut, lost_work, refuse_interleaved
from reportgen.readers.kineto.spans import Spans
from reportgen.readers.serving import with_serving_steps

ON_GPU = Records(lagging_device=True, overlapping_steps=True, whole_marks=True, dated_by_events=True)
ON_CPU = Records(work_on_host=True, overlapping_steps=True, whole_marks=True, dated_by_events=True)
PID_IN_NAME = re.compile(r"_(\d{1,10})\.\d+\.pt\.trace\.json")
VERSIONS = {
    "nccl_version": "NCCL",
    "cuda_runtime_version": "CUDA runtime",
    "cuda_driver_version": "CUDA driver",
    "cupti_version": "CUPTI",
    "hip_runtime_version": "HIP runtime",
    "hip_driver_version": "HIP driver",
    "roctracer_version": "ROCtracer",
}
NO_DEVICE_EVENTS = say(
    "holds host events but no device events, though the job used a GPU, so its times are the host's alone"
)
PROFILE_THE_DEVICE = say("profile with ProfilerActivity.CUDA, and check the job's log for CUPTI errors")


@dataclass(frozen=True)
class TraceSource:
    label: str
    path: Path

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def read(self) -> Iterator[Capture]:
        losses: list[Message] = []
        remarks: list[Message] = []
        try:
            trace = read_trace(self.path, losses.append, remarks.append)
        except ReportgenError as error:
            # A gzip file that breaks off at once looks empty, so what went before is the better cause.
            raise ReportgenError(
                losses[0] if losses else say("cannot be read: {cause}", cause=error.message)
            ) from error
        ranks = trace.spans.rank
        unranked = int((ranks == UNKNOWN).sum())
        if unranked * 2 >= len(ranks):
            if losses:
                refuse_interleaved(trace.spans)
            capture = self._capture(trace, trace.spans, UNKNOWN, losses, remarks)
            del trace, ranks  # the raw events need not wait in memory while the capture is reduced
            yield capture
            return
        if unranked:
            losses.append(
                say_plural(
                    "lost {count:,} event with no rank", "lost {count:,} events with no rank", unranked
                )
            )
        for rank in np.unique(ranks[ranks != UNKNOWN]).tolist():
            yield self._capture(trace, trace.spans.take(ranks == rank), rank, losses, remarks)
            losses, remarks = [], []

    def _capture(
        self, trace: Trace, spans: Spans, merged_rank: int, losses: list[Message], remarks: list[Message]
    ) -> Capture:
        devices = work.devices_of(spans, losses.append)
        device = next(iter(devices), None)
        done = (
            work.host_work(spans, trace.names)
            if device is None
            else work.device_work(spans, trace.names, devices)
        )
        done, steps = work.without_stub(done, work.step_marks(spans, trace.names), remarks.append)
        if trace.has_gaps:
            done = work.within_marks(done, steps)
        origin = self._origin(trace, spans, merged_rank, device)
        # An idle trace with no rank may be a server's front end, which only the other traces can tell.
        if (
            device is None
            and not done.spans.size
            and merged_rank == UNKNOWN
            and (origin.rank is not None or losses)
        ):
            raise ReportgenError(
                clauses(losses[0], say("what is left holds no kernels, operators or communication"))
                if trace.has_gaps
                else say("holds no kernels, operators or communication")
            )
        if device is None and work.drove_a_device(spans, trace.names):
            # Beside damage, the profiler's settings are not the likely cause.
            losses.append(
                NO_DEVICE_EVENTS if trace.has_gaps else clauses(NO_DEVICE_EVENTS, PROFILE_THE_DEVICE)
            )
        if len(lost := lost_work(trace, spans, steps)):
            losses.append(
                say(
                    "lost the device work of {count:,} of its launches. What the device did meanwhile is not known",
                    count=len(lost),
                )
            )
        is_partial = trace.has_gaps or len(lost) or len(trace.timeless_links)
        collectives = [trace.collectives[row] for row in spans.collective[spans.collective != UNKNOWN]]
        groups = process_groups(trace.properties, collectives)
        totals = memory.totals(trace.allocations, merged_rank, device, remarks.append)
        ops = tables.comm_ops(trace, spans, done.take(done.communicates), groups)
        kernels = tables.kernels(trace, spans, done.take(~done.communicates))
        copies = tables.copies(trace, work.device_work(spans, trace.names, devices, Role.COPY))
        autograd_links = tables.autograd_links(spans)
        host_ops = tables.host_ops(trace, spans)  # the largest, so it comes when the others' scratch is freed
        capture = Capture(
            origin=origin,
            records=ON_CPU if device is None else ON_GPU,
            groups=tuple(groups.values()),
            warnings=(
                *(Notice(self.label, message, loss="events" if is_partial else None) for message in losses),
                *(Notice(self.label, message) for message in remarks),
            ),
            has_gaps=trace.has_gaps,
            stack_frames=trace.frames * spans.size // max(trace.spans.size, 1),
            kernels=kernels,
            comm_ops=gloo.as_posted(ops, kernels, host_ops) if device is None else ops,
            copies=copies,
            lost_work=pd.concat([lost, lost_to_a_cut(spans)]) if trace.is_cut and spans.size else lost,
            host_ops=host_ops,
            frames=tables.frames(trace, spans),
            autograd_links=autograd_links,
            step_marks=STEP_MARKS.table(steps._asdict()),
            blocks=memory.blocks(trace.allocations, merged_rank, device),
            memory=totals,
        )
        return with_serving_steps(capture)

    def _origin(self, trace: Trace, spans: Spans, merged_rank: int, device: int | None) -> Origin:
        properties, about = trace.properties, _about_device(trace.properties, device)
        first_ns = (
            int(starts_ns.min()) if len(starts_ns := spans.take(spans.role < Role.FRAME).start_ns) else 0
        )
        is_unused = device is None and not trace.has_gaps and not work.drove_a_device(spans, trace.names)
        return Origin(
            path=self.label,
            format=verbatim("PyTorch Kineto") if merged_rank == UNKNOWN else say("PyTorch Kineto, merged"),
            platform="cpu" if device is None else "gpu",
            rank=known(whole(properties.get("rank")) if merged_rank == UNKNOWN else merged_rank),
            world_size=known(whole(properties.get("world_size"))) or None,
            host=text(properties.get("host_name")),
            process=self._pid(trace, spans),
            device=known(device),
            device_name=text(about.get("name")),
            unused_device=_first_device(properties) if is_unused else None,
            memory_bytes=known(whole(about.get("totalGlobalMem"))),
            cores=known(whole(about.get("numSms"))),
            framework=framework_of(trace.names),
            captured_at_ns=first_ns if first_ns > EARLIEST_DATE_NS else None,
            versions={
                name: version for key, name in VERSIONS.items() if (version := text(properties.get(key)))
            },
            files=(readable(self.path.name),),
        )

    def _pid(self, trace: Trace, spans: Spans) -> int | None:
        """That of the host's events, or else the one that TensorBoard's handler puts in the file's name."""
        host = spans.having(*tables.HOST_KINDS).process
        written = str(trace.processes[np.bincount(host).argmax()]) if len(host) else ""
        found = re.search(r"(\d{1,10})$", written) or PID_IN_NAME.search(self.path.name)
        return (int(found[1]) or None) if found else None


def _listed_devices(properties: dict[str, Any]) -> list[dict[str, Any]]:
    listed = properties.get("deviceProperties")
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _first_device(properties: dict[str, Any]) -> str | None:
    return next((text(each.get("name")) for each in _listed_devices(properties)), None)


def _about_device(properties: dict[str, Any], device: int | None) -> dict[str, Any]:
    """ROCm numbers devices in two ways, so where all are alike any of them stands for it."""
    devices = _listed_devices(properties)
    are_alike = device is not None and len({text(each.get("name")) for each in devices}) == 1
    return next(
        (each for each in devices if whole(each.get("id")) == device), devices[0] if are_alike else {}
    )
