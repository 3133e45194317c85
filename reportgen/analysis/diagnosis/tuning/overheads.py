"""Kernel time that is no arithmetic of the model's: conversions, fallbacks to the AI CPU, and a low clock."""

import re
from collections.abc import Collection

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Answer, Case, State
from reportgen.analysis.diagnosis.tuning.gains import (
    MOST_FINDINGS,
    in_a_step,
    on_ranks,
    step_gain_us,
)
from reportgen.kernels.catalogue import words_of
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.kinds import Kind
from reportgen.model.names import name_ranks
from reportgen.model.run import grade_bound
from reportgen.model.tables import digested

CONVERTS = re.compile(r"(^|_)cast(_|$)|trans_?data|transpose|nchw_to|nhwc_to|^aten_(copy|to_copy)$")
TELLING_SHARE = 0.08
"""Of computing. Mixed precision needs some conversions."""
LOW_CLOCK = 0.95


def ask_conversions(case: Case, state: State) -> Answer:
    operators = case.job[digested.OPERATORS]
    if operators.empty:
        return Answer(not_checkable="no kernels are listed")
    converts = {
        name
        for column in ("operator", "name")
        for name in operators[column].dropna().unique()
        if CONVERTS.search(words_of(name)) and "triton" not in name
    }
    is_conversion = operators["operator"].isin(converts) | operators["name"].isin(converts)
    shares = (
        operators["total_us"].where(is_conversion).groupby(operators["rank"]).sum()
        / operators.groupby("rank")["total_us"].sum()
    )
    rows = operators[is_conversion & (operators["rank"].map(shares) > TELLING_SHARE)]
    remedy = (
        "Keep tensors in one type and layout from operator to operator: channels-last for convolutions, and weights "
        "converted once. Fused operators convert as they go."
    )
    return _bound(
        case, state, kinds.CONVERSION, rows, "Casts and changes of layout take much of the computing", remedy
    )


def ask_ai_cpu(case: Case, state: State) -> Answer:
    operators = case.job[digested.OPERATORS]
    remedy = (
        "Give these operators a type that the AI Cores support, such as INT32 for INT64, or replace them."
    )
    return _bound(
        case, state, kinds.AICPU, operators[operators["on_cpu"]], "Operators fall back to the AI CPU", remedy
    )


def _bound(case: Case, state: State, kind: Kind, rows: pd.DataFrame, title: str, remedy: str) -> Answer:
    if rows.empty or not case.matters(
        worth_us := step_gain_us(case, state, rows.assign(gain_us=rows["total_us"]))
    ):
        return Answer()
    ranks, where = on_ranks(case, rows)
    times_us = rows.groupby(["operator", rows["input_shapes"].fillna("").str.strip(";")])["total_us"].sum()
    costliest = times_us.nlargest(MOST_FINDINGS) / (rows["rank"].nunique() * case.step_count)
    finding = case.finding(
        worth_us,
        kind=kind.name,
        ranks=ranks,
        severity=grade_bound(worth_us, case.step_us, case.job.settings.thresholds),
        title=f"{title}{where}.",
        detail=f"They take {units.duration(in_a_step(case, rows))} a step. Without any, the step would be at most "
        f"{units.duration(worth_us)} shorter.",
        evidence=tuple(
            f"{operator}{f' on {shapes}' if shapes else ''} takes {units.duration(time_us)} a step."
            for operator, shapes, time_us in costliest.reset_index().itertuples(index=False)
        ),
        remedy=remedy,
        link=f"#kernels?rank={rows['rank'].iloc[0]}&show=shapes",
    )
    return Answer((finding,))


def low_clocks(job: Job) -> "pd.Series[float]":
    """For the ranks whose clock is low, its share of their own highest or of the other ranks', whichever is more."""
    clocks = pd.DataFrame(
        [(each.clock_mhz, each.top_clock_mhz) for each in job.origins.values()],
        list(job.origins),
        dtype=float,
    )
    shares = clocks[0] / clocks[1].clip(lower=clocks[1].median())
    return shares[shares < LOW_CLOCK]


def clock_evidence(job: Job, ranks: Collection[int]) -> list[str]:
    shares = low_clocks(job)
    return [
        f"Rank {rank}'s clock is {job.origins[rank].clock_mhz:,.0f} MHz, "
        f"{units.percent(1 - shares[rank])} under the usual."
        for rank in ranks
        if rank in shares
    ][:MOST_FINDINGS]


def ask_clocks(case: Case, state: State) -> Answer:
    if not any(origin.clock_mhz for origin in case.job.origins.values()):
        return Answer(not_checkable="the hardware's counters were not recorded")
    shares = low_clocks(case.job)
    rows = case.own_time.assign(
        gain_us=case.own_time["computing_us"] * (1 - case.own_time["rank"].map(shares))
    ).dropna(subset="gain_us")
    if rows.empty:
        return Answer()
    # A slow rank is mended by now, so this is weighed against the capture as it was recorded.
    worth_us = step_gain_us(case, State(case.replay.recorded), rows)
    ranks = shares.index.tolist()
    finding = case.finding(
        worth_us,
        kind=kinds.LOW_CLOCK.name,
        ranks=tuple(ranks),
        title=f"The clock is low on {name_ranks(ranks)}.",
        detail=case.outcome("At the full clock", worth_us),
        evidence=tuple(clock_evidence(case.job, ranks)),
        remedy="Check the device's temperature and power limit with npu-smi info.",
        link=f"#kernels?rank={ranks[0]}&show=peers",
    )
    return Answer((finding,))
