"""Idle time by cause, made to add up to what the breakdown leaves of each step."""

from dataclasses import replace

import pandas as pd

from reportgen.model.job import Job
from reportgen.model.step_parts import with_own_time
from reportgen.model.tables import assembled, digested

KEYS = ["rank", "step"]
ROUNDING_US = 0.001


def with_whole_idle(job: Job) -> Job:
    """What the events do not explain is unknown. A profiler's summary or a trimmed window can leave less, too."""
    totals = with_own_time(job[digested.BREAKDOWN])[[*KEYS, "idle_us"]].dropna()
    totals = totals.rename(columns={"idle_us": "total_us"})
    # A quick build did not look for the causes on some ranks, which is not the same as finding none.
    totals = totals[~totals["rank"].isin(job.summary_only_ranks)]
    rows = job[digested.IDLE].merge(totals)
    if len(rows):
        found_us = rows.groupby(KEYS)["idle_us"].transform("sum")
        rows["idle_us"] *= (rows["total_us"] / found_us).clip(upper=1)
        totals["total_us"] -= totals.join(rows.groupby(KEYS)["idle_us"].sum(), on=KEYS)["idle_us"].fillna(0)
    rows = pd.concat([rows, totals.assign(cause="unknown", idle_us=totals["total_us"])])
    whole = rows.groupby([*KEYS, "cause"], as_index=False)[["idle_us"]].sum()
    whole = assembled.IDLE.table(whole[whole["idle_us"] >= ROUNDING_US])
    tables = {table: each for table, each in job.tables.items() if table is not digested.IDLE}
    return replace(job, tables=tables | {assembled.IDLE: whole})
