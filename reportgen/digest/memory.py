"""A rank's memory over time, in a bounded number of points."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from reportgen.arrays import Floats, labels_of, rows_by
from reportgen.digest.steps import first_work, steps_at
from reportgen.grouping import Groups
from reportgen.intervals import Times
from reportgen.model.capture import UNMARKED_STEP, Capture
from reportgen.model.schema import Columns, columns_of
from reportgen.model.tables import digested

POINTS = 200


def curve(capture: Capture) -> Columns:
    """The curve in POINTS equal slices of time, each holding the highest value within it.

    A slice has a row for each step that it touches, so that a step can be left out with its peak.
    """
    memory = capture.memory
    if memory.empty:
        return {}
    first_ns = int(memory["time_ns"].min())
    times = memory["time_ns"].to_numpy() - first_ns
    slices = np.linspace(0, max(int(times.max()), 1), POINTS)
    steps = _step_starts(capture)
    cuts = steps["start_ns"].to_numpy(np.int64) - first_ns
    edges = np.sort(np.append(slices, cuts[(cuts > 0) & (cuts < times.max())]))
    allocated, reserved = memory["allocated_bytes"].to_numpy(), memory["reserved_bytes"].to_numpy()

    def peaks(values: NDArray[np.float64], rows: NDArray[np.intp]) -> NDArray[np.float64]:
        rows = rows[np.argsort(times[rows], kind="stable")]
        carried_in = np.searchsorted(times[rows], edges, side="right")
        highest = np.append(np.nan, values[rows])[carried_in]
        np.fmax.at(highest, np.searchsorted(edges, times[rows], side="right") - 1, values[rows])
        return highest

    # Components overlap, so the largest covers the others. One that only reserves is the whole process.
    components = rows_by(labels_of(memory["component"]).codes.astype(np.int64)).values()
    allocators = [rows for rows in components if not np.isnan(allocated[rows]).all()]
    processes = [rows for rows in components if np.isnan(allocated[rows]).all()]
    columns: dict[str, ArrayLike] = {
        "step": steps_at(first_ns + edges.astype(np.int64), steps),
        "curve": first_ns,
        "time_us": slices[np.searchsorted(slices, edges, side="right") - 1] / 1e3,
    }
    if allocators:
        rows = max(allocators, key=lambda rows: np.nanmax(allocated[rows]))
        columns |= {"allocated_bytes": peaks(allocated, rows), "reserved_bytes": peaks(reserved, rows)}
    if processes:
        columns["process_bytes"] = np.fmax.reduce([peaks(reserved, rows) for rows in processes])
    return columns


def _step_starts(capture: Capture) -> pd.DataFrame:
    """The host allocates, so its marks come before the device's first work."""
    starts = capture.step_marks if len(capture.step_marks) else first_work(capture)
    return starts if len(starts) else pd.DataFrame({"step": [UNMARKED_STEP], "start_ns": [0]})


def outside(capture: Capture) -> Columns:
    return capture.outside_memory


def _of_the_allocator(memory: pd.DataFrame) -> tuple[Times, Floats]:
    """The times and totals of the component that allocates most."""
    allocated, components = memory["allocated_bytes"].to_numpy(), labels_of(memory["component"]).codes
    if np.isnan(allocated).all():
        return np.empty(0, np.int64), np.empty(0)
    rows = np.flatnonzero((components == components[np.nanargmax(allocated)]) & ~np.isnan(allocated))
    return memory["time_ns"].to_numpy()[rows], allocated[rows]


def floors(capture: Capture) -> Columns:
    """What stays allocated throughout a step grows only if something leaks."""
    if capture.memory.empty or capture.step_marks.empty:
        return {}
    times, allocated = _of_the_allocator(capture.memory)
    steps = steps_at(times, capture.step_marks)
    groups = Groups(steps)
    return {"step": steps[groups.firsts], "bytes": groups.reduced(np.minimum, allocated)}


Namer = Callable[[NDArray[np.int64], Times], tuple[NDArray[np.object_], NDArray[np.object_]]]
"""Gives the outermost operator and the phase at instants on threads."""


def at_the_peak(capture: Capture, namer: Namer | None) -> Columns:
    """The blocks that are alive at the peak, and the rest of the peak as one row with no operator."""
    times, allocated = _of_the_allocator(capture.memory) if len(capture.blocks) else ((), ())
    if not len(times):
        return {}
    peak = int(np.argmax(allocated))
    blocks = capture.blocks
    alive = blocks[(blocks["start_ns"] <= times[peak]) & ~(blocks["end_ns"] <= times[peak]).fillna(False)]
    alive = alive.assign(operator=alive["operator"].astype(object), phase=None)
    if namer and alive["thread"].count():
        alive["operator"], alive["phase"] = namer(
            alive["thread"].to_numpy(np.int64), alive["start_ns"].to_numpy()
        )
    parts = (
        alive.fillna({"operator": digested.NO_OPERATOR})
        .groupby(["operator", "phase"], dropna=False)["bytes"]
        .sum()
    )
    largest_first = parts.sort_values(ascending=False).reset_index()
    rows = largest_first.groupby("operator", as_index=False, sort=False).agg(
        {"phase": "first", "bytes": "sum"}
    )
    before = {"bytes": int(allocated[peak]) - int(rows["bytes"].sum())}
    step = steps_at(np.array([times[peak]]), _step_starts(capture))[0]
    held = [*rows.to_dict("records"), *([before] if before["bytes"] > 0 else [])]
    return columns_of([{"step": step, **row} for row in held])
