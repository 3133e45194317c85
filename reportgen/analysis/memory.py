"""How much device memory each rank holds, at its peak and over time."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen import units
from reportgen.analysis.peers import stages_of
from reportgen.analysis.steps import rows_by
from reportgen.arrays import median_of_others
from reportgen.model.capture import Capture
from reportgen.model.cluster import Cluster
from reportgen.model.run import Finding, Result
from reportgen.model.schema import Schema

CURVE = Schema(
    time_us="float64", allocated_bytes="float64", reserved_bytes="float64", process_bytes="float64"
)
POINTS = 200
TELLING_EXCESS = 0.1


def reduce(capture: Capture) -> Result:
    """The curve in POINTS equal slices of time, each holding the highest value within it."""
    memory = capture.memory
    if memory.empty:
        return Result(tables={"memory": CURVE.empty()})
    times = memory["time_ns"].to_numpy()
    times = times - times.min()
    width = max(int(times.max()), 1) / (POINTS - 1)
    allocated, reserved = memory["allocated_bytes"].to_numpy(), memory["reserved_bytes"].to_numpy()

    def curve(values: NDArray[np.float64], rows: NDArray[np.intp]) -> NDArray[np.float64]:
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
        columns |= {"allocated_bytes": curve(allocated, rows), "reserved_bytes": curve(reserved, rows)}
    if processes:
        columns["process_bytes"] = np.fmax.reduce([curve(reserved, rows) for rows in processes])
    return Result(tables={"memory": CURVE.table(columns)})


def analyse(cluster: Cluster) -> Result:
    memory = cluster.tables["memory"]
    return Result(tables={"memory": memory}, findings=_imbalance(memory, cluster))


def _imbalance(memory: pd.DataFrame, cluster: Cluster) -> tuple[Finding, ...]:
    """The rank that allocates most beyond its pipeline stage's other ranks, if that is a telling share."""
    peaks = memory.groupby("rank")["allocated_bytes"].max().dropna()
    if len(peaks) < 2:
        return ()
    usual = pd.Series(median_of_others(peaks, stages_of(cluster)[peaks.index]), peaks.index)
    excess = (peaks - usual)[peaks > (1 + TELLING_EXCESS) * usual]
    if excess.empty:
        return ()
    rank = int(excess.nlargest(1).index[0])
    finding = Finding(
        kind="memory-imbalance",
        severity="note",
        ranks=(rank,),
        title=f"Rank {rank} needs more memory than its peers.",
        detail=f"It peaks at {units.size(peaks[rank])}, against {units.size(usual[rank])}.",
        remedy="Look for longer inputs on it, or for state that only it keeps. It limits the batch size of all.",
        link=f"#memory?rank={rank}",
    )
    return (finding,)
