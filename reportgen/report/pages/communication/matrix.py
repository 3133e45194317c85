"""The source × destination matrix, for the job and for each group. A folded cell shows its slowest link."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from reportgen.messages import say
from reportgen.model.links import SMALLEST_RATED_BYTES, usual_transit_us
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Section
from reportgen.report.pages.communication.section import TRANSPORTS, UNKNOWN, gb_per_s, named, per_step, shown
from reportgen.report.scope import Steps

JOB = "job"
MOST_SIDE = 64
CELL_BUDGET = 16_000
RANKS_PER_HOST = 8
SLOWEST_ROWS = 30
METRICS = {
    "bandwidth_gb_per_s": say("Bandwidth"),
    "bytes": say("Data volume"),
    "transit_us": say("Transit time"),
    "transport": say("Transport"),
}
ENDS = ("src", "dst")


def section(run: Run, steps: Steps, groups: set[str]) -> Section:
    if results.LINKS not in run:
        return Section()
    table = named(run, run[results.LINKS])
    table = table[(table["transport"] != "LOCAL") & (table["bytes"] > 0)].fillna({"transport": UNKNOWN})
    if table.empty:
        return Section()
    usual_us = usual_transit_us(table)
    table = table.assign(usual_us=usual_us, compared_us=table["transit_us"].where(usual_us.notna()))
    # An end of unknown rank is numbered by its position, after all ranks.
    world = int(np.nanmax([run.info.world_size - 1, *table[list(ENDS)].astype(float).max()])) + 1
    table = table.assign(
        **{end: table[end].fillna(table[f"{end}_position"] + world).astype("int64") for end in ENDS}
    )
    links = per_step(
        steps,
        table,
        ["role", "group", *ENDS, "transport"],
        ["bytes", "transit_us", "usual_us", "compared_us"],
    )
    links = links.assign(
        bandwidth_gb_per_s=gb_per_s(links), peer_share=links.pop("usual_us") / links.pop("compared_us")
    )
    placed = links[(links["src"] < world) & (links["dst"] < world)]
    folds = _folds(run, world)
    in_groups = _cells(links.assign(scope=links["group"])[links["group"].isin(groups)], folds, world)
    kept = _within_budget(in_groups)
    slowest = links.sort_values(["peer_share", "bandwidth_gb_per_s"]).groupby("step").head(SLOWEST_ROWS)
    slowest = slowest.assign(link_name=_link_names(slowest, world), transport=shown(slowest["transport"]))
    cells = pd.concat([_cells(placed.assign(scope=JOB), folds, world), kept]).drop(columns="peer_share")
    return Section(
        context={
            "metrics": METRICS,
            "most_side": MOST_SIDE,
            "is_folded": world > MOST_SIDE,
            "has_positions": len(placed) < len(links),
            "link_transports": set(links["transport"]),
        },
        data={
            "cells": cells.assign(**{name: shown(cells[name]) for name in (*ENDS, "transport")}),
            "slowest": slowest.drop(columns=[*ENDS, "group"]),
        },
        charts={f"matrix {metric}": _matrix(metric) for metric in METRICS},
    )


def _folds(run: Run, world: int) -> pd.DataFrame:
    """By rank, the first rank and the name of its host, or of its run of hosts where those are too many."""
    ranks = pd.Series(np.arange(world))
    hosts = ranks.map({origin.rank: origin.host for origin in run.inputs if origin.host})
    is_known = hosts.nunique() > 1
    hosts = hosts.ffill().bfill() if is_known else ranks // RANKS_PER_HOST
    per_fold = math.ceil(hosts.nunique() / MOST_SIDE)
    members = ranks.groupby(pd.factorize(hosts)[0] // per_fold)
    first, last = members.transform("min"), members.transform("max")
    names = hosts if is_known and per_fold == 1 else first.astype("str") + "-" + last.astype("str")
    return pd.DataFrame({"first": first, "name": names})


def _cells(links: pd.DataFrame, folds: pd.DataFrame, world: int) -> pd.DataFrame:
    links = links.dropna(subset="scope")
    sides = links.groupby("scope")[list(ENDS)].transform("nunique").max(axis=1)
    is_folded = sides > MOST_SIDE
    at = {}
    for end in ENDS:
        # Positions have no host, so they fold into one.
        at[f"{end}_at"] = (
            links[end].mask(is_folded, links[end].map(folds["first"]).fillna(world)).astype("int64")
        )
    links = links.assign(**at, is_folded=is_folded, is_idle=links["bytes"] < SMALLEST_RATED_BYTES)
    grouped = links.sort_values(["is_idle", "bandwidth_gb_per_s"]).groupby(
        ["step", "scope", *at], as_index=False
    )
    slowest = {name: (name, "first") for name in (*ENDS, "bandwidth_gb_per_s", "transport", "is_folded")}
    cells = grouped.agg(
        bytes=("bytes", "sum"), transit_us=("transit_us", "sum"), peer_share=("peer_share", "min"), **slowest
    )
    cells["link_name"] = _link_names(cells, world)
    for end in ENDS:
        fold_names = cells[f"{end}_at"].map(folds["name"]).fillna(UNKNOWN)
        cells[end] = _end_names(cells[end], world).mask(cells["is_folded"], fold_names)
    return cells.drop(columns="is_folded")


def _within_budget(cells: pd.DataFrame) -> pd.DataFrame:
    """The groups whose cells fit, those with the slowest links first."""
    groups = cells.groupby("scope")["peer_share"].agg(["min", "size"]).sort_values("min", kind="stable")
    fits = groups["size"].cumsum() - groups["size"] < CELL_BUDGET
    return cells[cells["scope"].isin(groups.index[fits])]


def _end_names(ends: pd.Series[int], world: int) -> pd.Series[str]:
    return ends.astype("str").where(ends < world, "#" + (ends - world).astype("str"))


def _link_names(links: pd.DataFrame, world: int) -> pd.Series[str]:
    return _end_names(links["src"], world) + "\u00a0→\u00a0" + _end_names(links["dst"], world)


@charts.spec
def _matrix(metric: str) -> alt.LayerChart:
    cells = charts.chart().encode(
        x=alt.X(
            "dst:N",
            sort=alt.EncodingSortField("dst_at", "min"),
            axis=charts.rank_axis(say("Destination rank")),
        ),
        y=alt.Y(
            "src:N", sort=alt.EncodingSortField("src_at", "min"), axis=charts.rank_axis(say("Source rank"))
        ),
        tooltip=charts.tooltips(
            src=say("Source rank"), dst=say("Destination rank"), link_name=say("Slowest link"), **METRICS
        ),
    )
    unrated = "datum.bytes < " + str(SMALLEST_RATED_BYTES if metric == "bandwidth_gb_per_s" else 0)
    outline: dict[str, Any] = {"stroke": "var(--rule-strong)", "strokeWidth": 0.5}
    rated = cells.transform_filter(f"!({unrated})").mark_rect(**outline).encode(color=_colour(metric))
    return alt.LayerChart(
        layer=[
            cells.transform_filter(unrated).mark_rect(
                color="transparent", strokeDash=[2, 2], stroke="var(--muted)"
            ),
            rated,
        ]
    )


def _colour(metric: str) -> alt.Color:
    if metric == "transport":
        return charts.colour_by("transport", TRANSPORTS)
    if metric != "bandwidth_gb_per_s":
        return charts.heat(metric, METRICS[metric])
    # The strongest colour goes to what needs attention, which here is the lowest value.
    return alt.Color(
        "bandwidth_gb_per_s:Q",
        scale=alt.Scale(type="quantize", range=charts.HEAT[::-1], zero=True),
        legend=alt.Legend(
            title=charts.worded(say("Bandwidth (GB/s)")), orient="bottom", gradientLength=300, format=".2~r"
        ),
    )
