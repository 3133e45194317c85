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

    Barriers are sought among all ranks, then among peers, then within their groups.
    """
    points, steps = program.points, program.steps
    idle_us = pd.Series(program.gaps(points["idle_us"].to_numpy()))
    points = points.assign(
        idle_us=idle_us,
        clock=steps["clock"].to_numpy()[points["of_step"]],
        since_ns=np.roll(points["time_ns"], 1),
    )
    issues = points[(points["place"] == ISSUE) & steps["has_kernels"].to_numpy()[points["of_step"]]]
    threshold_us = LEAST_WAIT_STEP_SHARE * step_time_us
    issues = issues[issues.groupby("label")["idle_us"].transform("max") > threshold_us]
    barriers = np.full(len(points), NO_BARRIER)
    for party in _parties(issues, job) if len(issues) else ():
        free = issues.assign(party=party)[(barriers[issues.index] == NO_BARRIER) & party.notna()]
        free = free.assign(meeting=numbered(free, ["label", "clock", "party"]))
        members = free.groupby("meeting")[["idle_us", "time_ns", "since_ns"]]
        most, least = members.transform("max"), members.transform("min")
        spread = most - least
        is_together = spread["time_ns"] / 1e3 < TOGETHER_WITHIN * spread["idle_us"]
        # A rank that was still in an op when the first went on was waiting for that rank, and not the reverse.
        all_came_first = most["since_ns"] <= least["time_ns"] + SLACK_NS
        found = free[(spread["idle_us"] > threshold_us) & is_together & all_came_first]
        barriers[found.index] = barriers.max() + 1 + found["meeting"]
    waited_us = idle_us - idle_us.clip(lower=0).groupby(barriers).transform("min")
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
