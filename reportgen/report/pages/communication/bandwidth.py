"""Bandwidth by transport against its reference, packet sizes, and bus bandwidth."""

from __future__ import annotations

import numpy as np
import pandas as pd

from reportgen.messages import say
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Section
from reportgen.report.pages.communication.section import TRANSPORTS, gb_per_s, named, per_step
from reportgen.report.scope import Steps

WITHIN_HOST = ("HCCS", "PCIE", "SIO")
BUS_ROWS = 200
HISTOGRAMS = {"count": say("Packets per step"), "transit_us": say("Transit time per step")}


def transports(run: Run, steps: Steps) -> Section:
    if results.BANDWIDTH not in run:
        return Section()
    table = _each_byte_once(named(run, run[results.BANDWIDTH]))
    keys = ["role", "transport"]
    ranks = per_step(steps, table, [*keys, "rank"], ["bytes", "transit_us"])
    ranks["slowest_gb_per_s"] = gb_per_s(ranks)
    slowest = ranks.sort_values("slowest_gb_per_s").drop_duplicates(["step", *keys])
    rows = per_step(steps, table, keys, ["bytes", "transit_us"]).merge(
        slowest[["step", *keys, "rank", "slowest_gb_per_s"]].rename(columns={"rank": "slowest"})
    )
    rows["bandwidth_gb_per_s"] = gb_per_s(rows)
    rows["reference_gb_per_s"] = rows["transport"].map(
        table.groupby("transport")["reference_gb_per_s"].first()
    )
    rows["reference_share"] = rows["bandwidth_gb_per_s"] / rows["reference_gb_per_s"]
    return Section(
        {"used_transports": set(rows["transport"])},
        {"bandwidth": rows.sort_values("transit_us", ascending=False)},
        {"bandwidth": _against_reference()},
    )


def packets(run: Run, steps: Steps) -> Section:
    if results.PACKETS not in run:
        return Section()
    table = named(run, run[results.PACKETS])
    table["ceiling_bytes"] = 4 ** np.ceil(np.log2(table["size_bytes"].clip(lower=1)) / 2)
    table["large"] = table["count"] * table["is_large"]
    totals = per_step(steps, table, ["role", "transport"], ["count", "large", "transit_us"])
    totals["large_share"] = totals.pop("large") / totals["count"]
    sizes = per_step(steps, table, ["role", "transport", "ceiling_bytes"], ["count", "transit_us"])
    # Empty bins stay on the axis, so that a gap between sizes shows as one.
    bins = [4**power for power in range(max(round(np.log2(sizes["ceiling_bytes"].max()) / 2), 13) + 1)]
    return Section(
        context={"packet_transports": set(sizes["transport"])},
        data={"packets": totals.sort_values("transit_us", ascending=False), "sizes": sizes},
        charts={
            "counts": charts.with_domains(_histogram("count"), x=bins),
            "times": charts.with_domains(_histogram("transit_us"), x=bins),
        },
    )


def bus(run: Run, steps: Steps) -> Section:
    if results.BUS_BANDWIDTH not in run:
        return Section()
    table = named(run, run[results.BUS_BANDWIDTH])
    rates = ["algorithm_gb_per_s", "bus_gb_per_s"]
    table[rates] = table[rates].mul(table["transfer_us"], axis=0)
    rows = per_step(steps, table, ["role", "kind", "bytes", "complete"], ["count", "transfer_us", *rates])
    rows[rates] = rows[rates].div(rows["transfer_us"], axis=0)
    rows["basis"] = rows.pop("complete").map({True: say("all members"), False: say("lower bound")})
    rows = rows.sort_values("transfer_us", ascending=False).groupby("step").head(BUS_ROWS)
    return Section({"bus_rows": BUS_ROWS}, {"bus": rows}, {"bus": _rate_by_size()})


def _each_byte_once(table: pd.DataFrame) -> pd.DataFrame:
    """SDMA is the sum of the transports within a host: only what they leave unexplained stays under it."""
    keys, sums = ["rank", "step", "group"], ["bytes", "transit_us"]
    explained = table[table["transport"].isin(WITHIN_HOST)].groupby(keys)[sums].sum()
    sdma = table[table["transport"] == "SDMA"].set_index(keys)
    rest = sdma[sums] - explained.reindex(sdma.index, fill_value=0)
    # Sizes are recorded rounded, so a trace of a difference is none.
    sdma = sdma.assign(**rest)[rest["bytes"] > 0.001 * sdma["bytes"]]
    return pd.concat([table[table["transport"] != "SDMA"], sdma.reset_index()], ignore_index=True)


@charts.spec
def _against_reference() -> alt.LayerChart:
    base = (
        charts.chart()
        .transform_calculate(label="datum.role_name + ' · ' + datum.transport")
        .encode(
            y=alt.Y("label:N", sort=None, axis=alt.Axis(title=None, ticks=False)),
            tooltip=charts.tooltips(
                label=say("Traffic"),
                bandwidth_gb_per_s=say("Bandwidth"),
                reference_gb_per_s=say("Reference bandwidth"),
                bytes=say("Data volume"),
            ),
        )
    )
    axis = alt.Axis(title=charts.worded(say("Bandwidth per link (GB/s)")), tickCount=5)
    bars = base.mark_bar(height=14).encode(
        x=alt.X("bandwidth_gb_per_s:Q", axis=axis), color=charts.colour_by("transport", TRANSPORTS)
    )
    ticks = base.mark_tick(color="var(--text)", thickness=2, size=22, opacity=1).encode(
        x="reference_gb_per_s:Q"
    )
    return alt.LayerChart(layer=[bars, ticks], height=alt.Step(24))


@charts.spec
def _histogram(measure: str) -> alt.Chart:
    return (
        charts.chart()
        .transform_aggregate(
            count="sum(count)", transit_us="sum(transit_us)", groupby=["transport", "ceiling_bytes"]
        )
        .mark_bar()
        .encode(
            x=alt.X(
                "ceiling_bytes:O",
                axis=charts.axis(
                    "bytes",
                    say("Packet size, up to"),
                    labelAngle=0,
                    labelOverlap="greedy",
                    labelSeparation=8,
                    ticks=False,
                ),
            ),
            y=alt.Y(f"{measure}:Q", axis=charts.axis(measure, HISTOGRAMS[measure])),
            color=charts.colour_by("transport", TRANSPORTS),
            tooltip=charts.tooltips(
                transport=say("Transport"),
                ceiling_bytes=say("Packet size, up to"),
                count=say("Packets"),
                transit_us=say("Transit time"),
            ),
        )
        .properties(height=180)
    )


@charts.spec
def _rate_by_size() -> alt.Chart:
    return (
        charts.chart()
        .mark_point(filled=True, size=90, color="var(--communication)", opacity=0.9)
        .encode(
            x=alt.X(
                "bytes:Q", scale=alt.Scale(type="log", base=2), axis=charts.axis("bytes", say("Message size"))
            ),
            y=alt.Y("algorithm_gb_per_s:Q", axis=charts.axis("", say("Algorithm bandwidth (GB/s)"))),
            shape=alt.Shape("kind:N", legend=alt.Legend(title=None, orient="bottom", columns=3)),
            tooltip=charts.tooltips(
                kind=say("Kind"),
                role_name=say("Role"),
                bytes=say("Message size"),
                algorithm_gb_per_s=say("Algorithm bandwidth"),
                bus_gb_per_s=say("Bus bandwidth"),
                basis=say("Basis"),
            ),
        )
        .properties(height=220)
    )
