"""How much device memory each rank holds, at its peak and over time."""

from collections.abc import Iterator

import pandas as pd

from reportgen import units
from reportgen.arrays import largest, median_of_others
from reportgen.messages import Message, say
from reportgen.model import kinds
from reportgen.model.capture import Platform
from reportgen.model.job import Job
from reportgen.model.kinds import Kind
from reportgen.model.run import Finding, Result
from reportgen.model.stages import stages_of
from reportgen.model.tables import digested, results

TELLING_EXCESS = 0.1
NEARLY_FULL = 0.93
UNUSED_SHARE = 0.3
STEADY_GROWTH_BYTES = 1 << 20


def analyse(job: Job) -> Result:
    if job[digested.MEMORY].empty:
        return Result()
    memory = _curves(job[digested.MEMORY])
    tables = {
        results.MEMORY: memory,
        results.PEAK_MEMORY: job[digested.PEAK_MEMORY].drop(columns="step"),
        results.OUTSIDE_MEMORY: job[digested.OUTSIDE_MEMORY],
    }
    peaks = memory.groupby("rank")[["allocated_bytes", "reserved_bytes"]].max()
    peaks["capacity"] = pd.Series(
        {rank: each.memory_bytes for rank, each in job.origins.items()}, dtype=float
    )
    findings = (
        *_imbalance(memory, job),
        *_headroom(peaks),
        *_fragmentation(peaks, job.platform),
        *_growth(job),
    )
    return Result(tables=tables, findings=findings)


def _curves(slices: pd.DataFrame) -> pd.DataFrame:
    """Each window has its own time axis, so the one that holds a rank's peak stands for all."""
    peaks = slices["allocated_bytes"].fillna(0).groupby(slices["rank"]).idxmax()
    slices = slices.merge(slices.loc[peaks, ["rank", "curve"]])
    return slices.groupby(["rank", "time_us"], as_index=False).max()[list(results.MEMORY.columns)]


def _note(kind: Kind, rank: int, title: Message, detail: Message, remedy: Message) -> Finding:
    link = f"#memory?rank={rank}&show=curve"
    return Finding(
        kind=kind.name, severity="note", ranks=(rank,), title=title, detail=detail, remedy=remedy, link=link
    )


def _headroom(peaks: pd.DataFrame) -> Iterator[Finding]:
    shares = (peaks["reserved_bytes"].fillna(peaks["allocated_bytes"]) / peaks["capacity"]).dropna()
    if shares.max() > NEARLY_FULL:
        rank = largest(shares)
        yield _note(
            kinds.MEMORY_HEADROOM,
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


def _fragmentation(peaks: pd.DataFrame, platform: Platform) -> Iterator[Finding]:
    """Unused reserve is harmless on a device that has room to spare."""
    unused = peaks["reserved_bytes"] - peaks["allocated_bytes"]
    variable = "PYTORCH_NPU_ALLOC_CONF" if platform == "ascend" else "PYTORCH_CUDA_ALLOC_CONF"
    is_roomy = peaks["reserved_bytes"] < peaks["capacity"] / 2
    if len(
        unused := unused[(unused > UNUSED_SHARE * peaks["reserved_bytes"]) & (unused > 2**30) & ~is_roomy]
    ):
        rank = largest(unused)
        yield _note(
            kinds.MEMORY_FRAGMENTATION,
            rank,
            say("Rank {rank} reserves far more memory than it allocates.", rank=rank),
            say(
                "{unused} of the {reserved} reserved is unused even at the peak. It is fragmented, or left from a "
                "higher peak before the capture.",
                unused=units.size(unused[rank]),
                reserved=units.size(peaks["reserved_bytes"][rank]),
            ),
            say("Set {variable}=expandable_segments:True.", variable=variable),
        )


def _growth(job: Job) -> Iterator[Finding]:
    floors = job[digested.MEMORY_FLOORS].sort_values("step")
    growth = floors.groupby("rank")["bytes"].diff().groupby(floors["rank"]).agg(["min", "median", "count"])
    if len(steady := growth["median"][(growth["min"] > STEADY_GROWTH_BYTES) & (growth["count"] >= 2)]):
        rank = largest(steady)
        yield _note(
            kinds.MEMORY_GROWTH,
            rank,
            say("Rank {rank}'s memory grows with every step.", rank=rank),
            say("The memory that stays allocated rises by {size} per step.", size=units.size(steady[rank])),
            say(
                "Look for tensors that are kept from step to step, such as a loss that is logged without detach()."
            ),
        )


def _imbalance(memory: pd.DataFrame, job: Job) -> tuple[Finding, ...]:
    """The rank that allocates most beyond its pipeline stage's other ranks, if that is a telling share."""
    peaks = memory.groupby("rank")["allocated_bytes"].max().dropna()
    if len(peaks) < 2:
        return ()
    usual = pd.Series(median_of_others(peaks, stages_of(job)[peaks.index]), peaks.index)
    excess = (peaks - usual)[peaks > (1 + TELLING_EXCESS) * usual]
    if excess.empty:
        return ()
    rank = int(excess.nlargest(1).index[0])
    detail = say(
        "It peaks at {peak}, against {usual} on its peers.",
        peak=units.size(peaks[rank]),
        usual=units.size(usual[rank]),
    )
    remedy = say(
        "Look for longer inputs on it, or for state that only it keeps. It limits every rank's batch size."
    )
    return (
        _note(
            kinds.MEMORY_IMBALANCE,
            rank,
            say("Rank {rank} needs more memory than its peers.", rank=rank),
            detail,
            remedy,
        ),
    )
