"""RDMA transfers that last as long as the network's timeout: a packet was lost and sent again."""

from reportgen import units
from reportgen.analysis.advisors.flagging import TRANSPORTS, flag, rows_in
from reportgen.analysis.communication.bandwidth import with_ops
from reportgen.analysis.rules import Context, Detected, Scope, rule
from reportgen.messages import NOTHING, listed, say, say_plural
from reportgen.model.tables import assembled, digested

KIND = "retransmission"
TRANSIT_TIMES = rows_in(digested.TRANSFERS, say("no transit times (profiler level 1 or above)"))


@rule(KIND, say("retransmission"), needs=(TRANSPORTS, TRANSIT_TIMES), gain_type="bound", keeps_small=True)
def retransmission(context: Context) -> Detected:
    job = context.job
    moved, ops = job[digested.TRANSFERS], job[assembled.OPS]
    rdma = moved[moved["transport"] == "RDMA"]
    if rdma.empty:
        unchecked = TRANSIT_TIMES.scope(context) if TRANSIT_TIMES.scope else NOTHING
        yield Scope(listed(filter(None, (say("no RDMA traffic"), unchecked))))
        return
    limit_ns = job.settings.thresholds.retransmission_ms * 1e6
    # A rank that finished sooner came late, and the others' time was spent waiting for it.
    brief = ops["collective"][ops["end_ns"] - ops["start_ns"] < limit_ns].dropna()
    stalled = with_ops(job, rdma[rdma["transit_ns"] > limit_ns], "name", "collective", "start_ns", "end_ns")
    duration_ns = stalled["end_ns"] - stalled["start_ns"]
    # Parallel links add their transit times, which can therefore exceed the operator's own.
    stalled["at_stake_ns"] = stalled["transit_ns"].clip(upper=duration_ns)
    stalled = stalled[(duration_ns >= limit_ns) & ~stalled["collective"].isin(brief)]
    if stalled.empty:
        return
    count = stalled["collective"].nunique() + int(stalled["collective"].isna().sum())
    yield flag(
        context,
        KIND,
        stalled,
        title=say("RDMA transfers stall as if packets were retransmitted."),
        detail=say_plural(
            "In {count:,} collective, RDMA transit took over {time} and no profiled rank finished sooner.",
            "In {count:,} collectives, RDMA transit took over {time} and no profiled rank finished sooner.",
            count,
            time=units.duration(limit_ns / 1e3),
        ),
        remedy=say(
            "Look for dropped packets on these ranks' network cards and switches, and check that HCCL_RDMA_TC "
            "and HCCL_RDMA_SL match the switches' lossless queue."
        ),
    )
