"""SDMA transfers that slow down while a matrix multiplication uses the same memory."""

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.advisors.advice import Advice, Question
from reportgen.analysis.communication.bandwidth import with_ops
from reportgen.analysis.steps import spans_of, steps_of
from reportgen.intervals import Intervals
from reportgen.model.capture import Capture
from reportgen.model.cluster import Cluster
from reportgen.model.schema import Schema

QUESTION = Question(
    kind="bandwidth-contention",
    subject="bandwidth contention",
    needs="kernel list or no transfer sizes",
    remedy="Time the step with the overlap of computing and communication turned off, and keep the faster.",
)
OVERLAPS = Schema(step="int64", op="int64", overlapped="bool")
SIMILAR_WITHIN = 2
"""Sizes within this factor of one another should reach about the same bandwidth."""


def overlaps(capture: Capture) -> pd.DataFrame:
    """Whether each operator overlaps or touches a matmul. Empty without kernels or transfers."""
    if capture.kernels.empty or capture.transfers.empty:
        return OVERLAPS.empty()
    names = capture.kernels["name"].astype("category").cat
    is_matmul = np.array([*("matmul" in name.lower() for name in names.categories), False])[names.codes]
    matmuls = Intervals.union_of(*(times[is_matmul] for times in spans_of(capture.kernels)))
    starts, ends = spans_of(capture.comm_ops)
    overlapped = matmuls.length_within(starts - 1, ends + 1) > 0
    return OVERLAPS.table(
        {"step": steps_of(capture.comm_ops), "op": np.arange(len(starts)), "overlapped": overlapped}
    )


def advise(cluster: Cluster) -> Advice:
    limits, moved, beside = (
        cluster.settings.thresholds,
        cluster.tables["transfers"],
        cluster.tables["beside_matmul"],
    )
    if moved.empty:
        return QUESTION.not_checkable(cluster, "transfer sizes (profiler level 1 or above)")
    if beside.empty:
        return QUESTION.not_checkable(cluster, "kernel list (kernel_details.csv)")
    covered = beside["rank"].unique()
    moved = moved[(moved["transport"] == "SDMA") & (moved["bytes"] >= limits.contention_min_bytes)]
    moved = moved.merge(beside, on=["rank", "step", "op"])
    slow = moved[moved["overlapped"] & (moved["bytes"] < moved["transit_ns"] * limits.contention_gb_per_s)]
    if slow.empty:
        return QUESTION.clean(cluster, covered)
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
        cluster,
        covered,
        with_ops(cluster, slow.assign(at_stake_ns=excess_ns), "name"),
        title="SDMA transfers are slow beside matrix multiplications",
        detail=f"{units.counted(len(slow), 'operator')} beside a matmul reached {_gb_per_s(slow):.3g} GB/s, "
        f"below the limit of {limits.contention_gb_per_s:g} GB/s. {comparison}",
    )


def _gb_per_s(transfers: pd.DataFrame) -> float:
    return float(transfers["bytes"].sum() / transfers["transit_ns"].sum())
