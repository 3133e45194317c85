"""A rank's memory over time, in a bounded number of points."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.arrays import rows_by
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
