"""What charts share. Colours are CSS variables, so one chart serves light, dark and print."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt

from reportgen.report.words import TERMS

COLOURS = {
    "computing_us": "var(--computing)",
    "pure_computing_us": "var(--computing)",
    "overlapped_us": "var(--overlapped)",
    "exposed_communication_us": "var(--communication)",
    "communication_us": "var(--communication)",
    "free_us": "var(--idle)",
    "preparing_us": "var(--preparing)",
}
HEAT = [f"var(--heat-{level})" for level in range(7)]
FORMATS = {"_us": "duration", "bytes": "size", "_share": "percent", "_gb_per_s": "rate"}
"""The script's formatter for each ending of a column's name."""


def chart() -> alt.Chart:
    """A chart of the rows that the script selects for it."""
    return alt.Chart(alt.NamedData("rows"))


def formatted(field: str) -> dict[str, Any]:
    """The arguments with which an axis, legend or tooltip writes this field in a fitting unit."""
    name = next((name for ending, name in FORMATS.items() if field.endswith(ending)), None)
    return {"format": "auto", "formatType": name} if name else {}


def axis(field: str, title: str | None, **options: Any) -> alt.Axis:
    return alt.Axis(title=title, **{"tickCount": 5, **formatted(field), **options})


def rank_axis(title: str = "Rank") -> alt.Axis:
    return alt.Axis(title=title, labelAngle=0, labelOverlap="greedy", labelSeparation=6, ticks=False)


def tooltips(**titles: str) -> list[alt.Tooltip]:
    return [
        alt.Tooltip(
            field, title=title, type="quantitative" if formatted(field) else "nominal", **formatted(field)
        )
        for field, title in titles.items()
    ]


def colour_by(field: str, colours: Mapping[str, str], title: str | None = None) -> alt.Color:
    """Fixed colours for named values. The template draws the legend, which can wrap and explain."""
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    return alt.Color(f"{field}:N", scale=scale, legend=None, title=title)


def heat(field: str, title: str, *, zero: bool = True) -> alt.Color:
    legend = alt.Legend(
        title=title,
        orient="bottom",
        gradientLength=240,
        labelOverlap="greedy",
        labelExpr="datum.index ? datum.label : ''",
        **formatted(field),
    )
    return alt.Color(f"{field}:Q", scale=alt.Scale(type="quantize", range=HEAT, zero=zero), legend=legend)


def dimmed_unless_picked() -> Any:
    """The script sets `dimmed` on the other rows when one is picked."""
    return alt.value(alt.ExprRef("datum.dimmed ? 0.6 : 1"))


def stacked_parts(base: alt.Chart, columns: Sequence[str]) -> alt.Chart:
    """Bars of the time columns, as `part` and `time_us`, in the given order and their usual colours."""
    labels = [TERMS[column].label for column in columns]
    return (
        base.transform_fold(list(columns), as_=["column", "time_us"])
        .transform_calculate(place=f"indexof({list(columns)}, datum.column)", part=f"{labels}[datum.place]")
        .mark_bar(cursor="pointer")
        .encode(
            color=colour_by("column", {column: COLOURS[column] for column in columns}),
            order="place:Q",
            opacity=dimmed_unless_picked(),
        )
    )
