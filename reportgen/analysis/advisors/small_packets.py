"""Operators that move too little to fill a link."""

from reportgen import units
from reportgen.analysis.advisors.flagging import TRANSPORTS, flag, rows_in
from reportgen.analysis.communication.bandwidth import with_ops
from reportgen.analysis.rules import Context, Detected, rule
from reportgen.messages import say, sentences
from reportgen.model.tables import digested

KIND = "small-packets"
NEEDS = (TRANSPORTS, rows_in(digested.TRANSFERS, say("no transfer sizes (profiler level 1 or above)")))


@rule(KIND, say("small packets"), needs=NEEDS, gain_type="bound", keeps_small=True)
def small_packets(context: Context) -> Detected:
    job = context.job
    limits, moved = job.settings.thresholds, job[digested.TRANSFERS]
    floors = {"SDMA": limits.small_sdma_bytes, "RDMA": limits.small_rdma_bytes}
    moved = moved[moved["transport"].isin(floors) & (moved["bytes"] > 0)]
    is_small = moved["bytes"] < moved["transport"].map(floors).astype(float)
    shares = is_small.groupby(moved["transport"]).mean()
    crowded = shares[shares > limits.small_share].index.tolist()
    if not crowded:
        return
    small = with_ops(job, moved[is_small & moved["transport"].isin(crowded)], "name")
    details = []
    for transport in crowded:
        few, every = (ops["transit_ns"][ops["transport"] == transport] for ops in (small, moved))
        details.append(
            say(
                "{small:,} of {total:,} {transport} operators ({share}) move less than {size:g} MB. They take "
                "{time} of the {total_time} of transit on all ranks.",
                small=len(few),
                total=len(every),
                transport=transport,
                share=units.percent(shares[transport]),
                size=floors[transport] / 1e6,
                time=units.duration(few.sum() / 1e3),
                total_time=units.duration(every.sum() / 1e3),
            )
        )
    yield flag(
        context,
        KIND,
        small.assign(at_stake_ns=small["transit_ns"]),
        title=say("Many RDMA and SDMA transfers are small.")
        if crowded[1:]
        else say("Many {transport} transfers are small.", transport=crowded[0]),
        detail=sentences(*details),
        remedy=say(
            "Send fewer, larger messages: raise the batch or micro-batch size. If they are gradients or "
            "parameters, enlarge their buckets, accumulate gradients, or lower the ZeRO stage."
        ),
    )
