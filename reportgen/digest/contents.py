"""What a rank recorded, so that it is not judged by what it failed to record."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.arrays import is_among, labels_of, rows_by
from reportgen.digest.step_bounds import step_bounds
from reportgen.digest.steps import SteppedCapture, step_starts, steps_at
from reportgen.intervals import Intervals, Times
from reportgen.model.capture import spans_of, steps_of
from reportgen.model.schema import Columns, columns_of
from reportgen.model.tables import digested

NO_DEVICE = np.iinfo(np.int64).min


def events(capture: SteppedCapture) -> Columns:
    kernels, ops, summaries = map(steps_of, (capture.kernels, capture.comm_ops, capture.step_summary))
    steps = np.unique(np.concatenate([kernels, ops, summaries]))
    no_launch = capture.kernels["launch_ns"].array.isna()
    unlaunched = np.append(kernels[no_launch], ops[capture.comm_ops["launch_ns"].array.isna()])
    counts = {"step": steps, "summarised": np.isin(steps, summaries)} | {
        name: np.bincount(np.searchsorted(steps, own), minlength=len(steps))
        for name, own in (("kernels", kernels), ("ops", ops), ("unlaunched", unlaunched))
    }
    starts, ends = spans_of(capture.kernels)
    unlaunched_ns = np.bincount(np.searchsorted(steps, kernels), (ends - starts) * no_launch, len(steps))
    times_us = {"unlaunched_us": unlaunched_ns / 1e3, "lost_us": _lost_ns(capture, steps) / 1e3}
    return counts | times_us


def _lost_ns(capture: SteppedCapture, steps: NDArray[np.int64]) -> Times:
    """A hole counts for the step that launched the lost work, and for each step that it reaches into."""
    if capture.lost_work.empty:
        return np.zeros(len(steps), np.int64)
    launches, ends = spans_of(capture.lost_work)
    work = pd.concat([table[["start_ns", "end_ns"]] for table in (capture.kernels, capture.comm_ops)])
    holes = Intervals.union_of(launches, ends) - Intervals.union_of(*spans_of(work))
    launched = pd.Series(holes.length_within(launches, ends), steps_at(launches, step_starts(capture)))
    step_ends = pd.Series(
        {step: bounds.end_ns for step, bounds in step_bounds(capture).items()}, dtype=np.int64
    )
    reached = pd.Series(np.diff(holes.length_before(step_ends), prepend=0), step_ends.index)
    lost_ns = pd.concat([launched, reached]).groupby(level=0).max()
    return np.asarray(lost_ns.reindex(steps, fill_value=0), np.int64)


def devices(capture: SteppedCapture) -> Columns:
    kernels, rows = capture.kernels, []
    (starts, ends), steps = spans_of(kernels), steps_of(kernels)
    for device, on_device in rows_by(kernels["device"].to_numpy(np.int64, na_value=NO_DEVICE)).items():
        for step, among in rows_by(steps[on_device]).items() if device != NO_DEVICE else ():
            busy = Intervals.union_of(starts[on_device[among]], ends[on_device[among]])
            rows.append({"step": step, "device": device, "computing_us": busy.length / 1e3})
    return columns_of(rows)


def contents(capture: SteppedCapture) -> Columns:
    held = {
        "kernels": len(capture.kernels),
        "shapes": capture.kernels["input_shapes"].count(),
        "ops": len(capture.comm_ops),
        "transfers": len(capture.transfers),
        "links": len(capture.links),
        "host": len(capture.host_ops),
        "stacks": (capture.frames["kind"] != "pause").any() if len(capture.frames) else False,
        "summary": len(capture.step_summary),
        "memory": len(capture.memory),
        "groups": any(group.ranks for group in capture.groups),
        digested.RUNTIME: is_among(capture.host_ops["kind"], "runtime").any(),
        digested.DAMAGE: capture.has_gaps or any(each.loss == "events" for each in capture.remarks),
        digested.BACKWARD: len(capture.autograd_links) or _names_backward(capture),
    }
    return {"content": [name for name, amount in held.items() if amount]}


def _names_backward(capture: SteppedCapture) -> bool:
    """Kernels tell only where no operator does, since a transposed convolution runs a gradient's kernel."""
    has_operators = is_among(capture.host_ops["kind"], "op").any()
    table, pattern = (
        (capture.host_ops, "backward|bwd") if has_operators else (capture.kernels, "backward|bwd|grad")
    )
    return any(
        re.search(pattern, name, re.IGNORECASE) for name in labels_of(table["name"]).categories.tolist()
    )
