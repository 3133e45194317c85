"""Expert load by layer, its imbalance, and the placement that would lessen it."""

from __future__ import annotations

from typing import Any

import pandas as pd

from reportgen.messages import Message, capitalized, listed, say
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Absent, Page
from reportgen.report.pages.experts.maps import maps_of
from reportgen.report.placements import placement_files
from reportgen.report.words import Swatch

SERIES = {
    "ranks": Swatch(say("Over ranks"), "var(--heat-5)", say("A layer ends when its busiest rank does.")),
    "slots": Swatch(say("Over slots"), "var(--heat-5)", say("Expert replicas, on the recorded ranks.")),
    "experts": Swatch(say("Over experts"), "var(--heat-5)", say("Each expert's replicas added up.")),
    "predicted_in_force": Swatch(
        say("Current placement"), "var(--heat-5)", say("Over ranks, predicted for the current placement.")
    ),
    "predicted": Swatch(
        say("Planned"), "var(--heat-3)", say("Dashed: over ranks, predicted for this traffic only.")
    ),
    "before": Swatch(say("Before balancing"), "var(--idle)", say("Over ranks, in the unbalanced dump.")),
}
MEASURES = {
    "ranks": say("ranks"),
    "slots": say("slots"),
    "experts": say("experts"),
    "predicted_in_force": say("ranks (predicted)"),
}
VERSIONS = {"unbalanced": say("unbalanced"), "balanced": say("balanced"), "profiling": say("profiling")}
IMBALANCE = say("Max ÷ mean")
PERIODS = {
    "iterations": (say("Iteration"), say("Up to iteration")),
    "snapshots": (say("Snapshot"), say("Up to snapshot")),
}
"""The titles of the axis and of the tooltip, by what the history is counted in."""


def page(run: Run) -> Page | Absent:
    if results.EXPERT_LOADS not in run:
        return Absent(
            say("Experts"), say("a MindIE expert dump or deployment, or SGLang's expert load as JSON")
        )
    table = run[results.EXPERT_LOADS]
    labels = [_label(*row) for row in table[["stage", "version", "kind"]].to_numpy()]
    table = table.assign(label=pd.Series(labels, table.index, object))
    loads = table.astype(object).where(table.notna(), None).to_dict("records")
    layers = run[results.EXPERT_LAYERS]
    history = run[results.EXPERT_HISTORY]
    maps, lines = {}, []
    for load in loads:
        cells = _cells(run, load)
        maps[load["load"]] = maps_of(cells, load["kind"], load["layer_count"], load["ranks"] or 0)
        lines.append(_lines(layers, load))
        load["views"] = list(maps[load["load"]])
        load["series"] = [SERIES[name] for name in lines[-1]["over"].unique()]
        by_rank = lines[-1][lines[-1]["over"].isin(["ranks", "predicted_in_force"])]
        load["hottest"] = next(iter(by_rank.nlargest(1, "imbalance").to_dict("records")), None)
        planned = run[results.EXPERT_PLAN][run[results.EXPERT_PLAN]["load"] == load["load"]]
        routed = planned[~planned["expert"].isin(cells["expert"][cells["shared"]])]
        load["is_unsafe"] = routed.duplicated(["layer", "rank", "expert"]).any()
        load["has_history"] = load["load"] in set(history["load"])
        load["placement"] = _placement(cells) if load["kind"] == "placement" else None
    links = [each.link for each in run.findings if each.link.startswith("#experts")]
    measured = layers[layers["over"] != "predicted"]
    return Page(
        "experts",
        say("Experts"),
        context={"loads": loads, "first": links[0].partition("=")[2] if links else None},
        data={
            "loads": table[["load", "label", "over_ranks", "over_slots", "over_experts", "predicted"]],
            "layers": measured.assign(
                over=measured["over"].astype("category").cat.rename_categories(MEASURES)
            ),
            "lines": pd.concat(lines)[["load", "over", "layer", "imbalance"]],
            "history": history,
        },
        charts={"layers": _by_layer(), **{period: _over(period) for period in PERIODS}},
        extra={"maps": maps, "files": placement_files(run)},
    )


def _label(stage: object, version: str, kind: str) -> Message:
    names = [stage] if isinstance(stage, str) else []
    load = capitalized(listed([*names, VERSIONS.get(version, version)]))
    if kind == "experts":
        return say("{load}, by expert", load=load)
    return say("{load}, placement only", load=load) if kind == "placement" else load


def _cells(run: Run, load: dict[Any, Any]) -> pd.DataFrame:
    if load["kind"] == "time":
        time = run[results.EXPERT_TIME].rename(columns={"time_us": "value"})
        return time[time["stage"] == load["stage"]].assign(shared=False, expert=float("nan"))
    cells = run[results.EXPERTS].rename(columns={"tokens": "value"})
    return cells[cells["load"] == load["load"]]


def _lines(layers: pd.DataFrame, load: dict[Any, Any]) -> pd.DataFrame:
    """The most relevant measure there is, beside the plan and the same stage before balancing."""
    own = layers[layers["load"] == load["load"]]
    held = set(own["over"])
    measure = next((name for name in ("ranks", "predicted_in_force", "slots") if name in held), "experts")
    lines = own[own["over"].isin([measure, "predicted"])]
    if load["version"] != "balanced" or measure != "ranks":
        return lines
    before = layers[(layers["load"] == f"{load['stage']}-unbalanced") & (layers["over"] == "ranks")]
    return pd.concat([before.assign(load=load["load"], over="before"), lines])


def _placement(cells: pd.DataFrame) -> dict[str, int]:
    routed = cells[~cells["shared"]]
    twice = routed[routed.duplicated(["layer", "rank", "expert"])]
    return {
        "experts": routed["expert"].nunique(),
        "redundant": max(routed.duplicated(["layer", "expert"]).groupby(routed["layer"]).sum(), default=0),
        "doubled": len(twice.drop_duplicates(["layer", "rank"])),
    }


def _imbalance() -> alt.Chart:
    scale = alt.Scale(domainMin=1, zero=False)
    return (
        charts.chart()
        .mark_line(point=alt.OverlayMarkDef(size=24))
        .encode(y=alt.Y("imbalance:Q", scale=scale, axis=charts.axis("imbalance", IMBALANCE)))
        .properties(height=220)
    )


@charts.spec
def _by_layer() -> alt.Chart:
    return _imbalance().encode(
        x=alt.X(
            "layer:Q",
            scale=alt.Scale(nice=False),
            axis=alt.Axis(title=charts.worded(say("Layer")), tickMinStep=1, format="d"),
        ),
        color=charts.colour_by("over", SERIES),
        strokeDash=alt.when("datum.over == 'predicted'").then(alt.value([5, 3])).otherwise(alt.value([1, 0])),
        tooltip=charts.tooltips(layer=say("Layer"), imbalance=IMBALANCE),
    )


@charts.spec
def _over(period: str) -> alt.Chart:
    title, up_to = PERIODS[period]
    return _imbalance().encode(
        x=alt.X(
            "end:Q", scale=alt.Scale(nice=False), axis=charts.axis("end", title, tickMinStep=1, tickCount=6)
        ),
        color=alt.ColorValue(SERIES["ranks"].colour),
        tooltip=charts.tooltips(end=up_to, imbalance=IMBALANCE),
    )
