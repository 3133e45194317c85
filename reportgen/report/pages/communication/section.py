"""What the parts of the communication page share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import altair as alt
import pandas as pd

from reportgen.model.run import Run
from reportgen.report import charts
from reportgen.report.scope import Steps

UNNAMED = "unnamed"
PARTS = {
    "transfer_us": ("Transfer", "var(--communication)", "The shortest member's time in each collective."),
    "waited_us": ("Wait", "var(--wait)", "The rest of a member's time: it arrived before the last one."),
    "unmatched_us": (
        "Not divided",
        "var(--idle)",
        "Operators with no captured partner, and all-to-alls of unequal parts.",
    ),
}
TRANSPORTS = {
    "HCCS": ("var(--heat-5)", "Between devices of one host."),
    "PCIE": ("var(--preparing)", "Between devices of one host, over the bus."),
    "SIO": ("var(--computing)", "Between the dies of one package."),
    "RDMA": ("var(--overlapped)", "Between hosts."),
    "SDMA": ("var(--idle)", "Within a host, over a link that the profiler does not name."),
}


@dataclass(frozen=True)
class Section:
    context: Mapping[str, Any] = field(default_factory=dict)
    data: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    charts: Mapping[str, alt.TopLevelMixin] = field(default_factory=dict)


def named(run: Run, table: pd.DataFrame) -> pd.DataFrame:
    """The table with a `group` and its `role` on every row."""
    groups = run.tables.get("groups", pd.DataFrame(columns=["group", "role"]))
    roles = table["group"].map(groups.set_index("group")["role"]).astype("str")
    return table.assign(group=table["group"].fillna(UNNAMED), role=roles.fillna(UNNAMED))


def per_step(steps: Steps, table: pd.DataFrame, keys: Sequence[str], sums: Sequence[str]) -> pd.DataFrame:
    """Sums by key for each step on offer, and their mean over all steps."""
    grouped = table.groupby(["step", *keys], as_index=False, dropna=False)[list(sums)].sum(min_count=1)
    mean = grouped.groupby(list(keys), dropna=False)[list(sums)].sum(min_count=1) / max(
        len(steps.captured), 1
    )
    return steps.with_mean(grouped, mean.reset_index())


def gb_per_s(table: pd.DataFrame) -> "pd.Series[float]":
    return table["bytes"] / table["transit_us"].where(table["transit_us"] > 0) / 1e3


def stacked_times() -> alt.Chart:
    """Bars of transfer, wait and the rest, as `part` and `time_us`."""
    labels = [label for label, _, _ in PARTS.values()]
    return (
        charts.chart()
        .transform_fold(list(PARTS), as_=["column", "time_us"])
        .transform_calculate(place=f"indexof({list(PARTS)}, datum.column)", part=f"{labels}[datum.place]")
        .mark_bar(cursor="pointer")
        .encode(
            color=charts.colour_by("column", {column: colour for column, (_, colour, _) in PARTS.items()}),
            order="place:Q",
            opacity=charts.dimmed_unless_picked(),
        )
    )


def transport_colour() -> alt.Color:
    return charts.colour_by("transport", {name: colour for name, (colour, _) in TRANSPORTS.items()})
