"""The tree of device time, the kernels behind it, and categories across ranks."""

from __future__ import annotations

import pandas as pd

from reportgen.messages import say, say_plural
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report import categories, charts
from reportgen.report.charts import Spec, alt
from reportgen.report.coverage import partial_ranks
from reportgen.report.page import Absent, Page
from reportgen.report.scope import ALL, CHART_RANKS, Steps, ranks_within, steps_within
from reportgen.report.shapes import shapes_as_shown
from reportgen.report.timeline.links import links_to_examples

TITLE = say("Overall")
TREE_RANKS = 1024
TREE_BUDGET = 80_000
KERNEL_KINDS = 1000
KERNEL_BUDGET = 40_000
KERNEL_KEYS = ["category", "name", "type", "input_shapes"]
BRANCH_COLOURS = {
    "Computing": "var(--computing)",
    "Exposed communication": "var(--communication)",
    "Idle": "var(--idle)",
}


def page(run: Run) -> Page | Absent:
    if results.OVERALL not in run:
        return Absent(TITLE, say("kernels: profile with the device's activity switched on"))
    ranks = ranks_within(run, TREE_RANKS)
    rows = categories.rows(run)
    operators = run.get(results.OPERATORS)
    kernels_per_step = 0 if operators is None else min(len(operators) // len(run.info.steps), KERNEL_KINDS)
    steps = steps_within(run, len(ranks) * rows["path"].nunique() + 4 * kernels_per_step, TREE_BUDGET)
    rows = _over_steps(run, rows, ["path"], steps)
    with_kernels = operators["rank"].unique().tolist() if operators is not None else []
    listed = with_kernels or list(run.info.ranks)
    # A rank that lost part of its capture would pass for a fast one.
    averaged = sorted(set(listed) - set(partial_ranks(run))) or listed
    left_out = sorted(set(listed) - set(averaged))
    mean = _over_ranks(rows[rows["rank"].isin(averaged)])
    singles = rows[rows["rank"].isin(ranks)].astype({"rank": "str"})
    tree = categories.arrange(pd.concat([mean, singles]), run.info.platform)
    mapped = ranks_within(run, CHART_RANKS, sorted(set(run.info.ranks) - set(left_out)))
    tree["mapped"] = tree["rank"].isin(map(str, mapped)) & categories.is_summary(tree)
    data, kinds = {"tree": tree.drop(columns=["path", "parent"])}, 0
    if operators is not None:
        data["kernels"], kinds = _kernels(run, operators, steps, averaged)
    return Page(
        "overall",
        TITLE,
        context={
            "steps": steps,
            "ranks": ranks,
            "mean_of": say_plural("Mean of {count:,} rank", "Mean of {count:,} ranks", len(averaged)),
            "left_out": left_out,
            "mapped": len(mapped),
            "with_kernels": with_kernels,
            "by_host_op": operators is not None and operators["by_host_op"].any(),
            "kinds_left_out": max(kinds - KERNEL_KINDS, 0),
        },
        data=data,
        charts={"icicle": _icicle(), "heat": _heat_map(tree[tree["mapped"]], run.info.step_time_us or 0)},
    )


def _over_steps(run: Run, table: pd.DataFrame, keys: list[str], steps: Steps) -> pd.DataFrame:
    """Adds each rank's mean per step. A step without some category counts as 0 for it."""
    mean = table.groupby(["rank", *keys], as_index=False, dropna=False).agg(categories.ROLL_UP)
    captured = mean["rank"].map(run[results.BREAKDOWN]["rank"].value_counts())
    mean[["total_us", "count"]] = mean[["total_us", "count"]].div(captured, axis=0)
    return steps.with_mean(table[["step", *mean.columns]], mean)


def _over_ranks(rows: pd.DataFrame) -> pd.DataFrame:
    mean = rows.groupby(["step", "path"], as_index=False).agg(categories.ROLL_UP)
    present = mean["step"].map(rows.groupby("step")["rank"].nunique())
    mean[["total_us", "count"]] = mean[["total_us", "count"]].div(present, axis=0)
    return mean.assign(rank=ALL)


def _kernels(
    run: Run, operators: pd.DataFrame, steps: Steps, averaged: list[int]
) -> tuple[pd.DataFrame, int]:
    """The costliest kinds of kernel with their spread across the averaged ranks, and how many kinds there are."""
    keys = {path: categories.key_of(path, run.info.platform) for path in operators["path"].unique()}
    named = operators.assign(category=operators["path"].map(keys))
    named["kind"] = named.groupby(KERNEL_KEYS, dropna=False).ngroup()
    costliest = named.groupby("kind")["total_us"].sum().nlargest(KERNEL_KINDS).index
    kept = named[named["kind"].isin(costliest)].groupby(["rank", "step", "kind"], as_index=False)
    own = _over_steps(run, kept.agg(categories.ROLL_UP), ["kind"], steps)[
        ["rank", "step", "kind", "count", "total_us"]
    ]
    across = own[own["rank"].isin(averaged)].sort_values("total_us").groupby(["step", "kind"], as_index=False)
    spread = across.agg(
        count=("count", "mean"),
        total_us=("total_us", "mean"),
        least_us=("total_us", "min"),
        most_us=("total_us", "max"),
        slowest=("rank", "last"),
        ranks=("rank", "size"),
    )
    room = KERNEL_BUDGET * own["rank"].nunique() // len(own)
    own = own[own["rank"].isin(ranks_within(run, max(room, 4)))].astype({"rank": "str"})
    own = own.merge(spread.drop(columns=["count", "total_us"]), "left")
    table = pd.concat([spread.assign(rank=ALL), own]).merge(
        named.drop_duplicates("kind")[["kind", *KERNEL_KEYS]]
    )
    table["link"] = _links(run, named[named["kind"].isin(costliest)], table)
    table["input_shapes"] = shapes_as_shown(table["input_shapes"])
    table["mean_us"] = table["total_us"] / table["count"]
    table["spread_us"] = (table["most_us"] - table["least_us"]).where(table["ranks"] > 1)
    table = table.sort_values(["step", "rank", "total_us"], ascending=[True, True, False])
    return table.drop(columns=["kind", "least_us", "most_us"]), named["kind"].nunique()


def _links(run: Run, kernels: pd.DataFrame, table: pd.DataFrame) -> pd.Series[str]:
    """For each row, a call in its own rank and step, or in any where the row is a mean."""
    found = pd.Series(index=table.index, dtype="str")
    for keys in ([], ["rank"], ["step"], ["rank", "step"]):
        links = links_to_examples(run, kernels, ["kind", *keys]).astype(dict.fromkeys(keys, "str"))
        is_own = ((table["rank"] != ALL) == ("rank" in keys)) & ((table["step"] != ALL) == ("step" in keys))
        found[is_own] = table.loc[is_own, ["kind", *keys]].merge(links, "left")["link"].to_numpy()
    return found


@charts.spec
def _icicle() -> alt.LayerChart:
    base = (
        charts.chart()
        .transform_filter("datum.category != 'Total'")
        .transform_calculate(end="datum.start + datum.total_share", branch="split(datum.category, '/')[0]")
        .encode(
            x=alt.X(
                "start:Q",
                axis=charts.axis("_share", say("Share of the total"), grid=False),
                scale=alt.Scale(nice=False),
            ),
            y=alt.Y("depth:O", axis=None),
            tooltip=charts.tooltips(trail=say("Category"), total_us=say("Time"), total_share=say("Share")),
        )
    )
    blocks = base.mark_rect(
        stroke="var(--surface)", strokeWidth=1.5, cornerRadius=3, cursor="pointer"
    ).encode(
        x2="end:Q", color=charts.colour_by("branch", BRANCH_COLOURS), opacity=charts.dimmed_unless_picked()
    )
    room = "(scale('x', datum.end) - scale('x', datum.start))"
    labels = base.mark_text(
        align="left", dx=5, fontWeight=500, limit=alt.ExprRef(f"max({room} - 8, 1)")
    ).encode(
        text="label:N",
        color=alt.ColorValue(
            alt.ExprRef("datum.branch == 'Computing' ? 'var(--on-computing)' : 'var(--on-light)'")
        ),
        opacity=alt.OpacityValue(alt.ExprRef(f"{room} > 34 ? 1 : 0")),
    )
    layered: alt.LayerChart = (blocks + labels).properties(height=alt.Step(34))
    return layered


def _heat_map(cells: pd.DataFrame, step_us: float) -> Spec:
    """Colour is the excess over a row's least, as the time itself would only tell the rows apart."""
    times = cells.groupby(["step", "category"])["total_us"]
    largest_us = max([charts.SMALLEST_SCALE_SHARE * step_us, *(times.max() - times.min()).dropna()])
    bands = cells.sort_values("place")["band"].unique().tolist()
    return charts.with_domains(_excess_cells(), y=bands, color=[0, largest_us])


@charts.spec
def _excess_cells() -> alt.Chart:
    return (
        charts.chart()
        .transform_filter("datum.mapped")
        .transform_joinaggregate(least_us="min(total_us)", groupby=["category"])
        .transform_calculate(excess_us="datum.total_us - datum.least_us", rank_number="toNumber(datum.rank)")
        .mark_rect(stroke="var(--surface)", strokeWidth=0.5, cursor="pointer")
        .encode(
            x=alt.X("rank_number:O", axis=charts.rank_axis()),
            y=alt.Y(
                "band:N",
                axis=alt.Axis(title=None, labelLimit=130, ticks=False),
            ),
            color=charts.heat("excess_us", say("Time over the row's least")),
            tooltip=charts.tooltips(
                rank=charts.RANK, trail=say("Category"), total_us=say("Time"), excess_us=say("Over the least")
            ),
        )
        .properties(height=alt.Step(24))
    )
