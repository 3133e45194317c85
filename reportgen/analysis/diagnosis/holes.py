"""What was not recorded is not evidence. The diagnosis sees only what each rank recorded in full."""

from dataclasses import replace

import pandas as pd

from reportgen.analysis.rules import NEGLIGIBLE_STEP_SHARE
from reportgen.model.job import Job
from reportgen.model.stages import stages_of
from reportgen.model.step_parts import with_own_time
from reportgen.model.tables import assembled, digested

KEYS = ["rank", "step"]
MEASURES = ["kernels", "ops", "computing_us", "idle_us", "step_time_us"]
WHOLE_LIST = 0.99
"""A kernel list that holds less than this share of the summary's Computing has lost some."""


def without_holes(job: Job) -> Job:
    """The ranks and steps that can be compared. A rank with nothing left counts as missing."""
    judged = job.judged()
    compared = _with_own_time_known(_without_holed_steps(_without_short_kernel_lists(judged)).comparable())
    return compared if len(compared.origins) == len(job.origins) else _with_absent_members(compared, judged)


def _without_short_kernel_lists(job: Job) -> Job:
    """The step summary still gives such a rank's own time. Its lost kernels would read as quick kernels."""
    operators = job[digested.OPERATORS]
    steps = job[digested.BREAKDOWN].merge(job[digested.EVENTS][[*KEYS, "summarised"]])
    steps = steps[steps["summarised"] & steps["rank"].isin(job.holders_of(digested.DAMAGE))]
    if steps.empty:
        return job
    listed_us = steps.join(operators.groupby(KEYS)["total_us"].sum(), on=KEYS)["total_us"].fillna(0)
    short = steps["rank"][listed_us < WHOLE_LIST * steps["computing_us"]]
    kept = operators[~operators["rank"].isin(short)].reset_index(drop=True)
    return replace(job, tables={**job.tables, digested.OPERATORS: kept}) if len(kept) else job


def _without_holed_steps(job: Job) -> Job:
    """A lost event turns work or waiting into idle time, or moves the end of its step, and so the next one's start."""
    if not (damaged := job.holders_of(digested.DAMAGE)):
        return job
    breakdown = job[digested.BREAKDOWN]
    steps = with_own_time(breakdown).merge(job[digested.EVENTS], "left", KEYS).set_axis(breakdown.index)
    is_damaged, own = steps["rank"].isin(damaged), steps[MEASURES].astype(float)
    peers = [steps["rank"].map(stages_of(job)), steps["step"]]
    usual = own.mask(is_damaged, axis=0).groupby(peers).transform("median")
    usual = usual.fillna(own.groupby(peers).transform("median"))
    has_fewer = (own < usual)[["kernels", "ops"]].any(axis=1)
    may_be_off = has_fewer | has_fewer.groupby(steps["rank"]).shift(fill_value=False)
    is_off = (own - usual)[["computing_us", "idle_us"]].abs().max(axis=1) > NEGLIGIBLE_STEP_SHARE * usual[
        "step_time_us"
    ]
    is_holed = is_damaged & may_be_off & is_off & steps["summarised"].ne(True)
    if is_holed.all():
        return job
    return replace(
        job, tables={**job.tables, digested.BREAKDOWN: breakdown[~is_holed].reset_index(drop=True)}
    )


def _with_own_time_known(job: Job) -> Job:
    """A rank with neither ops nor a step summary, beside ranks that communicate, counts as missing."""
    breakdown = job[digested.BREAKDOWN]
    timed = breakdown["rank"][breakdown["exposed_communication_us"].notna()]
    known = {*timed.tolist(), *job[assembled.OPS]["rank"].unique().tolist()}
    return job if known >= job.origins.keys() else job.among(known)


def _with_absent_members(job: Job, matched: Job) -> Job:
    """An op was matched before some of its members were left out. The wait for those is not its transfer."""
    ops = job[assembled.OPS]

    def members(among: pd.DataFrame) -> "pd.Series[float]":
        return ops["collective"].map(among["collective"].value_counts()).astype(float).fillna(0)

    complete = ops["complete"] & (members(ops) == members(matched[assembled.OPS]))
    return replace(job, tables={**job.tables, assembled.OPS: ops.assign(complete=complete)})
