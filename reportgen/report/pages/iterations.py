"""Iteration time by device and model, its phases, and a Gantt chart."""

from __future__ import annotations

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.messages import Message, say, say_as, say_plural, verbatim
from reportgen.model.run import Run
from reportgen.model.series import name_devices, name_series
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Absent, Page
from reportgen.report.words import Swatch

CHARTED_SERIES = 16
POINTS = 2400  # in all series together
POINTS_PER_SERIES = 400
TABLE_ROWS = 500
WINDOW_ITERATIONS = 6
WINDOW_SPANS = 150

PHASES = {
    "data_aug": Swatch(
        say("Data wait"),
        "var(--preparing)",
        say("The data augmentation bound: from the last iteration's end to this forward pass."),
    ),
    "fp_to_bp": Swatch(
        say("FP to BP"),
        "var(--computing)",
        say("From the start of the forward pass to the end of the backward pass."),
    ),
    "refresh": Swatch(
        say_as("iteration phase", "Refresh"),
        "var(--kind-2)",
        say("From the end of the backward pass to the iteration's end: gradients and update."),
    ),
}
LANES = {
    "time": Swatch(
        say_as("of a graph", "Iteration"),
        "var(--heat-3)",
        say("From the model's start, or the last iteration's end, to this one's end."),
    ),
    "get-next": Swatch(verbatim("GetNext"), "var(--kind-3)", say("The device fetches a batch.")),
    **PHASES,
    "all-reduce": Swatch(
        verbatim("AllReduce"), "var(--communication)", say("Gradients are summed across devices.")
    ),
    "mark": Swatch(
        say("Marker"), "var(--muted)", say("An instant or a range that the program marked with mstx.")
    ),
}
LANE_NAMES = {kind: about.label for kind, about in LANES.items()}


