"""How ranks are arranged and connected, coloured by any indicator."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen import layout as layouts
from reportgen.layout import FULL_VIEW, REPLICA_VIEW, STAGE_VIEW, TENSOR_VIEW, Layout, View
from reportgen.messages import Message, say, say_as
from reportgen.model import kinds
from reportgen.model.run import Finding, Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.grid import flat_grid, grid_of
from reportgen.report.indicators import COLUMNS, STACK, by_step_and_rank, imbalance_advice, rank_figures
from reportgen.report.page import Absent, Page
from reportgen.report.scope import Steps, steps_within
from reportgen.report.words import TERMS, step_parts

MOST_ELEMENTS = 16_384
COMFORTABLE_ELEMENTS = 1024
ROW_BUDGET = 30_000
VIEW_NAMES = {
    FULL_VIEW: say_as("what a cell is", "Ranks"),
    TENSOR_VIEW: say("TP groups"),
    STAGE_VIEW: say("Stages"),
    REPLICA_VIEW: say("Model replicas"),
}
FOLDS: dict[str, Callable[[Message], Message]] = {
    "Max": lambda figure: say("{figure}, largest", figure=figure),
    "Min": lambda figure: say("{figure}, smallest", figure=figure),
    "Range": lambda figure: say("{figure}, range", figure=figure),
    "SumOfMax": lambda figure: say("{figure}, sum of the stages' largest", figure=figure),
}
BARS = step_parts("computing_us", "exposed_communication_us", "idle_us")

Arrays = Mapping[str, NDArray[np.float64]]


def page(run: Run) -> Page | Absent:
    layout = run.layout.layout()
    has_figures = results.BREAKDOWN in run
    if layout is None and not has_figures:
        return Absent(say("Layout"), say("rank captures, or the sizes given with --tp, --pp and --dp"))
    world = layout.world if layout else run.info.world_size
    every_view = layouts.views(layout) if layout else []
    views = {view.name: view for view in every_view if len(view.x) <= MOST_ELEMENTS}
    if layout:
        grids = {name: grid_of(layout, view) for name, view in views.items()}
    else:
        grids = {FULL_VIEW: flat_grid(list(range(world) if world <= MOST_ELEMENTS else run.info.ranks))}
    steps = steps_within(run, len(run.info.ranks), ROW_BUDGET)
    data = {f"elements {name}": grid.marked(run).elements for name, grid in grids.items()}
    if has_figures:
        data |= _figures(run, layout, views, steps)
    metrics = {name: _metrics(data[f"values {name}"]) for name in grids if has_figures}
    comfortable = (name for name, grid in grids.items() if len(grid.elements) <= COMFORTABLE_ELEMENTS)
    return Page(
        "layout",
        say("Layout"),
        context={
            "layout": layout,
            "world": world,
            "steps": steps,
            "views": {
                name: say("{view} ({count:,})", view=VIEW_NAMES[name], count=len(grid.elements))
                for name, grid in grids.items()
            },
            "first_view": next(comfortable, list(grids)[-1]),
            "too_large": [VIEW_NAMES[view.name] for view in every_view if view.name not in views],
            "metrics": metrics,
            "stack": STACK,
            "located": [each for each in run.findings if _is_about_ranks(each) and each.severity != "note"],
        },
        data=data,
        charts={"ranks": _member_bars(), "folded": _folded_bars(), "waits": _group_time_bars()},
        extra={name: grid.about for name, grid in grids.items()},
    )


def _is_about_ranks(finding: Finding) -> bool:
    return finding.is_located or finding.kind == kinds.UNEXPLAINED_WAIT


def _figures(
    run: Run, layout: Layout | None, views: Mapping[str, View], steps: Steps
) -> dict[str, pd.DataFrame]:
    """For each offered step: the indicators of every element, and how far the ranks differ."""
    world = layout.world if layout else run.info.world_size
    role_times = _role_times(run, steps, world)
    values: dict[str, dict[str, Arrays]] = {name: {} for name in views or [FULL_VIEW]}
    advice = []
    savings = {name: _savings(run, views.get(name)) for name in values}
    for step, figures in by_step_and_rank(rank_figures(run, steps), world).items():
        indicators, times = (
            {key: figures[column] for key, column in COLUMNS.items()},
            role_times.get(step, {}),
        )
        balanced = [say("No part of the step differs between ranks by more than 5% of their device time.")]
        advice += [(step, text) for text in imbalance_advice(indicators) or balanced]
        for name, by_step in values.items():
            by_step[step] = {
                **_columns(layout, views.get(name), indicators, times),
                **_own_time(figures, views.get(name)),
                **savings[name],
            }
    tables = {name: _elements_by_step(by_step) for name, by_step in values.items()}
    if layout is None and world > MOST_ELEMENTS:
        places = {rank: index for index, rank in enumerate(run.info.ranks)}
        tables[FULL_VIEW]["element"] = tables[FULL_VIEW]["element"].map(places)
    return {
        **{f"values {name}": table for name, table in tables.items()},
        "advice": pd.DataFrame(advice, columns=["step", "text"]),
    }


def _elements_by_step(by_step: Mapping[str, Arrays]) -> pd.DataFrame:
    """One table of the elements and columns that have any value."""
    names = dict.fromkeys(name for columns in by_step.values() for name in columns)
    unknown = np.full(max(len(values) for columns in by_step.values() for values in columns.values()), np.nan)
    table = pd.DataFrame(
        {name: np.concatenate([columns.get(name, unknown) for columns in by_step.values()]) for name in names}
    )
    is_known = table.drop(columns="present", errors="ignore").notna().any(axis=1)
    keys = {
        "element": np.tile(np.arange(len(unknown)), len(by_step)),
        "step": np.repeat(list(by_step), len(unknown)),
    }
    return table.dropna(how="all", axis=1).assign(**keys).loc[is_known]


def _role_times(run: Run, steps: Steps, world: int) -> dict[str, Arrays]:
    """By step and role, each rank's time in its groups of that role."""
    if results.GROUP_TIMES not in run:
        return {}
    times = run[results.GROUP_TIMES]
    if run.layout.cp == 1:
        times = times.replace({"role": {"dp_cp": "dp"}})  # the same members, and only dp is drawn
    times = times.groupby(["rank", "step", "role"], as_index=False)[["elapsed_us"]].sum()
    mean = times.groupby(["rank", "role"], as_index=False)[["elapsed_us"]].sum()
    mean["elapsed_us"] /= mean["rank"].map(run[results.BREAKDOWN]["rank"].value_counts())
    times = steps.with_mean(times, mean)
    times = times[times["role"].isin(layouts.GROUP_MEANINGS)]
    wide = times.pivot(index=["step", "rank"], columns="role", values="elapsed_us").reset_index()
    return by_step_and_rank(wide, world)


