"""When each step begins and ends. Copies are work, and so is what the host does before and after the device."""

from typing import NamedTuple

import numpy as np

from reportgen.arrays import rows_by
from reportgen.digest.steps import SteppedCapture, step_starts, steps_at
from reportgen.model.capture import UNMARKED_STEP, spans_of, steps_of


class Span(NamedTuple):
    start_ns: int
    end_ns: int


class Bounds(NamedTuple):
    start_ns: int | None  # on the host, or with its first copy; None where neither shows it
    first_work_ns: int  # this and the next: of kernels and communication
    last_work_ns: int
    end_ns: int

    @property
    def ends_on_host(self) -> bool:
        return self.end_ns > self.last_work_ns


def step_bounds(capture: SteppedCapture) -> dict[int, Bounds]:
    on_host, copying, bounds = host_spans(capture), _copy_spans(capture), dict[int, Bounds]()
    for busy in capture.busy:
        if not busy.either:
            continue
        first_ns, last_ns = int(busy.either.starts[0]), int(busy.either.ends[-1])
        host, copies = on_host.get(busy.step), copying.get(busy.step)
        start_ns = host.start_ns if host else None
        if not bounds and len(capture.serving_steps):
            # A serving engine runs a step ahead, so the device is still busy with one that was not captured.
            start_ns = None
        elif not host and copies and copies.start_ns < first_ns:
            start_ns = copies.start_ns
        if start_ns is not None and capture.backlog_end_ns is not None:
            start_ns = max(start_ns, capture.backlog_end_ns)
        end_ns = max([last_ns, *(span.end_ns for span in (host, copies) if span)])
        bounds[busy.step] = Bounds(start_ns, first_ns, last_ns, end_ns)
    return bounds


def host_spans(capture: SteppedCapture) -> dict[int, Span]:
    """By step, when the host began and ended it."""
    marks = capture.step_marks[::-1]
    if len(marks):
        starts, ends = spans_of(marks)
        if not capture.records.whole_marks:
            # Recording may have stopped within the last step, which then ends with the host's last event.
            ends = np.where(
                ends == ends.max(), np.minimum(ends, spans_of(capture.host_ops)[1].max(initial=0)), ends
            )
        spans = map(Span, starts.tolist(), ends.tolist())
        return dict(zip(steps_of(marks).tolist(), spans, strict=True))
    is_one_step = [busy.step for busy in capture.busy] == [UNMARKED_STEP]
    return {UNMARKED_STEP: span} if is_one_step and (span := _host_activity(capture)) else {}


def _host_activity(capture: SteppedCapture) -> Span | None:
    """From the first to the last thing that the launching threads did, other than waiting for the device."""
    tables = (capture.kernels, capture.comm_ops, capture.copies)
    threads, launches = (
        np.concatenate([table[column].dropna().to_numpy(np.int64) for table in tables])
        for column in ("launch_thread", "launch_ns")
    )
    ops = capture.host_ops
    if ops.empty or not len(launches):
        return None
    starts, ends = spans_of(ops[ops["thread"].isin(np.unique(threads)) & (ops["kind"] != "runtime")])
    first_ns, last_ns = int(np.append(starts, launches).min()), int(np.append(ends, launches).max())
    # Python stacks also show the plain code between the profiler's own calls and the operators.
    frames = capture.frames
    starts, ends = spans_of(frames[(frames["kind"] == "library") & (frames["activity"] == "profiler")])
    before, after = ends[ends <= first_ns].tolist(), starts[starts >= last_ns].tolist()
    return Span(max(before, default=first_ns), min(after, default=last_ns))


def _copy_spans(capture: SteppedCapture) -> dict[int, Span]:
    """By step, from the start of its first copy to the end of its last."""
    if capture.copies.empty:
        return {}
    starts, ends = spans_of(capture.copies)
    issued = capture.copies["launch_ns"].fillna(capture.copies["start_ns"]).to_numpy(np.int64)
    if len(capture.step_marks):
        opened, closed = spans_of(capture.step_marks)
        inside = (issued >= opened.min()) & (issued <= closed.max())
        starts, ends, issued = starts[inside], ends[inside], issued[inside]
    return {
        step: Span(int(starts[rows].min()), int(ends[rows].max()))
        for step, rows in rows_by(steps_at(issued, step_starts(capture))).items()
    }
