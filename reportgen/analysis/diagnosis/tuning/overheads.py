"""Kernel time that is no arithmetic of the model's: conversions, fallbacks to the AI CPU, and a low clock."""

from collections.abc import Callable, Collection

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import DEVICE_KERNELS, NPU_KERNELS, Case
from reportgen.analysis.diagnosis.tuning.gains import (
    MOST_FINDINGS,
    gain_of,
    in_a_step,
    name_shapes,
    on_ranks,
    with_gain,
)
from reportgen.analysis.instances import costliest_kernel
from reportgen.analysis.rules import Detected, Detection, Need, rule
from reportgen.messages import Message, say
from reportgen.model.job import Job
from reportgen.model.names import name_ranks
from reportgen.model.tables import digested

CONVERSION_SHARE = 0.08
"""Of compute. Mixed precision needs some conversions."""
LOW_CLOCK_SHARE = 0.95
"""Of the usual clock. That of a healthy device varies by a few percent."""


@rule("conversion", say("conversions"), needs=[DEVICE_KERNELS], nature="general")
def conversion(case: Case) -> Detected:
    operators = case.job[digested.OPERATORS]
    is_conversion = operators["converts"]
    shares = (
        operators["total_us"].where(is_conversion).groupby(operators["rank"]).sum()
        / operators.groupby("rank")["total_us"].sum()
    )
    rows = operators[is_conversion & (operators["rank"].map(shares) > CONVERSION_SHARE)]
    yield from _overhead(
        case,
        rows,
        title=say("Casts and layout conversions take much of the compute time."),
        title_on=lambda ranks: say(
            "Casts and layout conversions take much of the compute time on {ranks}.", ranks=ranks
        ),
        remedy=say(
            "Keep tensors in one dtype and memory layout from operator to operator: use channels-last for "
            "convolutions, and convert weights once. Fused operators convert as they go."
        ),
        fix=say("no conversions"),
    )


@rule("aicpu", say("AI CPU fallbacks"), needs=[NPU_KERNELS], nature="general")
def ai_cpu(case: Case) -> Detected:
    operators = case.job[digested.OPERATORS]
    yield from _overhead(
        case,
        operators[operators["on_cpu"]],
        title=say("Operators fall back to the AI CPU."),
        title_on=lambda ranks: say("Operators fall back to the AI CPU on {ranks}.", ranks=ranks),
        remedy=say(
            "Give these operators a dtype that the AI Cores support, such as INT32 for INT64, or replace them."
        ),
        fix=say("no AI CPU fallback"),
    )


def _overhead(
    case: Case,
    rows: pd.DataFrame,
    *,
    title: Message,
    title_on: Callable[[Message], Message],
    remedy: Message,
    fix: Message,
) -> Detected:
    """All the time of these kernels is at stake."""
    if rows.empty:
        return
    ranks, where = on_ranks(case, rows)
    times_us = rows.groupby(["operator", rows["input_shapes"].fillna("").str.strip(";")])["total_us"].sum()
    costliest = times_us.nlargest(MOST_FINDINGS) / (rows["rank"].nunique() * case.step_count)
    detection = Detection(
        ranks=ranks,
        title=title_on(where) if where else title,
        detail=say("They take {time} per step.", time=units.duration(in_a_step(case, rows))),
        evidence=[_cost(*each) for each in costliest.reset_index().itertuples(index=False)],
        remedy=remedy,
        fix=fix,
        link=f"#kernels?rank={rows['rank'].iloc[0]}&show=shapes",
        instance=costliest_kernel(case.job, rows),
    )
    yield from with_gain(case, rows.assign(gain_us=rows["total_us"]), detection)


def _cost(operator: str, shapes: str, time_us: float) -> Message:
    time = units.duration(time_us)
    if not shapes:
        return say("{operator} takes {time} per step.", operator=operator, time=time)
    return say(
        "{operator} on {shapes} takes {time} per step.",
        operator=operator,
        shapes=name_shapes(shapes.split(";")),
        time=time,
    )


def low_clocks(job: Job) -> "pd.Series[float]":
    """For the ranks whose clock is low, its share of their own highest or of the other ranks', whichever is more."""
    clocks = pd.DataFrame(
        [(each.clock_mhz, each.top_clock_mhz) for each in job.origins.values()],
        list(job.origins),
        dtype=float,
    )
    shares = clocks[0] / clocks[1].clip(lower=clocks[1].median())
    return shares[shares < LOW_CLOCK_SHARE]


def clock_evidence(job: Job, ranks: Collection[int]) -> list[Message]:
    shares = low_clocks(job)
    return [
        say(
            "Rank {rank}'s clock is {mhz:,.0f} MHz, {share} below the usual.",
            rank=rank,
            mhz=job.origins[rank].clock_mhz,
            share=units.percent(1 - shares[rank]),
        )
        for rank in ranks
        if rank in shares
    ][:MOST_FINDINGS]


CLOCKS = Need[Case](
    lambda case: any(origin.clock_mhz for origin in case.job.origins.values()),
    say("the hardware counters were not recorded"),
)


@rule("low-clock", say("clocks"), needs=[NPU_KERNELS, CLOCKS], keeps_small=True)
def low_clock(case: Case) -> Detected:
    shares = low_clocks(case.job)
    rows = case.own_time.assign(
        gain_us=case.own_time["computing_us"] * (1 - case.own_time["rank"].map(shares))
    ).dropna(subset="gain_us")
    if rows.empty:
        return
    # A straggler is already fixed in the case's scenario, so this is weighed against the capture as it was recorded.
    worth_us, recorded = 0.0, case.replay.recorded
    if gain := gain_of(case, recorded, rows):
        worth_us = min(*case.worth(recorded, [gain.change], [gain.at_stake_us]), gain.most_us)
    ranks = shares.index.tolist()
    yield Detection(
        worth_us=worth_us,
        is_saving=case.trusted,
        ranks=ranks,
        title=say("The clock is low on {ranks}.", ranks=name_ranks(ranks)),
        evidence=clock_evidence(case.job, ranks),
        remedy=say("Check the device's temperature and power limit with npu-smi info."),
        fix=say("full clock"),
        link=f"#kernels?rank={ranks[0]}&show=peers",
        instance=costliest_kernel(case.job, rows[["rank", "step"]]),
    )
