"""Profilers do not start and stop together. Ranks are compared only within the window that all recorded."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.intervals import Intervals
from reportgen.messages import say, say_plural, sentences
from reportgen.model.capture import P2P_KINDS, Notice, spans_of
from reportgen.model.job import Job
from reportgen.model.names import name_ranks, name_steps
from reportgen.model.own_clock import progress_at
from reportgen.model.tables import assembled, digested

KEYS = ["rank", "step"]
PARTIAL_SHARE = 0.1
"""A step that loses more than this is no measure of a step, and is set aside if others remain."""
STRAY_SHARE = 0.1
NEVER = np.iinfo(np.int64)


def with_shared_step_numbers(job: Job) -> Job:
    """Renumbers the steps of a rank whose profiler began to count at another iteration than the others'."""
    ops = job[assembled.OPS]
    ops = ops[ops["collective"].notna() & ~ops["kind"].isin(P2P_KINDS)]
    steps = ops["step"].astype("int64")
    ahead = steps - steps.groupby(ops["collective"]).transform("median").astype("int64")
    ahead = ahead.groupby(ops["rank"]).median().astype("int64")
    ahead = ahead[ahead != 0]
    if ahead.empty or (steps < 0).any():
        return job
    tables = {
        table: rows.assign(step=rows["step"] - ahead.reindex(rows["rank"], fill_value=0).to_numpy())
        if "step" in rows
        else rows
        for table, rows in job.tables.items()
    }
    message = say(
        "the collectives show that the steps of {ranks} are numbered differently from the others'. "
        "They were given the others' numbers",
        ranks=name_ranks(ahead.index.tolist()),
    )
    return replace(job, tables=tables, warnings=(*job.warnings, Notice(".", message)))


def within_shared_window(job: Job) -> Job:
    """The job without what some ranks recorded before others began, or after they stopped.

    Whole steps that only some ranks hold are left alone, as are steps that the profiler summarised.
    """
    if job[assembled.OPS]["complete"].all():
        return job
    steps = _shared_steps(job.judged())
    ops = job[assembled.OPS].merge(steps[KEYS])
    early, late, whole = _outside_and_whole(ops)
    if not 0 < len(early) + len(late) <= len(whole):
        return job
    begin_ns, end_ns = NEVER.min, NEVER.max
    if len(early):
        last_begin_ns = steps.groupby("rank")["from_ns"].min().max()
        begin_ns = max(min(last_begin_ns, whole["aligned_start_ns"].min()), early["aligned_end_ns"].max())
    if len(late):
        first_end_ns = steps.groupby("rank")["to_ns"].max().min()
        end_ns = min(max(first_end_ns, whole["aligned_end_ns"].max()), late["aligned_start_ns"].min())
    cut = steps[(steps["from_ns"] < begin_ns) | (steps["to_ns"] > end_ns)]
    cut = cut.assign(from_ns=cut["from_ns"].clip(lower=begin_ns), to_ns=cut["to_ns"].clip(upper=end_ns))
    if (cut["from_ns"] >= cut["to_ns"]).any():
        return job

    outside = ops[(ops["aligned_end_ns"] <= begin_ns) | (ops["aligned_start_ns"] >= end_ns)]
    outside = pd.concat([outside, ops[ops["collective"].isin(outside["collective"].dropna())]])
    tables = {
        table: _without(rows, outside, ["rank", "op"]) if "op" in rows else rows
        for table, rows in job.tables.items()
    }
    remeasured = _remeasured(cut, tables[assembled.OPS], tables[digested.PROGRESS])
    breakdown = pd.concat(
        [_without(tables[digested.BREAKDOWN], cut, KEYS), remeasured[tables[digested.BREAKDOWN].columns]]
    )
    tables[digested.BREAKDOWN] = breakdown.astype(tables[digested.BREAKDOWN].dtypes).sort_values(
        KEYS, ignore_index=True
    )
    tables[digested.COMPUTE_SPANS] = _within(tables[digested.COMPUTE_SPANS], remeasured)
    lost_us = cut["step_time_us"] - remeasured["step_time_us"]
    partial = sorted(set(cut["step"][lost_us > PARTIAL_SHARE * cut["step_time_us"]].tolist()))
    if len(partial) == steps["step"].nunique() or job.settings.steps:
        partial = []
    warning = _warning(pd.concat([early, late]), lost_us.groupby(cut["rank"]).sum().max(), partial)
    set_aside = (*job.set_aside, *partial)
    return replace(job, tables=tables, set_aside=set_aside, warnings=(*job.warnings, warning))


def _shared_steps(job: Job) -> pd.DataFrame:
    """The breakdown of the steps that all ranks hold, with their bounds on the aligned clock."""
    steps = job[digested.BREAKDOWN].dropna(subset=["end_ns", "step_time_us"])
    steps = steps.merge(job[digested.EVENTS][[*KEYS, "summarised"]]).merge(job[assembled.CLOCKS])
    is_shared = steps.groupby("step")["rank"].transform("size") == steps["rank"].nunique()
    can_trim = not steps["summarised"].any() and steps["clock"].nunique() == 1
    steps = steps[is_shared & can_trim]
    to_ns = (steps["end_ns"] - steps["offset_ns"]).astype("int64")
    return steps.assign(from_ns=to_ns - (steps["step_time_us"] * 1e3).round().astype("int64"), to_ns=to_ns)


