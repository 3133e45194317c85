"""How each rank spends each step: computing, communicating or free."""

import pandas as pd

from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import assembled, digested, results


def analyse(job: Job) -> Result:
    return Result(tables={results.BREAKDOWN: as_saved(job)[list(results.BREAKDOWN.columns)]})


def as_saved(job: Job) -> pd.DataFrame:
    """The profiler's own figures where it gives a summary, and ours elsewhere."""
    breakdown = job[digested.BREAKDOWN]
    return _with_more_computing(breakdown, breakdown["moved_us"].fillna(_fused_work_us(job)))


def as_measured(job: Job) -> pd.DataFrame:
    """Our figures, in which waiting for peers is communication, whichever kernel it happens in."""
    return _with_more_computing(job[digested.BREAKDOWN], _fused_work_us(job))


def _fused_work_us(job: Job) -> "pd.Series[float]":
    """For each row of the breakdown: an op that computes too works for as long as its quickest member takes."""
    breakdown, ops = job[digested.BREAKDOWN], job.tables.get(assembled.OPS)
    if ops is None or not ops["is_fused"].any():
        return pd.Series(0.0, breakdown.index)
    ops = ops[ops["is_fused"]]
    took_us = (ops["end_ns"] - ops["start_ns"]) / 1e3
    work_us = took_us.groupby(ops["collective"]).transform("min").fillna(took_us)
    totals = work_us.groupby([ops["rank"], ops["step"].astype("int64")]).sum().rename("work_us")
    return (
        breakdown.join(totals, on=["rank", "step"])["work_us"]
        .fillna(0)
        .clip(upper=breakdown["exposed_communication_us"])
    )


def _with_more_computing(breakdown: pd.DataFrame, more_us: "pd.Series[float]") -> pd.DataFrame:
    if not more_us.any():
        return breakdown
    return breakdown.assign(
        computing_us=breakdown["computing_us"] + more_us,
        communication_us=breakdown["communication_us"] - more_us,
        exposed_communication_us=breakdown["exposed_communication_us"] - more_us,
    )
