"""A rank's memory over time, in a bounded number of points."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.arrays import Floats, rows_by
from reportgen.digest.steps import steps_at
from reportgen.intervals import Times
from reportgen.model.capture import Capture
from reportgen.model.tables import digested

POINTS = 200


def curve(capture: Capture) -> pd.DataFrame:
    """The curve in POINTS equal slices of time, each holding the highest value within it."""
    memory = capture.memory
    if memory.empty:
        return digested.MEMORY.empty()
    times = memory["time_ns"].to_numpy()
    times = times - times.min()
    width = max(int(times.max()), 1) / (POINTS - 1)
    allocated, reserved = memory["allocated_bytes"].to_numpy(), memory["reserved_bytes"].to_numpy()

    def peaks(values: NDArray[np.float64], rows: NDArray[np.intp]) -> NDArray[np.float64]:
        rows = rows[np.argsort(times[rows], kind="stable")]
        carried_in = np.searchsorted(times[rows], np.arange(POINTS) * width, side="right")
        highest = np.append(np.nan, values[rows])[carried_in]
        np.fmax.at(highest, np.rint(times[rows] / width - 0.499).astype(np.intp), values[rows])
        return highest

    # Components overlap, so the largest covers the others. One that only reserves is the whole process.
    components = rows_by(pd.Categorical(memory["component"]).codes.astype(np.int64)).values()
    allocators = [rows for rows in components if not np.isnan(allocated[rows]).all()]
    processes = [rows for rows in components if np.isnan(allocated[rows]).all()]
    columns = {"time_us": np.arange(POINTS) * width / 1e3}
    if allocators:
        rows = max(allocators, key=lambda rows: np.nanmax(allocated[rows]))
        columns |= {"allocated_bytes": peaks(allocated, rows), "reserved_bytes": peaks(reserved, rows)}
    if processes:
        columns["process_bytes"] = np.fmax.reduce([peaks(reserved, rows) for rows in processes])
    return digested.MEMORY.table(columns)


def outside(capture: Capture) -> pd.DataFrame:
    return capture.outside_memory


def _of_the_allocator(memory: pd.DataFrame) -> tuple[Times, Floats]:
    """The times and totals of the component that allocates most."""
    allocated, components = memory["allocated_bytes"].to_numpy(), pd.Categorical(memory["component"]).codes
    if np.isnan(allocated).all():
        return np.empty(0, np.int64), np.empty(0)
    rows = np.flatnonzero((components == components[np.nanargmax(allocated)]) & ~np.isnan(allocated))
    return memory["time_ns"].to_numpy()[rows], allocated[rows]


def floors(capture: Capture) -> pd.DataFrame:
    """What stays allocated throughout a step grows only if something leaks."""
    if capture.memory.empty or len(capture.step_marks) < 2:
        return digested.MEMORY_FLOORS.empty()
    times, allocated = _of_the_allocator(capture.memory)
    least = pd.Series(allocated).groupby(steps_at(times, capture.step_marks)).min()
    return digested.MEMORY_FLOORS.table({"step": least.index, "bytes": least})


Namer = Callable[[NDArray[np.int64], Times], tuple[NDArray[np.object_], NDArray[np.object_]]]
"""Gives the outermost operator and the phase at instants on threads."""


def at_the_peak(capture: Capture, namer: Namer | None) -> pd.DataFrame:
    """The blocks that are alive at the peak, and the rest of the peak as one row with no operator."""
    times, allocated = _of_the_allocator(capture.memory) if len(capture.blocks) else ((), ())
    if not len(times):
        return digested.PEAK_MEMORY.empty()
    peak = int(np.argmax(allocated))
    blocks = capture.blocks
    alive = blocks[(blocks["start_ns"] <= times[peak]) & ~(blocks["end_ns"] <= times[peak]).fillna(False)]
    alive = alive.assign(operator=alive["operator"].astype(object), phase=None)
    if namer and alive["thread"].count():
        alive["operator"], alive["phase"] = namer(
            alive["thread"].to_numpy(np.int64), alive["start_ns"].to_numpy()
        )
    parts = (
        alive.fillna({"operator": "outside any operator"})
        .groupby(["operator", "phase"], dropna=False)["bytes"]
        .sum()
    )
    largest_first = parts.sort_values(ascending=False).reset_index()
    rows = largest_first.groupby("operator", as_index=False, sort=False).agg(
        {"phase": "first", "bytes": "sum"}
    )
    before = {"bytes": int(allocated[peak]) - int(rows["bytes"].sum())}
    return digested.PEAK_MEMORY.from_rows(
        [*rows.to_dict("records"), *([before] if before["bytes"] > 0 else [])]
    )