def page(run: Run) -> Page | Absent:
    if results.ITERATIONS not in run:
        return Absent(
            say("Iterations"),
            say("a step trace: profile a compiled graph on Ascend, and keep its PROF_* folder"),
        )
    everything = run[results.ITERATIONS]
    unit = "us" if everything["time_us"].count() else "ticks"
    rows = everything.dropna(subset=f"time_{unit}")
    summary = _summary(everything)
    charted = _charted(rows, unit)
    groups = [own for _, own in rows[rows["series"].isin(charted)].groupby("series", sort=False)]
    budget = min(POINTS // len(groups), POINTS_PER_SERIES)
    points = pd.concat([_thinned(own, unit, budget) for own in groups])
    bars = pd.concat([_windows(own, run.get(results.ITERATION_SPANS), unit) for own in groups])
    measures = [f"{name}_{unit}" for name in ("time", *PHASES)]
    columns = ["series", "iteration", *measures]
    outliers = rows[rows["outlier"]]
    times = rows.groupby("series", sort=False)[measures[0]]
    medians = times.median()
    losses = run[results.ITERATION_LOSSES]
    phases = {name: about for name, about in PHASES.items() if rows[f"{name}_{unit}"].count()}
    names, devices = name_series(everything), name_devices(everything)

    def named(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(series_name=table["series"].astype("category").cat.rename_categories(names))

    losses = losses.astype({"count": "int64"}).nlargest(TABLE_ROWS, "count")
    return Page(
        "iterations",
        say("Iterations"),
        context={
            "unit": unit,
            "main": times.sum().idxmax(),
            "names": names,
            "total": len(everything),
            "devices": everything["device_name"].nunique(),
            "untimed": len(everything) - len(rows),
            "charted": charted,
            "recorded": rows["series"].nunique(),
            "thinned": len(points) < sum(map(len, groups)),
            "outliers": len(outliers),
            "overlaps": int(everything["overlaps"].sum()),
            "has_losses": len(losses) > 0,
            "phases": phases,
            "lanes": [about for kind, about in LANES.items() if kind in set(bars["kind"])],
            "window_spans": WINDOW_SPANS,
            "table_rows": TABLE_ROWS,
        },
        data={
            "summary": named(summary.nlargest(TABLE_ROWS, "outliers").sort_index()),
            "points": named(points[[*columns, "outlier"]]),
            "bars": bars.assign(lane=bars["kind"].astype("category").cat.rename_categories(LANE_NAMES)),
            "outliers": named(outliers.nlargest(TABLE_ROWS, measures[0])[columns]),
            "losses": losses.assign(device=losses["device"].map(lambda key: devices.get(key, key))),
        },
        charts={"times": _times(unit), "phases": _phases(unit), "gantt": _gantt(unit)},
        extra={"headings": {key: _heading(names[key], medians[key], unit) for key in charted}},
    )


def _heading(series: Message, median: float, unit: str) -> Message:
    ticks = say_plural("{count:,} tick", "{count:,} ticks", int(median))
    time = units.duration(median) if unit == "us" else ticks
    return say("An iteration takes {time} on {series}", time=time, series=series)


def _summary(rows: pd.DataFrame) -> pd.DataFrame:
    groups = rows.groupby("series", sort=False)
    medians = groups[
        [column for column in rows if str(column).rpartition("_")[0] in ("time", *PHASES)]
    ].median()
    counts = groups.agg(
        iterations=("iteration", "size"),
        outliers=("outlier", "sum"),
        overlaps=("overlaps", "sum"),
        longest_us=("time_us", "max"),
        zero_at=("zero_at", "first"),
    )
    return counts.join(medians).reset_index()


def _charted(rows: pd.DataFrame, unit: str) -> list[str]:
    """The series that wait longest, have the worst outliers or take the most time, by turns."""
    time, series = rows[f"time_{unit}"], rows["series"]
    claims = pd.concat([rows[f"wait_{unit}"], time.where(rows["outlier"]), time], axis=1, ignore_index=True)
    totals = claims.groupby(series, sort=False).sum()
    places = totals.where(totals > 0).rank(ascending=False, method="first").min(axis=1)
    chosen = set(places.nsmallest(CHARTED_SERIES).index)
    return [name for name in totals.index if name in chosen]


def _thinned(rows: pd.DataFrame, unit: str, budget: int) -> pd.DataFrame:
    """The worst outliers, and of each stretch its first iteration, its slowest and its longest wait."""
    if len(rows) <= budget:
        return rows
    share = budget // 4
    stretch = np.arange(len(rows)) * share // len(rows)
    peaks = rows[[f"time_{unit}", f"data_aug_{unit}"]].fillna(0).groupby(stretch).idxmax()
    worst = rows[rows["outlier"]].nlargest(share, f"time_{unit}")
    kept = {*peaks.to_numpy().ravel(), *worst.index, *rows.groupby(stretch).head(1).index}
    return rows.loc[sorted(kept)]


def _windows(rows: pd.DataFrame, spans: pd.DataFrame | None, unit: str) -> pd.DataFrame:
    """The bars of a few iterations at each place worth a look."""
    centres = {
        "typical": len(rows) // 2,
        "slowest": int(rows[f"time_{unit}"].argmax()),
        "wait": int(rows[f"wait_{unit}"].fillna(0).argmax()),
    }
    if spans is not None:
        spans = spans[spans["device_name"] == rows["device_name"].iloc[0]]
    windows = []
    for window, centre in centres.items():
        first = max(min(centre - WINDOW_ITERATIONS // 2, len(rows) - WINDOW_ITERATIONS), 0)
        bars = _bars(rows.iloc[first : first + WINDOW_ITERATIONS], spans, unit)
        windows.append(bars.assign(window=window))
    return pd.concat(windows).assign(series=rows["series"].iloc[0])


def _bars(rows: pd.DataFrame, spans: pd.DataFrame | None, unit: str) -> pd.DataFrame:
    start, time = f"start_{unit}", f"time_{unit}"
    starts = {
        "time": rows[start],
        "data_aug": rows[f"fp_{unit}"] - rows[f"data_aug_{unit}"],
        "fp_to_bp": rows[f"fp_{unit}"],
        "refresh": rows[f"bp_{unit}"],
    }
    parts = [
        pd.DataFrame(
            {"kind": kind, "iteration": rows["iteration"], start: at, time: rows[f"{kind}_{unit}"]}
        ).dropna()
        for kind, at in starts.items()
    ]
    if spans is not None:
        own = spans["model"].isin(rows["model"][rows["kind"] == "graph"]) & spans["iteration"].isin(
            rows["iteration"]
        )
        marks = (spans["kind"] == "mark") & spans[start].between(
            rows[start].min(), (rows[start] + rows[time]).max()
        )
        longest = spans[own | marks].sort_values(time, ascending=False).head(WINDOW_SPANS)
        parts.append(longest[["kind", "iteration", start, time]])
    bars = pd.concat(parts, ignore_index=True)
    bars[start] -= bars[start].min()
    return bars


def _axis(unit: str, title: Message) -> alt.Axis:
    return charts.axis(f"time_{unit}", title if unit == "us" else say("{title} (ticks)", title=title))


def _by_iteration(unit: str) -> alt.Chart:
    titles = {f"{name}_{unit}": LANES[name].label for name in PHASES}
    return (
        charts.chart()
        .encode(
            x=alt.X(
                "iteration:Q",
                axis=alt.Axis(
                    title=charts.worded(say_as("of a graph", "Iteration")),
                    tickMinStep=1,
                    tickCount=8,
                    format=",d",
                    grid=False,
                ),
                scale=alt.Scale(nice=False, zero=False, padding=10),
            ),
            tooltip=charts.tooltips(
                series_name=say("Device and model"),
                iteration=say_as("of a graph", "Iteration"),
                **{f"time_{unit}": say("Time")},
                **titles,
            ),
        )
        .properties(height=220)
    )


@charts.spec
def _times(unit: str) -> alt.LayerChart:
    base = _by_iteration(unit).encode(y=alt.Y(f"time_{unit}:Q", axis=_axis(unit, say("Iteration time"))))
    colour = alt.ColorValue(alt.ExprRef("datum.dimmed ? 'var(--rule-strong)' : 'var(--kind-1)'"))
    lines = base.mark_line(strokeWidth=1.5).encode(detail="series:N", color=colour)
    return alt.LayerChart(
        layer=[
            lines,
            lines.transform_filter("!datum.dimmed"),
            base.mark_circle(cursor="pointer", opacity=1).encode(
                color=alt.ColorValue(
                    alt.ExprRef(
                        "datum.outlier ? 'var(--alert)' : datum.dimmed ? 'transparent' : 'var(--kind-1)'"
                    )
                ),
                size=alt.SizeValue(alt.ExprRef("datum.outlier ? 70 : 16")),
            ),
        ]
    )


@charts.spec
def _phases(unit: str) -> alt.Chart:
    colours = {f"{name}_{unit}": about for name, about in PHASES.items()}
    return (
        _by_iteration(unit)
        .transform_fold([*colours], as_=["phase", "length"])
        .mark_line(strokeWidth=1.5, point=alt.OverlayMarkDef(size=16))
        .encode(y=alt.Y("length:Q", axis=_axis(unit, say("Phase"))), color=charts.colour_by("phase", colours))
    )


@charts.spec
def _gantt(unit: str) -> alt.LayerChart:
    start, time = f"start_{unit}", f"time_{unit}"
    lanes = [charts.worded(name) for name in LANE_NAMES.values()]
    base = charts.chart().encode(
        x=alt.X(f"{start}:Q", axis=_axis(unit, say("Time in the window")), scale=alt.Scale(nice=False)),
        y=alt.Y("lane:N", title=None, sort=lanes, scale=alt.Scale(paddingInner=0.3)),
        tooltip=charts.tooltips(
            lane=say("Kind"), iteration=say_as("of a graph", "Iteration"), **{time: say("Duration")}
        ),
    )
    bars = (
        base.transform_calculate(end=f"datum.{start} + (datum.{time} || 0)")
        .mark_bar(fillOpacity=0.7, strokeWidth=1)
        .encode(
            x2="end:Q",
            color=charts.colour_by("kind", LANES),
            stroke=charts.outline_by("kind", LANES),
        )
    )
    numbers = base.mark_text(align="left", dx=3).encode(text="number:N")
    labelled = numbers.transform_calculate(number="datum.kind == 'time' ? datum.iteration : ''")
    return alt.LayerChart(layer=[bars, labelled], height=alt.Step(30))
