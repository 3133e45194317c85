"""The kernels and host ops in which some ranks differ from others."""

from collections.abc import Collection

import pandas as pd

from reportgen import units
from reportgen.model.cluster import Cluster

MOST_LINES = 4
SMALLEST_SHARE = 0.05
LONGEST_NAME = 70


def slower_kernels(cluster: Cluster, ranks: Collection[int], others: Collection[int], whom: str) -> list[str]:
    operators = cluster.tables["operators"]
    operators = operators[operators["rank"].isin([*ranks, *others])]
    named = _shortened(operators["type"]).fillna(_shortened(operators["name"]))
    shapes = (" on " + _shortened(operators["input_shapes"].str.rstrip(";"))).fillna("")
    # Against a rank that recorded no shapes, every kernel with shapes would seem to run on one side only.
    all_have_shapes = operators.groupby("rank")["input_shapes"].count().all()
    return _differences(
        operators.assign(name=named + shapes if all_have_shapes else named), cluster, ranks, others, whom
    )


def slower_host_ops(
    cluster: Cluster, ranks: Collection[int], others: Collection[int], whom: str
) -> list[str]:
    times = cluster.tables["host_times"]
    times = times[times["rank"].isin([*ranks, *others])]
    named = times.assign(name="On the host, " + _shortened(times["name"]))
    return _differences(named, cluster, ranks, others, whom)


def _shortened(names: "pd.Series[str]") -> "pd.Series[str]":
    return names.str.replace(rf"(?s)^(.{{{LONGEST_NAME}}}).+", r"\1…", regex=True)


def _differences(
    table: pd.DataFrame, cluster: Cluster, ranks: Collection[int], others: Collection[int], whom: str
) -> list[str]:
    """The names whose time on `ranks` most exceeds the median of `others`, among ranks that list any."""
    totals = table.groupby(["rank", "name"])["total_us"].sum().unstack(fill_value=0) / len(cluster.steps)
    own, theirs = totals[totals.index.isin(ranks)], totals[totals.index.isin(others)]
    if own.empty or theirs.empty:
        return []
    here, there = own.mean(), theirs.median()
    excess = (here - there).nlargest(MOST_LINES)
    return [
        f"{name} takes {units.duration(here[name])} a step, "
        + (
            f"against {units.duration(there[name])} on {whom}."
            if there[name]
            else f"and does not run on {whom}."
        )
        for name in excess.index[excess > max(SMALLEST_SHARE * excess.max(), 0)]
    ]
