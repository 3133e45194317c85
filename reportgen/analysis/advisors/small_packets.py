"""Operators that move too little to fill a link."""

from reportgen import units
from reportgen.analysis.advisors.advice import Advice, Question
from reportgen.analysis.communication.bandwidth import with_ops
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.tables import digested

QUESTION = Question(
    kind=kinds.SMALL_PACKETS,
    needs="transfer sizes (profiler level 1 or above)",
    remedy="Send fewer, larger messages: raise the size of a batch or micro-batch. If they are gradients or "
    "parameters, enlarge their buckets, accumulate gradients, or lower the ZeRO stage.",
)


def advise(job: Job) -> Advice:
    limits, moved = job.settings.thresholds, job[digested.TRANSFERS]
    if moved.empty:
        return QUESTION.not_checkable(job)
    covered = moved["rank"].unique()
    floors = {"SDMA": limits.small_sdma_bytes, "RDMA": limits.small_rdma_bytes}
    moved = moved[moved["transport"].isin(floors) & (moved["bytes"] > 0)]
    is_small = moved["bytes"] < moved["transport"].map(floors).astype(float)
    shares = is_small.groupby(moved["transport"]).mean()
    crowded = shares[shares > limits.small_share].index.tolist()
    if not crowded:
        return QUESTION.clean(job, covered)
    small = with_ops(job, moved[is_small & moved["transport"].isin(crowded)], "name")
    sentences = []
    for transport in crowded:
        few, every = (ops["transit_ns"][ops["transport"] == transport] for ops in (small, moved))
        sentences.append(
            f"{len(few):,} of {len(every):,} {transport} operators ({units.percent(shares[transport])}) move "
            f"less than {floors[transport] / 1e6:g} MB, in {units.duration(few.sum() / 1e3)} of the "
            f"{units.duration(every.sum() / 1e3)} of transit on all ranks."
        )
    return QUESTION.found(
        job,
        covered,
        small.assign(at_stake_ns=small["transit_ns"]),
        title=f"Many {' and '.join(crowded)} transfers are small",
        detail=" ".join(sentences),
    )
