"""The time each rank spends in each group: as matching divides it, and as the profiler recorded it."""

import pandas as pd

from reportgen.layout import rank_text
from reportgen.model.job import Job
from reportgen.model.tables import assembled, results

RECORDED = ("transit", "wait", "sync", "idle")


def groups(job: Job) -> pd.DataFrame:
    return results.GROUPS.from_rows(
        [
            {
                "group": g.id,
                "role": g.role,
                "ranks": rank_text(g.ranks),
                "size": g.size,
                "complete": g.complete,
            }
            for g in job.groups.values()
        ]
    )


def group_times(job: Job) -> pd.DataFrame:
    """Sums by rank, step and group. `delay_us` charges a collective's longest wait to its last member."""
    ops = job[assembled.OPS]
    waited_us = ops["waited_ns"].astype(float) / 1e3
    delay_us = waited_us.groupby(ops["collective"]).transform("max").where(ops["complete"])
    is_late = ops["is_last"] & (delay_us > 0)
    parts = ops[["rank", "step", "group"]].assign(
        count=1,
        elapsed_us=(ops["end_ns"] - ops["start_ns"]) / 1e3,
        transfer_us=ops["transfer_ns"].astype(float) / 1e3,
        waited_us=waited_us,
        last_count=is_late.astype(float).where(delay_us.notna()),
        delay_us=delay_us * is_late,
        **{f"recorded_{name}_us": ops[f"{name}_ns"].astype(float) / 1e3 for name in RECORDED},
    )
    sums = parts.groupby(["rank", "step", "group"], as_index=False, dropna=False).sum(min_count=1)
    sums.insert(3, "role", sums["group"].map(job.roles).astype("str"))
    return sums.astype({"step": "int64", "last_count": "Int64"})
