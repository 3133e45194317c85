"""Each rank of a serving engine counts its steps from where its own capture begins. Here they get one count."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen.arrays import Rows, rows_by
from reportgen.assemble.matching.alignment import AS_STEADY_NS, Spans
from reportgen.intervals import Times
from reportgen.model.capture import P2P_KINDS
from reportgen.model.job import Job
from reportgen.model.tables import digested

KEYS = ["rank", "step"]


def with_paired_steps(job: Job) -> Job:
    """The job with one number for the steps that end together, and a number of its own for any other."""
    serving, ops = job[digested.SERVING_STEPS], job[digested.OPS]
    # Pipeline stages work on one batch at different times.
    if serving["rank"].nunique() < 2 or ops["kind"].isin(P2P_KINDS).any():
        return job
    steps = job[digested.BREAKDOWN].dropna(subset=["end_ns", "step_time_us"]).merge(serving, on=KEYS)
    if steps["rank"].nunique() < job[digested.BREAKDOWN]["rank"].nunique() or steps.empty:
        return job
    # Ranks leave a step's last collective together, however long each then works alone.
    last_ns = ops.groupby(KEYS)["end_ns"].max().astype("Int64").reindex(pd.MultiIndex.from_frame(steps[KEYS]))
    steps["end_ns"] = last_ns.set_axis(steps.index).fillna(steps["end_ns"]).astype("int64")
    steps = steps.sort_values(["rank", "end_ns"], ignore_index=True)
    steps["end_ns"] -= steps["rank"].map(_clock_offsets(steps, ops))
    # Engines that do not communicate are not held in step, so a prefill may end with a decode by chance.
    steps["shared"] = shared_numbers(steps, across_phases=not ops.empty)
    if len(steps.drop_duplicates(["step", "shared"])) == steps["step"].nunique() == steps["shared"].nunique():
        return job
    numbers = steps.set_index(KEYS)["shared"] + steps["step"].min()
    tables = {
        table: _renumbered(rows, numbers) if "step" in rows else rows for table, rows in job.tables.items()
    }
    return replace(job, tables=tables)


def shared_numbers(steps: pd.DataFrame, *, across_phases: bool) -> Rows:
    """For each step, its number from 0. Two are one if each ends nearest to the other, and within half of either."""
    ends, phases = steps["end_ns"].to_numpy(), pd.factorize(steps["phase"])[0]
    reach_ns = steps["step_time_us"].to_numpy() * 1e3 / 2
    # Each step is paired with a leader: the same step of the first rank that holds it.
    leaders = np.arange(len(steps))
    known, *others = sorted(rows_by(steps["rank"].to_numpy()).values(), key=len, reverse=True)
    for own in others:
        near = known[_nearest(ends[own], ends[known])]
        is_same = (
            (own[_nearest(ends[near], ends[own])] == own)
            & (np.abs(ends[own] - ends[near]) <= np.minimum(reach_ns[own], reach_ns[near]))
            & (across_phases | (phases[own] == phases[near]))
        )
        leaders[own[is_same]] = near[is_same]
        known = np.append(known, own[~is_same])
        known = known[np.argsort(ends[known], kind="stable")]
    numbers = np.empty(len(steps), np.intp)
    numbers[known] = np.arange(len(known))
    return numbers[leaders]


def _clock_offsets(steps: pd.DataFrame, ops: pd.DataFrame) -> dict[int, int]:
    """How far each rank's clock is ahead of that of the rank with most steps. Only collectives can show it."""
    ends = {
        rank: steps["end_ns"].to_numpy()[rows] for rank, rows in rows_by(steps["rank"].to_numpy()).items()
    }
    offsets, reference = dict.fromkeys(ends, 0), max(ends, key=lambda rank: len(ends[rank]))
    if not (ops["rank"] == reference).any():
        return offsets
    ops = ops.sort_values(["rank", "start_ns"], ignore_index=True)
    spans, sequences = Spans.of(ops), rows_by(ops["rank"].to_numpy())
    for rank in (ends.keys() & sequences.keys()) - {reference}:
        own, theirs = ends[rank], ends[reference]
        lined = spans.aligned([sequences[reference], sequences[rank]], np.zeros(2, np.int64))
        # Where the collectives cannot be lined up, the profilers may still have started together.
        offset = int(np.median(own - theirs[: len(own)]) if lined is None else spans.offsets(lined)[1])
        if 2 * _misfit_ns(own - offset, theirs) + AS_STEADY_NS < _misfit_ns(own, theirs):
            offsets[rank] = offset
    return offsets


def _misfit_ns(ends: Times, others: Times) -> float:
    return float(np.median(np.abs(ends - others[_nearest(ends, others)])))


def _nearest(times: Times, ascending: Times) -> Rows:
    return np.searchsorted(ascending[:-1] + np.diff(ascending) // 2, times)


def _renumbered(rows: pd.DataFrame, numbers: "pd.Series[int]") -> pd.DataFrame:
    """A step that did no work has no place in time, so its rows go."""
    steps = numbers.reindex(pd.MultiIndex.from_frame(rows[KEYS])).set_axis(rows.index)
    kept = rows.assign(step=steps)[steps.notna() | rows["step"].isna()]
    return kept.astype({"step": rows["step"].dtype}).reset_index(drop=True)
