"""RDMA transfers that last as long as the network's timeout: a packet was lost and sent again."""

from reportgen import units
from reportgen.analysis.advisors.advice import Advice, Question
from reportgen.analysis.communication.bandwidth import with_ops
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.tables import assembled, digested

QUESTION = Question(
    kind=kinds.RETRANSMISSION,
    needs="transit times (profiler level 1 or above)",
    remedy="Look for dropped packets on these ranks' network cards and switches, and check that HCCL_RDMA_TC "
    "and HCCL_RDMA_SL match the switches' lossless queue.",
)


def advise(job: Job) -> Advice:
    moved, ops = job[digested.TRANSFERS], job[assembled.OPS]
    if moved.empty:
        return QUESTION.not_checkable(job)
    covered, rdma = moved["rank"].unique(), moved[moved["transport"] == "RDMA"]
    limit_ns = job.settings.thresholds.retransmission_ms * 1e6
    # A member that was through sooner came late, and the others' time was spent waiting for it.
    brief = ops["collective"][ops["end_ns"] - ops["start_ns"] < limit_ns].dropna()
    stalled = with_ops(job, rdma[rdma["transit_ns"] > limit_ns], "name", "collective", "start_ns", "end_ns")
    duration_ns = stalled["end_ns"] - stalled["start_ns"]
    # Parallel links add their transit times, which can therefore exceed the operator's own.
    stalled["at_stake_ns"] = stalled["transit_ns"].clip(upper=duration_ns)
    stalled = stalled[(duration_ns >= limit_ns) & ~stalled["collective"].isin(brief)]
    if stalled.empty:
        return QUESTION.clean(job, covered, "no RDMA traffic" if rdma.empty else "")
    count = stalled["collective"].nunique() + int(stalled["collective"].isna().sum())
    return QUESTION.found(
        job,
        covered,
        stalled,
        title="RDMA transfers stall as if packets were sent again",
        detail=f"In {units.counted(count, 'collective')}, RDMA transit took over "
        f"{units.duration(limit_ns / 1e3)} and no captured member was through sooner.",
    )
