"""What changed since the baseline."""

from __future__ import annotations

import numpy as np
import pandas as pd

from reportgen import layout as layouts
from reportgen import units
from reportgen.messages import Message, say, say_as, verbatim
from reportgen.model import tree, waterfall
from reportgen.model.causes import CAUSES
from reportgen.model.run import Comparison, Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.grid import Grid, flat_grid, grid_of
from reportgen.report.page import Absent, Page

MOST_CELLS = 2048
MOST_OPERATORS = 500
METRICS = {
    "change_computing_us": say("Compute"),
    "change_exposed_communication_us": say("Exposed communication"),
    "change_idle_us": say("Idle"),
}
PARTS = {
    waterfall.COMPUTING: say("Compute"),
    waterfall.COMMUNICATION: say("Exposed communication"),
    waterfall.IDLE: say("Idle"),
    waterfall.REMAINDER: say("Longest rank over average"),
}
ITEMS = {
    (waterfall.COMPUTING, waterfall.CONCURRENT): say("concurrent kernels"),
    (waterfall.COMMUNICATION, waterfall.UNSPLIT): say("not split by group"),
    (waterfall.COMMUNICATION, waterfall.UNNAMED): say("unnamed groups"),
    **{(waterfall.IDLE, item): CAUSES[cause].label for cause, item in waterfall.IDLE_ITEMS.items()},
}
STATUSES = {
    "appeared": say_as("operator", "appeared"),
    "vanished": say_as("operator", "vanished"),
    "slower": say_as("operator", "slower"),
    "faster": say_as("operator", "faster"),
}
BAR_COLOURS = {"step": "var(--idle)", "more": "var(--more)", "less": "var(--less)"}


def page(run: Run) -> Page | Absent:
    if not run.comparison:
        return Absent(say("Compare"), say("a baseline: run reportgen compare BASE RUN"))
    baseline_us = run.comparison.baseline.step_time_us or 0
    changes = parts(run)
    data = {"waterfall": _bars(changes), "parts": changes}
    operators = changed_operators(run)
    if operators is not None:
        shown = operators.head(MOST_OPERATORS)
        data["operators"] = shown.assign(status=shown["status"].map(STATUSES))
    extra, first_metric = None, None
    if (ranks := run.get(results.COMPARISON_RANKS)) is not None:
        grid = _grid(run, ranks)
        data["elements"] = grid.elements
        largest_us = max(ranks[list(METRICS)].abs().max().max(), charts.SMALLEST_SCALE_SHARE * baseline_us)
        extra = {"about": grid.about, "largest_us": float(largest_us)}
        first_metric = _leading_metric(run.comparison, ranks)
    context = {
        "comparison": run.comparison,
        "metrics": list(METRICS.items()),
        "first_metric": first_metric,
        "members": extra and grid.about["members"],
        "operator_count": None if operators is None else len(operators),
        "most_operators": MOST_OPERATORS,
    }
    return Page("compare", say("Compare"), context, data, {"waterfall": _waterfall()}, extra)


def _leading_metric(comparison: Comparison, ranks: pd.DataFrame) -> str:
    """The part that moved furthest with the step, on the ranks that the change is traced to or else on average."""
    traced = ranks[ranks["rank"].isin(comparison.ranks)]
    means_us = (traced if len(traced) else ranks)[list(METRICS)].mean().fillna(0)
    return str(means_us.idxmax() if comparison.step_time_change >= 0 else means_us.idxmin())


def parts(run: Run) -> pd.DataFrame:
    """The waterfall's rows under the names that the report uses."""
    table = run[results.COMPARISON_WATERFALL]
    labels = [_label(run, part, item) for part, item in zip(table["part"], table["item"], strict=True)]
    return table.assign(label=pd.Series(labels, table.index, object)).drop(columns=["part", "item"])


def _label(run: Run, part: str, item: str) -> Message:
    whole = PARTS.get(part, verbatim(part))
    if not item:
        return whole
    name = ITEMS.get((part, item)) or (
        tree.label_of(item, run.info.platform) if part == waterfall.COMPUTING else item
    )
    # The full name would leave a bar's label no room for the role.
    return say(
        "{part}: {item}", part=say("Communication") if part == waterfall.COMMUNICATION else whole, item=name
    )


def changed_operators(run: Run) -> pd.DataFrame | None:
    operators = run.get(results.COMPARISON_OPERATORS)
    return None if operators is None else operators[operators["status"] != "unchanged"]


def _bars(table: pd.DataFrame) -> pd.DataFrame:
    """Each bar starts where the last ended. The axis counts from the baseline's step time."""
    old_us, new_us, ends = table["old_us"].sum(), table["new_us"].sum(), table["change_us"].cumsum()
    moves = table.assign(
        from_us=ends - table["change_us"], to_us=ends, kind=np.where(table["change_us"] > 0, "more", "less")
    )
    total = {"old_us": old_us, "new_us": new_us, "change_us": new_us - old_us}
    label = say("Step: {old} → {new}", old=units.duration(old_us), new=units.duration(new_us))
    total |= {"label": label, "kind": "step", "from_us": 0.0, "to_us": new_us - old_us}
    bars = pd.concat([moves, pd.DataFrame([total])])
    texts = [("+" if time > 0 else "") + units.duration(round(time, 3) or 0) for time in bars["change_us"]]
    return bars.assign(text=texts)


@charts.spec
def _waterfall() -> alt.LayerChart:
    base = charts.chart().encode(
        y=alt.Y("label:N", sort=None, axis=alt.Axis(title=None, ticks=False, domain=False, labelLimit=170)),
        tooltip=charts.tooltips(
            label=say("Part"), old_us=say("Baseline"), new_us=say("This run"), change_us=say("Change")
        ),
    )
    axis = charts.axis("_us", say("Change in step time"), tickCount=4, labelOverlap="greedy")
    bars = base.mark_bar(height=18, strokeWidth=1).encode(
        x=alt.X("from_us:Q", axis=axis),
        x2="to_us:Q",
        color=charts.colour_by("kind", BAR_COLOURS),
        stroke=charts.outline_by("kind", BAR_COLOURS),
    )
    labels = base.mark_text(align="right", dx=72).encode(x=alt.value("width"), text="text:N")
    return (bars + labels).properties(height=alt.Step(26))


def _grid(run: Run, ranks: pd.DataFrame) -> Grid:
    """The finest fold level that fits. A cell of several ranks shows the one that changed most."""
    changes = ranks.set_index("rank")[list(METRICS)]
    layout = run.layout.layout()
    view = layout and next((view for view in layouts.views(layout) if len(view.x) <= MOST_CELLS), None)
    if layout and view:
        grid, cells = grid_of(layout, view), view.element_of[changes.index]
    else:
        changes = changes.loc[changes.abs().max(axis=1).nlargest(MOST_CELLS).index].sort_index()
        grid, cells = flat_grid(changes.index.tolist()), np.arange(len(changes))
    highs, lows = changes.groupby(cells).max(), changes.groupby(cells).min()
    return (
        Grid(grid.elements.join(highs.where(highs >= -lows, lows)), grid.about)
        .marked(run)
        .without_connections()
    )