def _outside_and_whole(ops: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The collectives that lack a captured member before the first whole one and after the last; and those."""
    ops = ops[~ops["kind"].isin(P2P_KINDS)]
    captured = ops.groupby("group")["rank"].transform("nunique")
    is_whole = (ops.groupby("collective")["rank"].transform("size") == captured) & (captured > 1)
    # Ops with no group may be of any, so they are outside only if they are outside all.
    groups = ops["group"].fillna("")
    whole = ops[is_whole.fillna(False)]
    middle_ns = (ops["aligned_start_ns"] + ops["aligned_end_ns"]) // 2
    bounds = whole.groupby("group").agg({"aligned_start_ns": "min", "aligned_end_ns": "max"}).astype(float)
    bounds.loc[""] = [bounds["aligned_start_ns"].min(), bounds["aligned_end_ns"].max()]
    is_early = middle_ns < groups.map(bounds["aligned_start_ns"]).astype(float)
    is_late = middle_ns > groups.map(bounds["aligned_end_ns"]).astype(float)
    # Where many ops in the middle match nothing, those at the ends tell nothing of the windows.
    is_inside = ~is_early & ~is_late
    strays = (is_inside & ~is_whole.fillna(False)).groupby(groups).transform("sum")
    is_telling = strays <= STRAY_SHARE * is_inside.sum()
    is_early, is_late = is_early & is_telling, is_late & is_telling
    return ops[is_early & _is_uneven(ops, is_early)], ops[is_late & _is_uneven(ops, is_late)], whole


def _is_uneven(ops: pd.DataFrame, is_outside: "pd.Series[bool]") -> "pd.Series[bool]":
    """Whether the members of each op's group hold different numbers of such ops. If not, they only failed to match."""
    groups = ops["group"].fillna("")
    counts = is_outside.groupby([groups, ops["rank"]]).sum().groupby(level=0).agg(["min", "max"])
    if "" in counts.index and ops["rank"][groups == ""].nunique() < ops["rank"].nunique():
        counts.loc["", "min"] = 0
    return groups.map(counts["min"] < counts["max"]).astype(bool)


def _without(table: pd.DataFrame, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    is_gone = pd.MultiIndex.from_frame(table[keys]).isin(pd.MultiIndex.from_frame(rows[keys]))
    return table[~is_gone].reset_index(drop=True)


def _remeasured(cut: pd.DataFrame, ops: pd.DataFrame, progress: pd.DataFrame) -> pd.DataFrame:
    """The breakdown of steps between their new bounds."""
    from_ns, to_ns = cut["from_ns"] + cut["offset_ns"], cut["to_ns"] + cut["offset_ns"]
    computing_us, exposed_us = np.subtract(
        progress_at(progress, cut["rank"], to_ns), progress_at(progress, cut["rank"], from_ns)
    )
    by_rank = {rank: Intervals.union_of(*spans_of(own)) for rank, own in ops.groupby("rank")}
    never = Intervals.union_of([], [])
    communication_us = [
        by_rank.get(rank, never).length_within(first, last) / 1e3
        for rank, first, last in zip(cut["rank"], from_ns, to_ns, strict=True)
    ]
    start_ns = cut["start_ns"].astype("int64").clip(from_ns, to_ns)
    span_us = (to_ns - start_ns) / 1e3
    return cut.assign(
        start_ns=start_ns,
        end_ns=to_ns,
        step_time_us=(to_ns - from_ns) / 1e3,
        computing_us=computing_us,
        exposed_communication_us=exposed_us,
        communication_us=np.array(communication_us),
        overlapped_us=(communication_us - exposed_us).clip(min=0),
        free_us=(span_us - computing_us - exposed_us).clip(lower=0),
        stage_us=(span_us - cut["bubble_us"]).clip(lower=0),
        preparing_us=cut["preparing_us"].clip(upper=(start_ns - from_ns) / 1e3),
    )


def _within(spans: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    bounds = spans[KEYS].merge(steps[[*KEYS, "start_ns", "end_ns"]].astype("Int64"), "left")
    is_outside = (spans["end_ns"] <= bounds["start_ns"]) | (spans["start_ns"] >= bounds["end_ns"])
    return spans[~is_outside.fillna(False)].reset_index(drop=True)


def _warning(unshared: pd.DataFrame, lost_us: float, partial: list[int]) -> Notice:
    counts = unshared["rank"].value_counts()
    trimmed = say_plural(
        "the profilers did not start and stop together: up to {count:,} collective on {ranks} went unrecorded "
        "on others. All ranks were trimmed to the window that they share, by up to {time}.",
        "the profilers did not start and stop together: up to {count:,} collectives on {ranks} went unrecorded "
        "on others. All ranks were trimmed to the window that they share, by up to {time}.",
        counts.max(),
        ranks=name_ranks(counts.index.tolist()),
        time=units.duration(lost_us),
    )
    consequence = (
        say("The report leaves out what remains of {steps}", steps=name_steps(partial))
        if partial
        else say("Totals by kernel still cover the whole capture")
    )
    return Notice(".", sentences(trimmed, consequence))
