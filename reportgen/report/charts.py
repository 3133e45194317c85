"""What charts share."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ParamSpec, cast

from reportgen.messages import Message, say
from reportgen.report.precompiled import kept_json
from reportgen.report.words import Swatch


class _Altair:
    """Altair takes a third of a small build to import, and is needed only for specs that are not compiled yet."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("altair"), name)


if TYPE_CHECKING:
    import altair

    alt = altair
else:
    alt = _Altair()

Spec = dict[str, Any]
Arguments = ParamSpec("Arguments")

RANK = say("Rank")
HEAT = [f"var(--heat-{level})" for level in range(7)]
SMALLEST_SCALE_SHARE = 0.02
"""Of the step: the strongest colour of a difference stands for at least this much, so that noise stays pale."""
FORMATS = {"_us": "duration", "bytes": "size", "_share": "percent", "_gb_per_s": "rate"}
"""The script's formatter for each ending of a column's name."""


def spec(make: Callable[Arguments, alt.TopLevelMixin]) -> Callable[Arguments, Spec]:
    """Turns a function that makes a chart into one that gives its Vega-Lite spec, which is compiled once.

    Its arguments may choose among a few fixed forms. What depends on the run goes in with `with_domains`.
    """

    def compiled(*arguments: Any, **options: Any) -> Spec:
        # Altair checks each object against Vega-Lite's schema, which takes seconds. The tests check them once.
        with alt.utils.schemapi.debug_mode(False):
            return make(*arguments, **options).to_dict(validate=False)

    @cache
    def spec_of(*arguments: Any, **options: Any) -> Spec:
        name = repr((make.__module__, make.__name__, arguments, options))
        return kept_json(name, lambda: compiled(*arguments, **options))

    return cast(Callable[Arguments, Spec], spec_of)


def with_domains(spec: Spec, **domains: object) -> Spec:
    """The spec with these domains on the scales of the named channels."""
    encoding = dict(spec["encoding"])
    for channel, domain in domains.items():
        scale = encoding[channel].get("scale", {}) | {"domain": domain}
        encoding[channel] = encoding[channel] | {"scale": scale}
    return spec | {"encoding": encoding}


def worded(message: Message | None) -> Any:
    """A message where Altair's types ask for a `str`. The script puts it into the reader's language."""
    return message


def chart() -> alt.Chart:
    """A chart of the rows that the script selects for it."""
    return alt.Chart(alt.NamedData("rows"))


def formatted(field: str) -> dict[str, Any]:
    """The arguments with which an axis, legend or tooltip writes this field in a fitting unit."""
    name = next((name for ending, name in FORMATS.items() if field.endswith(ending)), None)
    return {"format": "auto", "formatType": name} if name else {}


def axis(field: str, title: Message | None, **options: Any) -> alt.Axis:
    return alt.Axis(title=worded(title), **{"tickCount": 5, **formatted(field), **options})


def rank_axis(title: Message = RANK) -> alt.Axis:
    return alt.Axis(title=worded(title), labelAngle=0, labelOverlap="greedy", labelSeparation=6, ticks=False)


def tooltips(**titles: Message) -> list[alt.Tooltip]:
    return [
        alt.Tooltip(
            field,
            title=worded(title),
            type="quantitative" if formatted(field) else "nominal",
            **(formatted(field) or {"format": "auto", "formatType": "plain"}),
        )
        for field, title in titles.items()
    ]


def colour_by(field: str, colours: Mapping[str, str | Swatch]) -> alt.Color:
    """Fixed colours for named values. The template draws the legend, which can wrap and explain."""
    values = [each.colour if isinstance(each, Swatch) else each for each in colours.values()]
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=list(colours), range=values), legend=None)


def outline_by(field: str, colours: Mapping[str, str | Swatch]) -> alt.Stroke:
    """An outline keeps the briefest bar in sight."""
    return alt.Stroke(f"{field}:N", scale=colour_by(field, colours)["scale"], legend=None)


def heat(field: str, title: Message, **scale: Any) -> alt.Color:
    legend = alt.Legend(
        title=worded(title),
        orient="bottom",
        gradientLength=240,
        labelOverlap="greedy",
        labelExpr="datum.index ? datum.label : ''",
        **formatted(field),
    )
    return alt.Color(
        f"{field}:Q", scale=alt.Scale(type="quantize", range=HEAT, zero=True, **scale), legend=legend
    )


def dimmed_unless_picked() -> alt.OpacityValue:
    """The script sets `dimmed` on the other rows when one is picked."""
    return alt.OpacityValue(alt.ExprRef("datum.dimmed ? 0.6 : 1"))


def stacked_parts(base: alt.Chart, columns: Mapping[str, Swatch]) -> alt.Chart:
    """Bars of the time columns, as `part` and `time_us`, in the given order."""
    parts = [{"column": column, "part": swatch.label} for column, swatch in columns.items()]
    return (
        base.transform_fold(list(columns), as_=["column", "time_us"])
        .transform_calculate(place=f"indexof({list(columns)}, datum.column)")
        .transform_lookup("column", alt.LookupData(alt.InlineData(parts), "column", ["part"]))
        .mark_bar(cursor="pointer")
        .encode(
            color=colour_by("column", columns),
            order="place:Q",
            opacity=dimmed_unless_picked(),
        )
    )
