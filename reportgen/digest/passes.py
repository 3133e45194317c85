"""A pipeline stage's forward and backward passes: as recorded, or else from its autograd links."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reportgen.arrays import rows_by
from reportgen.digest.schedule import BACKWARD_START, FORWARD_START, number_passes, split_passes
from reportgen.digest.steps import SteppedCapture, first_work, steps_at
from reportgen.intervals import Intervals, Times
from reportgen.messages import say
from reportgen.model.capture import P2P_KINDS, Capture, spans_of
from reportgen.model.schema import Columns

MOST_PASSES_PER_STEP = 2048
LINK_TIMES = ["forward_start_ns", "forward_end_ns", "backward_start_ns", "backward_end_ns"]


def passes_of(capture: SteppedCapture) -> Columns:
    if capture.kernels.empty and capture.comm_ops.empty:
        return {}
    if len(capture.passes):
        starts, ends = spans_of(capture.passes)
        # By its middle, as a step's first pass can begin just before its first kernel.
        steps = steps_at(starts + (ends - starts) // 2, first_work(capture))
        return {**capture.passes, "step": steps, "on_host": False}
    return _linked_passes(capture) if _is_linked_stage(capture) else {}


def passes_on_the_host(capture: Capture) -> tuple[Intervals, Intervals] | None:
    """When a pipeline stage's host is in a forward pass, and when in a backward pass, if its links tell."""
    if not _is_linked_stage(capture):
        return None
    spans = split_passes(_without_recomputation(capture.autograd_links)).reshape(-1, 2)
    return Intervals.union_of(*spans[::2].T), Intervals.union_of(*spans[1::2].T)


def _is_linked_stage(capture: Capture) -> bool:
    return bool(len(capture.autograd_links) and capture.comm_ops["kind"].isin(P2P_KINDS).any())


def _linked_passes(capture: SteppedCapture) -> Columns:
    passes = split_passes(_without_recomputation(capture.autograd_links))
    marks = capture.step_marks
    if len(marks):
        starts, ends = spans_of(marks)
        passes = passes[(passes[:, FORWARD_START] >= starts.min()) & (passes[:, FORWARD_START] < ends.max())]
    steps = steps_at(passes[:, FORWARD_START], marks if len(marks) else first_work(capture))
    numbers = np.zeros((2, len(passes)), np.int64)
    kept, problems = np.ones(len(passes), bool), set()
    for rows in rows_by(steps).values():
        if len(rows) > MOST_PASSES_PER_STEP:
            kept[rows] = False
            problems.add(
                say(
                    "the timeline omits the passes of a step that has over {most:,}",
                    most=MOST_PASSES_PER_STEP,
                )
            )
        elif numbered := number_passes(passes[rows, BACKWARD_START]):
            numbers[:, rows] = numbered
        else:
            numbers[0, rows] = np.arange(len(rows))
            problems.add(
                say("its passes fit no known pipeline schedule, so the timeline numbers them in order")
            )
    microbatches, chunks = np.repeat(numbers[:, kept], 2, axis=1)
    for problem in sorted(problems):
        capture.warn(problem)
    return {
        "step": np.repeat(steps[kept], 2),
        "direction": ["forward", "backward"] * int(kept.sum()),
        "microbatch": microbatches,
        "chunk": chunks,
        **_on_device(passes[kept].reshape(-1, 2), capture),
    }


def _without_recomputation(links: pd.DataFrame) -> Times:
    """Forward operators that autograd's own thread runs again are part of a backward pass."""
    original = links["forward_thread"].to_numpy() != links["backward_thread"].to_numpy()
    times: Times = np.stack([links[name].to_numpy() for name in LINK_TIMES], axis=1)
    return times[original] if original.any() else times


def _on_device(host_spans: Times, capture: Capture) -> dict[str, ArrayLike]:
    """Moves each span from the host to the kernels it launched, as the device can run far behind."""
    kernels = capture.kernels
    known = kernels["launch_ns"].notna().to_numpy()
    launches = kernels["launch_ns"].to_numpy(np.int64, na_value=0)[known]
    order = np.argsort(launches, kind="stable")
    starts, ends = (times[known][order] for times in spans_of(kernels))
    firsts = np.searchsorted(launches[order], host_spans[:, 0])
    if capture.records.work_on_host:
        # Here the work is the outermost operator, which begins before the linked operator inside it.
        firsts = np.searchsorted(np.maximum.accumulate(ends), host_spans[:, 0], side="right")
    lasts = np.searchsorted(launches[order], host_spans[:, 1], side="right")
    spans = host_spans.copy()
    for row in np.flatnonzero(firsts < lasts):
        spans[row] = starts[firsts[row] : lasts[row]].min(), ends[firsts[row] : lasts[row]].max()
    return {"start_ns": spans[:, 0], "end_ns": spans[:, 1], "on_host": firsts >= lasts}
