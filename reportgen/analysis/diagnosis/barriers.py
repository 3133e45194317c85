"""Synchronisation that the capture does not record. Its victims look idle, and start their next op together."""

import numpy as np
import pandas as pd

from reportgen.analysis.diagnosis.program import ISSUE, Program
from reportgen.arrays import numbered
from reportgen.model.collectives import SLACK_NS
from reportgen.model.job import Job

NO_BARRIER = -1
LEAST_WAIT_STEP_SHARE = 0.005
"""Idle times differ by less than this through scheduling alone."""
TOGETHER_WITHIN = 1 / 5
"""Ranks went on together if their starts differ by less than this share of what their idle times do."""


def hidden_barriers(program: Program, job: Job, step_time_us: float) -> pd.DataFrame:
    """For each point, the `barrier` that comes just before it and how long the rank `waited_us` there.

    Barriers are sought among all ranks, then among peers, then within their groups. Only a rank that lists its
    kernels shows where it idled. Another was at their barrier if it went on together with them.
    """
    points, steps = program.points, program.steps
    idle_us = pd.Series(program.gaps(points["idle_us"].to_numpy()))
    points = points.assign(
        idle_us=idle_us,
        clock=steps["clock"].to_numpy()[points["of_step"]],
        since_ns=np.roll(points["time_ns"], 1),
        has_kernels=steps["has_kernels"].to_numpy()[points["of_step"]],
    )
    issues, threshold_us = points[points["place"] == ISSUE], LEAST_WAIT_STEP_SHARE * step_time_us
    known_us = issues["idle_us"].where(issues["has_kernels"])
    issues = issues[known_us.groupby(issues["label"]).transform("max") > threshold_us]
    barriers = np.full(len(points), NO_BARRIER)
    for party in _parties(issues, job) if len(issues) else ():
        free = issues.assign(party=party)[(barriers[issues.index] == NO_BARRIER) & party.notna()]
        free = free.assign(meeting=numbered(free, ["label", "clock", "party"]))
        shown = free[["idle_us", "time_ns", "since_ns"]][free["has_kernels"]].groupby(free["meeting"])
        most, least = (
            each.astype({"time_ns": "Int64", "since_ns": "Int64"})
            .reindex(free["meeting"])
            .set_axis(free.index)
            for each in (shown.max(), shown.min())
        )
        spread = most - least
        apart_ns = spread["time_ns"].where(free["has_kernels"], (free["time_ns"] - least["time_ns"]).abs())
        is_together = (np.maximum(apart_ns, spread["time_ns"]) / 1e3) < TOGETHER_WITHIN * spread["idle_us"]
        # A rank that was still in an op when the first went on was waiting for that rank, and not the reverse.
        all_came_first = np.maximum(most["since_ns"], free["since_ns"]) <= least["time_ns"] + SLACK_NS
        found = free[((spread["idle_us"] > threshold_us) & is_together & all_came_first).fillna(False)]
        barriers[found.index] = barriers.max() + 1 + found["meeting"]
    waited_us = idle_us - idle_us.clip(lower=0).where(points["has_kernels"]).groupby(barriers).transform(
        "min"
    )
    return pd.DataFrame(
        {"barrier": barriers, "waited_us": waited_us.where(barriers != NO_BARRIER, 0).clip(lower=0)}
    )


def _parties(issues: pd.DataFrame, job: Job) -> list["pd.Series[float]"]:
    """Ways to number the ranks that may have met, largest first."""
    by_role: dict[tuple[int, str], dict[int, int]] = {}
    for number, group in enumerate(job.groups.values()):
        if 1 < len(group.ranks) < len(job.origins):
            by_role.setdefault((-group.size, group.role or ""), {}).update(dict.fromkeys(group.ranks, number))
    stage_count = issues["stage"].max() + 1
    within_stage = [
        issues["rank"].map(by_role[key]) * stage_count + issues["stage"] for key in sorted(by_role)
    ]
    return [pd.Series(0.0, issues.index), issues["stage"], *within_stage]
