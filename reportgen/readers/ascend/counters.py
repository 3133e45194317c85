"""What the hardware's counters say of the pipes, the cores and the clock."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.files.columns import with_columns

TIMES = ("aic_mac_time", "aic_mte2_time", "aiv_vec_time", "aiv_mte2_time", "aic_total_time")
"""The counters that a table of kernels has, in nanoseconds, besides `aic_total_cycles` and `blocks`."""
SHORTEST_NS = 10_000
"""The times of a shorter kernel are rounded too coarsely to show the clock."""


def with_pipe_times(kernels: pa.Table) -> pa.Table:
    """The cube's pipes, for a kernel that uses it, and else the vector unit's."""
    on_cube = pc.equal(kernels["core"], "cube")
    return with_columns(
        kernels,
        math_ns=pc.if_else(on_cube, kernels["aic_mac_time"], kernels["aiv_vec_time"]),
        load_ns=pc.if_else(on_cube, kernels["aic_mte2_time"], kernels["aiv_mte2_time"]),
        on_cpu=pc.match_substring_regex(kernels["task_type"].cast(pa.string()), "AI_?CPU").fill_null(False),
    )


def cores_and_clock(kernels: pa.Table | None) -> dict[str, Any]:
    """As fields of an Origin. A kernel with more blocks than cores seems to run at a lower clock."""
    if not kernels or "aic_total_cycles" not in kernels.column_names:
        return {}
    cycles, times, blocks = (
        np.asarray(kernels[name], float) for name in ("aic_total_cycles", "aic_total_time", "blocks")
    )
    if not (rows := np.flatnonzero((times > SHORTEST_NS) & (blocks > 0) & (cycles > 0))).size:
        return {}
    clocks_mhz = cycles[rows] / times[rows] / blocks[rows] * 1e3
    top_mhz = float(np.quantile(clocks_mhz, 0.95))
    cores = blocks[rows][clocks_mhz > 0.8 * top_mhz].max()
    mean_mhz = np.average(clocks_mhz, weights=times[rows] * (blocks[rows] <= cores))
    return {"cores": int(cores), "clock_mhz": round(float(mean_mhz)), "top_clock_mhz": round(top_mhz)}
