"""How much device memory each rank holds, at its peak and over time."""

import pandas as pd

from reportgen import units
from reportgen.arrays import median_of_others
from reportgen.assemble.stages import stages_of
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.run import Finding, Result
from reportgen.model.tables import digested, results

TELLING_EXCESS = 0.1


def analyse(job: Job) -> Result:
    memory = job[digested.MEMORY]
    return Result(tables={results.MEMORY: memory}, findings=_imbalance(memory, job))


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
    finding = Finding(
        kind=kinds.MEMORY_IMBALANCE.name,
        severity="note",
        ranks=(rank,),
        title=f"Rank {rank} needs more memory than its peers.",
        detail=f"It peaks at {units.size(peaks[rank])}, against {units.size(usual[rank])}.",
        remedy="Look for longer inputs on it, or for state that only it keeps. It limits the batch size of all.",
        link=f"#memory?rank={rank}",
    )
    return (finding,)
