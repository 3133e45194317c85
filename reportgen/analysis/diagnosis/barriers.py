"""Synchronisation that the capture does not record. Its victims look idle, and start their next op together."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.analysis.diagnosis.program import OP
from reportgen.analysis.peers import numbered
from reportgen.model.cluster import Cluster

NO_BARRIER = -1
TELLING_SHARE = 0.005
TOGETHER = 1 / 5


def hidden_barriers(rows: pd.DataFrame, cluster: Cluster, step_time_us: float) -> NDArray[np.int64]:
    """For each row, the barrier that it waits at first. Tried among all ranks, then peers, then their groups."""
    barriers = np.full(len(rows), NO_BARRIER)
    ops = rows[(rows["place"] == OP) & rows["has_kernels"] & ~rows["background"]]
    threshold_us = TELLING_SHARE * step_time_us
    ops = ops[ops.groupby("label")["idle_us"].transform("max") > threshold_us]
    if ops.empty:
        return barriers
    circles = [pd.Series(0, ops.index), ops["stage"]]
    stage_count = rows["stage"].max() + 1
    circles += [ops["rank"].map(circle) * stage_count + ops["stage"] for circle in _groups_by_role(cluster)]
    for circle in circles:
        free = ops.assign(circle=circle)[(barriers[ops.index] == NO_BARRIER) & circle.notna()]
        free = free.assign(set=numbered(free, ["label", "clock", "circle"]))
        members = free.groupby("set")[["idle_us", "start_ns"]]
        spread = members.transform("max") - members.transform("min")
        found = free[
            (spread["idle_us"] > threshold_us) & (spread["start_ns"] / 1e3 < TOGETHER * spread["idle_us"])
        ]
        barriers[found.index] = barriers.max() + 1 + found["set"]
    return barriers


def _groups_by_role(cluster: Cluster) -> list[dict[int, int]]:
    """For each role and size of group, largest first, the number of each rank's group."""
    circles: dict[tuple[int, str], dict[int, int]] = {}
    for number, group in enumerate(cluster.groups.values()):
        if 1 < len(group.ranks) < len(cluster.origins):
            circles.setdefault((-group.size, group.role or ""), {}).update(dict.fromkeys(group.ranks, number))
    return [circles[key] for key in sorted(circles)]