def _columns(layout: Layout | None, view: View | None, indicators: Arrays, times: Arrays) -> Arrays:
    if layout is None or view is None or view.name == FULL_VIEW:
        columns = {COLUMNS[key]: values for key, values in indicators.items()}
    else:
        columns = {"present": layouts.coverage(view, ~np.isnan(indicators["npuTime"])).astype(float)}
        for key, values in layouts.view_indicators(layout, view, indicators).items():
            base, fold = re.split(f"({'|'.join(reversed(FOLDS))})$", key)[:2]
            columns[f"{fold}_{COLUMNS[base]}"] = values
        times = layouts.fold_communication(view, times)
    return columns | {f"in_{role}_us": values for role, values in times.items()}


def _own_time(figures: Arrays, view: View | None) -> Arrays:
    times = {column: figures[column] for column in ("own_us", "idle_us")}
    if view is None or view.name == FULL_VIEW:
        return times
    return {f"Max_{column}": np.fmax.reduce(values[view.ranks], axis=1) for column, values in times.items()}


def _savings(run: Run, view: View | None) -> Arrays:
    """The largest saving among each element's ranks. It is a figure of the whole capture, not of one step."""
    if results.RANK_SAVINGS not in run:
        return {}
    savings = (
        run[results.RANK_SAVINGS]
        .set_index("rank")["saving_us"]
        .reindex(range(run.info.world_size))
        .to_numpy()
    )
    return {"saving_us": np.fmax.reduce(savings[view.ranks], axis=1) if view else savings}


def _metrics(values: pd.DataFrame) -> dict[str, Message]:
    """The label of each column that can colour the grid."""
    labels = {}
    for column in values.columns.drop(["element", "step", "present"], errors="ignore"):
        prefix, _, rest = column.partition("_")
        if prefix == "in":
            labels[column] = say("Time in {role} groups", role=rest.removesuffix("_us"))
        else:
            labels[column] = FOLDS[prefix](TERMS[rest].label) if prefix in FOLDS else TERMS[column].label
    return labels


def _members(bars: alt.Chart, title: Message) -> alt.Chart:
    return bars.encode(
        x=alt.X("member:N", sort=None, axis=charts.rank_axis(say("Member"))),
        y=alt.Y("time_us:Q", axis=charts.axis("time_us", title)),
        tooltip=charts.tooltips(name=say("Member"), part=say("Part"), time_us=say("Time")),
    ).properties(height=220)


@charts.spec
def _member_bars() -> alt.Chart:
    return _members(charts.stacked_parts(charts.chart(), STACK), say("Time per step"))


@charts.spec
def _folded_bars() -> alt.Chart:
    largest = charts.chart().transform_calculate(**{part: f"datum.Max_{part}" for part in BARS})
    bars = _members(charts.stacked_parts(largest, BARS), say("Largest among its ranks"))
    return bars.encode(xOffset=alt.XOffset("place:O"))


@charts.spec
def _group_time_bars() -> alt.Chart:
    times = charts.chart().transform_calculate(communication_us="datum.group_us")
    return _members(charts.stacked_parts(times, step_parts("communication_us")), say("Time in the group"))
