"""What each rank's peak is made of, and how much more would fit."""

import pandas as pd

from reportgen.model.job import Job
from reportgen.model.tables import digested, results

NEARLY_FULL_SHARE = 0.93
"""Of the device's memory. The runtime and the communication library need most of the rest."""
LEAST_SHARE = 0.01
"""Of the peak. If less grows, no step was seen to allocate. If less stays, the weights were not counted."""


def memory_budget(job: Job) -> pd.DataFrame:
    """All that comes and goes is taken to grow with the batch. That is cautious, as gradients do not."""
    by_rank = job[digested.MEMORY].groupby("rank")
    peaks = (
        by_rank[["allocated_bytes", "reserved_bytes", "process_bytes"]].max().dropna(subset="allocated_bytes")
    )
    floors = job[digested.MEMORY_FLOORS].groupby("rank")["bytes"].max()
    staying = floors.combine_first(by_rank["allocated_bytes"].min()).reindex(peaks.index)
    growing = peaks["allocated_bytes"] - staying
    capacity = peaks.index.to_series().map({rank: each.memory_bytes for rank, each in job.origins.items()})
    capacity = capacity.astype(float)
    outside = (peaks["process_bytes"] - peaks["reserved_bytes"]).fillna(0)
    usable = (capacity - outside).clip(upper=NEARLY_FULL_SHARE * capacity)
    spare = (usable - peaks["allocated_bytes"]).clip(lower=0)
    # A serving engine fills the device with its KV cache beforehand, whatever the batch.
    is_telling = (growing / peaks["allocated_bytes"]).between(LEAST_SHARE, 1 - LEAST_SHARE) & (not job.phases)
    return results.MEMORY_BUDGET.table(
        {
            "rank": peaks.index,
            "staying_bytes": staying.to_numpy(),
            "growing_bytes": growing.to_numpy(),
            "spare_bytes": spare.to_numpy(),
            "batch_factor": (1 + spare / growing.where(is_telling)).to_numpy(),
        }
    )
