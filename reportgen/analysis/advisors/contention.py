"""SDMA transfers that slow down while a matrix multiplication uses the same memory."""

import pandas as pd

from reportgen.analysis.advisors.flagging import TRANSPORTS, flag, rows_in
from reportgen.analysis.communication.bandwidth import with_ops
from reportgen.analysis.rules import Context, Detected, Need, rule
from reportgen.messages import say, say_plural, sentences
from reportgen.model.tables import digested

KIND = "bandwidth-contention"
NEEDS = (
    TRANSPORTS,
    Need[Context](
        lambda context: len(context.job[digested.TRANSFERS]),
        say("no transfer sizes (profiler level 1 or above)"),
    ),
    Need[Context](
        lambda context: len(context.job[digested.BESIDE_MATMUL]), say("no kernel list (kernel_details.csv)")
    ),
    rows_in(digested.BESIDE_MATMUL, say("no kernel list or no transfer sizes")),
)
SIMILAR_WITHIN = 2
"""Sizes within this factor of one another should reach about the same bandwidth."""


@rule(KIND, say("bandwidth contention"), needs=NEEDS, gain_type="bound", keeps_small=True)
def bandwidth_contention(context: Context) -> Detected:
    job = context.job
    limits, moved, beside = job.settings.thresholds, job[digested.TRANSFERS], job[digested.BESIDE_MATMUL]
    moved = moved[(moved["transport"] == "SDMA") & (moved["bytes"] >= limits.contention_min_bytes)]
    moved = moved.merge(beside, on=["rank", "step", "op"])
    slow = moved[moved["overlapped"] & (moved["bytes"] < moved["transit_ns"] * limits.contention_gb_per_s)]
    if slow.empty:
        return
    is_similar = moved["bytes"].between(
        slow["bytes"].min() / SIMILAR_WITHIN, slow["bytes"].max() * SIMILAR_WITHIN
    )
    alone = moved[is_similar & ~moved["overlapped"] & (moved["transit_ns"] > 0)]
    if alone.empty:
        usual_gb_per_s = limits.contention_gb_per_s
        comparison = say("No transfer of a similar size ran alone, to compare with.")
    else:
        usual_gb_per_s = _gb_per_s(alone)
        comparison = say(
            "Transfers of a similar size that ran alone reached {rate:.3g} GB/s.", rate=usual_gb_per_s
        )
    excess_ns = (slow["transit_ns"] - slow["bytes"] / usual_gb_per_s).clip(lower=0)
    detail = say_plural(
        "{count:,} operator that overlapped a GEMM reached {rate:.3g} GB/s, below the threshold of {limit:g} GB/s.",
        "{count:,} operators that overlapped a GEMM reached {rate:.3g} GB/s, below the threshold of {limit:g} GB/s.",
        len(slow),
        rate=_gb_per_s(slow),
        limit=limits.contention_gb_per_s,
    )
    yield flag(
        context,
        KIND,
        with_ops(job, slow.assign(at_stake_ns=excess_ns), "name"),
        title=say("SDMA transfers are slow when they overlap GEMMs."),
        detail=sentences(detail, comparison),
        remedy=say(
            "Time the step with compute-communication overlap turned off, and keep the faster setting."
        ),
    )


def _gb_per_s(transfers: pd.DataFrame) -> float:
    return float(transfers["bytes"].sum() / transfers["transit_ns"].sum())
