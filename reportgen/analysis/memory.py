"""How much device memory each rank holds, at its peak and over time."""

from dataclasses import dataclass

import pandas as pd

from reportgen import units
from reportgen.analysis.memory_budget import NEARLY_FULL_SHARE, memory_budget
from reportgen.analysis.rules import Context, Detected, Detection, rule, run_rules
from reportgen.arrays import largest, median_of_others
from reportgen.messages import Message, say
from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.stages import stages_of
from reportgen.model.tables import digested, results


@dataclass
class Memory(Context):
    peaks: pd.DataFrame  # by rank: allocated_bytes, reserved_bytes and capacity


def analyse(job: Job) -> Result:
    if job[digested.MEMORY].empty:
        return Result()
    memory = _curves(job[digested.MEMORY])
    tables = {
        results.MEMORY: memory,
        results.MEMORY_BUDGET: memory_budget(job),
        results.PEAK_MEMORY: job[digested.PEAK_MEMORY].drop(columns="step"),
        results.OUTSIDE_MEMORY: job[digested.OUTSIDE_MEMORY],
    }
    peaks = memory.groupby("rank")[["allocated_bytes", "reserved_bytes"]].max()
    peaks["capacity"] = pd.Series(
        {rank: each.memory_bytes for rank, each in job.origins.items()}, dtype=float
    )
    return run_rules([imbalance, headroom, fragmentation, growth], Memory(job, peaks, tables=tables))


def _curves(slices: pd.DataFrame) -> pd.DataFrame:
    """Each window has its own time axis, so the one that holds a rank's peak stands for all."""
    peaks = slices["allocated_bytes"].fillna(0).groupby(slices["rank"]).idxmax()
    slices = slices.merge(slices.loc[peaks, ["rank", "curve"]])
    return slices.groupby(["rank", "time_us"], as_index=False).max()[list(results.MEMORY.columns)]


def _on_rank(rank: int, title: Message, detail: Message, remedy: Message) -> Detection:
    return Detection(
        ranks=[rank], title=title, detail=detail, remedy=remedy, link=f"#memory?rank={rank}&show=curve"
    )


EXCESS_OVER_PEERS = 0.1
"""Peers run the same layers, so their peaks differ by less unless their inputs or their state do."""


@rule("memory-imbalance")
def imbalance(memory: Memory) -> Detected:
    """The rank that allocates most beyond the other ranks of its pipeline stage."""
    peaks = memory.peaks["allocated_bytes"].dropna()
    if len(peaks) < 2:
        return
    usual = pd.Series(median_of_others(peaks, stages_of(memory.job)[peaks.index]), peaks.index)
    if len(excess := (peaks - usual)[peaks > (1 + EXCESS_OVER_PEERS) * usual]):
        rank = largest(excess)
        yield _on_rank(
            rank,
            say("Rank {rank} needs more memory than its peers.", rank=rank),
            say(
                "It peaks at {peak}, against {usual} on its peers.",
                peak=units.size(peaks[rank]),
                usual=units.size(usual[rank]),
            ),
            say(
                "Look for longer inputs on it, or for state that only it keeps. It limits every rank's batch size."
            ),
        )


@rule("memory-headroom")
def headroom(memory: Memory) -> Detected:
    peaks = memory.peaks
    shares = (peaks["reserved_bytes"].fillna(peaks["allocated_bytes"]) / peaks["capacity"]).dropna()
    if shares.max() > NEARLY_FULL_SHARE:
        rank = largest(shares)
        yield _on_rank(
            rank,
            say("Rank {rank}'s memory is nearly full.", rank=rank),
            say(
                "The allocator holds {share} of {capacity}.",
                share=units.percent(shares[rank]),
                capacity=units.size(peaks["capacity"][rank]),
            ),
            say(
                "A longer input would run out of memory, or make the allocator empty its cache. "
                "Recompute activations, or shard more."
            ),
        )


UNUSED_SHARE, UNUSED_BYTES = 0.3, 1 << 30
"""Of the reserved memory. A caching allocator always keeps some that it does not use."""


@rule("memory-fragmentation")
def fragmentation(memory: Memory) -> Detected:
    """Unused reserve is harmless on a device that has room to spare."""
    reserved = memory.peaks["reserved_bytes"]
    unused = reserved - memory.peaks["allocated_bytes"]
    is_roomy = reserved < memory.peaks["capacity"] / 2
    if len(unused := unused[(unused > UNUSED_SHARE * reserved) & (unused > UNUSED_BYTES) & ~is_roomy]):
        rank = largest(unused)
        variable = "PYTORCH_NPU_ALLOC_CONF" if memory.job.platform == "ascend" else "PYTORCH_CUDA_ALLOC_CONF"
        yield _on_rank(
            rank,
            say("Rank {rank} reserves far more memory than it allocates.", rank=rank),
            say(
                "{unused} of the {reserved} reserved is unused even at the peak. It is fragmented, or left from a "
                "higher peak before the capture.",
                unused=units.size(unused[rank]),
                reserved=units.size(reserved[rank]),
            ),
            say("Set {variable}=expandable_segments:True.", variable=variable),
        )


STEADY_GROWTH_BYTES = 1 << 20
"""In every step. Less may be a few logged scalars, which never fill a device."""


@rule("memory-growth")
def growth(memory: Memory) -> Detected:
    floors = memory.job[digested.MEMORY_FLOORS].sort_values("step")
    rises = floors.groupby("rank")["bytes"].diff().groupby(floors["rank"]).agg(["min", "median", "count"])
    if len(steady := rises["median"][(rises["min"] > STEADY_GROWTH_BYTES) & (rises["count"] >= 2)]):
        rank = largest(steady)
        yield _on_rank(
            rank,
            say("Rank {rank}'s memory grows with every step.", rank=rank),
            say("The memory that stays allocated rises by {size} per step.", size=units.size(steady[rank])),
            say(
                "Look for tensors that are kept from step to step, such as a loss that is logged without detach()."
            ),
        )
