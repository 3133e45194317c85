"""A job's trend charts. Their specs are the same for every job: only the rows differ."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import altair as alt

from reportgen.portal.history import Point
from reportgen.report import charts
from reportgen.report.words import step_parts

PARTS = step_parts("computing_us", "exposed_communication_us", "free_us", "preparing_us", "unaccounted_us")
VERDICTS = {"slower": "▲ slower", "faster": "▼ faster", "within-noise": "within noise"}


def describe(point: Point) -> str:
    if not point.change:
        return "–"
    if point.resized_from:
        return f"{point.change.step_time_change:+.1%} ◆ {point.resized_from} → {point.entry.world_size} ranks"
    said = f"{point.change.step_time_change:+.1%} {VERDICTS[point.verdict]}"
    if point.change.is_judged_by_another_figure:
        return f"{said} (judged as {point.change.judged_change:+.1%})"
    return said


def rows(points: Sequence[Point]) -> list[dict[str, Any]]:
    return [
        {
            "order": order,
            "id": point.id,
            "day": f"{point.entry.date:%Y-%m-%d}",
            "date": f"{point.entry.date:%Y-%m-%d %H:%M} UTC"
            + ("" if point.entry.captured_at else ", published"),
            "run": point.id + (" (simulated)" if point.entry.simulated else ""),
            "step_time_us": point.entry.step_time_us,
            "verdict": point.verdict,
            "change": describe(point),
        }
        | {part: point.entry.parts_us.get(part) for part in PARTS}
        for order, point in enumerate(points)
    ]


@cache
def specs() -> dict[str, dict[str, Any]]:
    days = alt.Axis(
        labelExpr="data('rows')[datum.value].day", labelAngle=0, labelOverlap=True, labelSeparation=12
    )
    base = charts.chart().encode(x=alt.X("order:O", title="Runs, oldest first", axis=days))
    return {
        "step_time": _step_time(base).properties(height=240).to_dict(validate=False),
        "parts": _parts(base).properties(height=200).to_dict(validate=False),
    }


def _step_time(base: alt.Chart) -> Any:
    marked = ["slower", "faster", "within-noise", "first", "resized"]
    colours = ["var(--slower)", "var(--faster)", "currentColor", "currentColor", "currentColor"]
    shapes = ["triangle-up", "triangle-down", "circle", "circle", "diamond"]
    timed = base.encode(y=_time("step_time_us", "Step time").scale(zero=False, padding=16))
    points = timed.mark_point(filled=True, opacity=1, cursor="pointer").encode(
        color=charts.colour_by("verdict", dict(zip(marked, colours, strict=True))),
        shape=alt.Shape("verdict:N", scale=alt.Scale(domain=marked, range=shapes), legend=None),
        size=alt.SizeValue(alt.ExprRef("datum.verdict == 'slower' ? 220 : 100")),
        tooltip=charts.tooltips(run="Run", date="Date", step_time_us="Step time", change="Change"),
    )
    return timed.mark_line(color="var(--idle)") + points


def _parts(base: alt.Chart) -> Any:
    return charts.stacked_parts(base, PARTS).encode(
        y=_time("time_us", "Time in a step"),
        tooltip=charts.tooltips(run="Run", date="Date", part="Part", time_us="Time"),
    )


def _time(field: str, title: str) -> alt.Y:
    return alt.Y(f"{field}:Q", axis=charts.axis(field, title))
