"""A job's trend charts. Their specs are the same for every job: only the rows differ."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from reportgen.messages import Message, say, verbatim
from reportgen.portal.entry import Entry
from reportgen.portal.history import Point
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.words import step_parts

PARTS = step_parts("computing_us", "exposed_communication_us", "free_us", "preparing_us", "unaccounted_us")


def describe(point: Point) -> Message:
    if not (change := point.change):
        return verbatim("–")
    size = change.step_time_change
    if point.resized_from:
        return say(
            "{change:+.1%} ◆ {old} → {new} ranks",
            change=size,
            old=point.resized_from,
            new=point.entry.world_size,
        )
    said = {
        "slower": say("{change:+.1%} ▲ slower", change=size),
        "faster": say("{change:+.1%} ▼ faster", change=size),
        "within-noise": say("{change:+.1%} within noise", change=size),
    }[change.verdict]
    if change.is_judged_by_another_figure:
        return say("{change} (judged as {judged:+.1%})", change=said, judged=change.judged_change)
    return said


def _date(entry: Entry) -> Message:
    date = f"{entry.date:%Y-%m-%d %H:%M} UTC"
    return verbatim(date) if entry.captured_at else say("{date} (published)", date=date)


def rows(points: Sequence[Point]) -> list[dict[str, Any]]:
    return [
        {
            "order": order,
            "id": point.id,
            "day": f"{point.entry.date:%Y-%m-%d}",
            "date": _date(point.entry),
            "run": say("{name} (simulated)", name=point.id) if point.entry.simulated else point.id,
            "step_time_us": point.entry.step_time_us,
            "verdict": point.verdict,
            "change": describe(point),
        }
        | {part: point.entry.parts_us.get(part) for part in PARTS}
        for order, point in enumerate(points)
    ]


def specs() -> dict[str, charts.Spec]:
    return {"step_time": _step_time(), "parts": _parts()}


def _by_run() -> alt.Chart:
    days = alt.Axis(
        labelExpr="data('rows')[datum.value].day", labelAngle=0, labelOverlap=True, labelSeparation=12
    )
    return charts.chart().encode(
        x=alt.X("order:O", title=charts.worded(say("Runs, oldest first")), axis=days)
    )


@charts.spec
def _step_time() -> Any:
    marked = ["slower", "faster", "within-noise", "first", "resized"]
    colours = ["var(--slower)", "var(--faster)", "currentColor", "currentColor", "currentColor"]
    shapes = ["triangle-up", "triangle-down", "circle", "circle", "diamond"]
    timed = _by_run().encode(y=_time("step_time_us", say("Step time")).scale(zero=False, padding=16))
    points = timed.mark_point(filled=True, opacity=1, cursor="pointer").encode(
        color=charts.colour_by("verdict", dict(zip(marked, colours, strict=True))),
        shape=alt.Shape("verdict:N", scale=alt.Scale(domain=marked, range=shapes), legend=None),
        size=alt.SizeValue(alt.ExprRef("datum.verdict == 'slower' ? 220 : 100")),
        tooltip=charts.tooltips(
            run=say("Run"), date=say("Date"), step_time_us=say("Step time"), change=say("Change")
        ),
    )
    return (timed.mark_line(color="var(--idle)") + points).properties(height=240)


@charts.spec
def _parts() -> Any:
    return charts.stacked_parts(_by_run().properties(height=200), PARTS).encode(
        y=_time("time_us", say("Time per step")),
        tooltip=charts.tooltips(run=say("Run"), date=say("Date"), part=say("Part"), time_us=say("Time")),
    )


def _time(field: str, title: Message) -> alt.Y:
    return alt.Y(f"{field}:Q", axis=charts.axis(field, title))
