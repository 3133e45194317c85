"""A serving engine's prefill and decode steps, which are never averaged or compared with one another."""

from dataclasses import replace

import pandas as pd

from reportgen.messages import say_plural
from reportgen.model.capture import IDLE_PHASE, Notice
from reportgen.model.job import Job
from reportgen.model.names import name_ranks
from reportgen.model.tables import digested

KEYS = ["rank", "step"]


def without_idle_passes(job: Job) -> Job:
    """A pass that serves no request is no step. Beside it, a rank that has requests would look slow."""
    serving = job[digested.SERVING_STEPS]
    is_idle = serving["phase"] == IDLE_PHASE
    if is_idle.all() or not is_idle.any():
        return job
    idle = pd.MultiIndex.from_frame(serving.loc[is_idle, KEYS])
    tables = {
        table: rows[~pd.MultiIndex.from_frame(rows[KEYS]).isin(idle)].reset_index(drop=True)
        if "step" in rows and table is not digested.EVENTS  # those say what was recorded
        else rows
        for table, rows in job.tables.items()
    }
    beside_work = serving[is_idle & serving["step"].isin(serving["step"][~is_idle])]
    if beside_work.empty:
        return replace(job, tables=tables)
    message = say_plural(
        "requests are spread unevenly: in {count:,} step, other ranks served them while {ranks} had none. "
        "A rank's figures leave out the steps in which it had none",
        "requests are spread unevenly: in {count:,} steps, other ranks served them while {ranks} had none. "
        "A rank's figures leave out the steps in which it had none",
        beside_work["step"].nunique(),
        ranks=name_ranks(beside_work["rank"].unique().tolist()),
    )
    return replace(job, tables=tables, warnings=(*job.warnings, Notice(".", message)))


def with_phases(job: Job) -> Job:
    """The job with each phase's steps. The phase that takes most time comes first."""
    serving = job[digested.SERVING_STEPS]
    if serving.empty:
        return job
    # Data-parallel engines step together, so one that prefills holds up those that decode.
    by_step = serving.groupby("step")["phase"]
    phases = by_step.first().mask(by_step.nunique() > 1, "mixed")
    times_us = (
        job[digested.BREAKDOWN]
        .groupby("step")["step_time_us"]
        .max()
        .drop(list(job.set_aside), errors="ignore")
    )
    totals_us = times_us.groupby(phases).sum().sort_values(ascending=False, kind="stable")
    return replace(
        job, phases={str(each): tuple(phases.index[phases == each].tolist()) for each in totals_us.index}
    )
