"""Each rank's step as a stacked bar."""

from __future__ import annotations

import pandas as pd

from reportgen.messages import say
from reportgen.model.run import Run
from reportgen.model.step_parts import with_own_time
from reportgen.model.tables import results
from reportgen.report import charts, own_time
from reportgen.report.charts import alt
from reportgen.report.indicators import STACK, rank_figures
from reportgen.report.page import Absent, Page
from reportgen.report.scope import ALL, CHART_RANKS, ranks_within, steps_within
from reportgen.report.words import TERMS

ROW_BUDGET = 40_000
CHART_STEPS = 500
RATIOS = {"computing_share": "var(--computing)", "communication_share": "var(--communication)"}


def page(run: Run) -> Page | Absent:
    if results.BREAKDOWN not in run:
        return Absent(say("Breakdown"), say("kernels, or on Ascend a step summary (step_trace_time.csv)"))
    steps = steps_within(run, len(run.info.ranks), ROW_BUDGET)
    charted = ranks_within(run, CHART_RANKS)
    figures = rank_figures(run, steps)
    figures["charted"] = figures["rank"].isin(charted)
    evidence = own_time.tables(run, steps)
    if "own" in evidence:
        evidence["own"]["charted"] = evidence["own"]["rank"].isin(charted)
    return Page(
        "breakdown",
        say("Breakdown"),
        context={
            "steps": steps,
            "charted": len(charted),
            "stack": STACK,
            "chart_steps": CHART_STEPS,
            "average": with_own_time(run[results.BREAKDOWN]).mean(),
            "evidence": set(evidence),
            "has_peers": "own" in evidence and evidence["own"]["excess_idle_us"].notna().any(),
        },
        data={"ranks": figures, "steps": _across_steps(run, charted), **evidence},
        charts={
            "ranks": _rank_bars(),
            "excess": own_time.excess_bars(run.info.step_time_us or 0),
            "ratios": _ratios(),
            "steps": _step_bars(),
        },
    )


def _across_steps(run: Run, ranks: list[int]) -> pd.DataFrame:
    table = with_own_time(run[results.BREAKDOWN])
    slowest = table.groupby("step")["step_time_us"].max().nlargest(CHART_STEPS)
    table = table[table["step"].isin(slowest.index)].assign(
        pure_computing_us=table["computing_us"] - table["overlapped_us"],
        longest_us=table["step"].map(slowest),
    )[["rank", "step", "longest_us", *STACK]]
    mean = table.groupby("step", as_index=False).mean().assign(rank=ALL)
    return pd.concat([mean, table[table["rank"].isin(ranks)].astype({"rank": "str"})])


@charts.spec
def _rank_bars() -> alt.Chart:
    return (
        charts.stacked_parts(charts.chart().transform_filter("datum.charted"), STACK)
        .encode(
            x=alt.X("rank:O", sort=None, axis=charts.rank_axis()),
            y=alt.Y("time_us:Q", axis=charts.axis("time_us", say("Time per step"))),
            tooltip=charts.tooltips(
                rank=say("Rank"), part=say("Part"), time_us=say("Time"), step_time_us=say("Step time")
            ),
        )
        .properties(height=240)
    )


@charts.spec
def _ratios() -> alt.Chart:
    return (
        charts.chart()
        .transform_filter("datum.charted")
        .transform_fold(list(RATIOS), as_=["ratio", "share"])
        .mark_line(point=alt.OverlayMarkDef(size=28, cursor="pointer"), strokeWidth=1.5)
        .encode(
            x=alt.X("rank:O", sort=None, axis=charts.rank_axis()),
            y=alt.Y(
                "share:Q",
                axis=charts.axis("_share", say("Share of device time")),
                scale=alt.Scale(domain=[0, 1]),
            ),
            color=charts.colour_by("ratio", RATIOS),
            tooltip=charts.tooltips(rank=say("Rank"), **{ratio: TERMS[ratio].label for ratio in RATIOS}),
        )
        .properties(height=240)
    )


@charts.spec
def _step_bars() -> alt.Chart:
    return (
        charts.stacked_parts(charts.chart(), STACK)
        .encode(
            x=alt.X("step:O", axis=charts.rank_axis(say("Step"))),
            y=alt.Y("time_us:Q", axis=charts.axis("time_us", say("Time"))),
            tooltip=charts.tooltips(step=say("Step"), part=say("Part"), time_us=say("Time")),
        )
        .properties(height=200)
    )
