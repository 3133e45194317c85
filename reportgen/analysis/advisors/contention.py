"""SDMA transfers that slow down while a matrix multiplication uses the same memory."""

import pandas as pd

from reportgen import units
from reportgen.analysis.advisors.advice import Advice, Question
from reportgen.analysis.communication.bandwidth import with_ops
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.tables import digested

QUESTION = Question(
    kind=kinds.BANDWIDTH_CONTENTION,
    needs="kernel list or no transfer sizes",
    remedy="Time the step with the overlap of computing and communication turned off, and keep the faster.",
)
SIMILAR_WITHIN = 2
"""Sizes within this factor of one another should reach about the same bandwidth."""


def advise(job: Job) -> Advice:
    limits, moved, beside = (
        job.settings.thresholds,
        job[digested.TRANSFERS],
        job[digested.BESIDE_MATMUL],
    )
    if moved.empty:
        return QUESTION.not_checkable(job, "transfer sizes (profiler level 1 or above)")
    if beside.empty:
        return QUESTION.not_checkable(job, "kernel list (kernel_details.csv)")
    covered = beside["rank"].unique()
    moved = moved[(moved["transport"] == "SDMA") & (moved["bytes"] >= limits.contention_min_bytes)]
    moved = moved.merge(beside, on=["rank", "step", "op"])
    slow = moved[moved["overlapped"] & (moved["bytes"] < moved["transit_ns"] * limits.contention_gb_per_s)]
    if slow.empty:
        return QUESTION.clean(job, covered)
    is_similar = moved["bytes"].between(
        slow["bytes"].min() / SIMILAR_WITHIN, slow["bytes"].max() * SIMILAR_WITHIN
    )
    alone = moved[is_similar & ~moved["overlapped"] & (moved["transit_ns"] > 0)]
    if alone.empty:
        usual_gb_per_s, comparison = (
            limits.contention_gb_per_s,
            "No transfer of a similar size ran alone, to compare with.",
        )
    else:
        usual_gb_per_s = _gb_per_s(alone)
        comparison = f"Transfers of a similar size that ran alone reached {usual_gb_per_s:.3g} GB/s."
    excess_ns = (slow["transit_ns"] - slow["bytes"] / usual_gb_per_s).clip(lower=0)
    return QUESTION.found(
        job,
        covered,
        with_ops(job, slow.assign(at_stake_ns=excess_ns), "name"),
        title="SDMA transfers are slow beside matrix multiplications",
        detail=f"{units.counted(len(slow), 'operator')} beside a matmul reached {_gb_per_s(slow):.3g} GB/s, "
        f"below the limit of {limits.contention_gb_per_s:g} GB/s. {comparison}",
    )


def _gb_per_s(transfers: pd.DataFrame) -> float:
    return float(transfers["bytes"].sum() / transfers["transit_ns"].sum())
