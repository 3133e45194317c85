"""Peak memory per rank, and its course over time."""

from __future__ import annotations

from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Absent, Page
from reportgen.report.scope import CHART_RANKS, ranks_within
from reportgen.report.words import Swatch

SERIES = {
    "process_bytes": Swatch(
        "Whole process",
        "var(--idle)",
        "All that the process holds, communication buffers included.",
    ),
    "reserved_bytes": Swatch(
        "Reserved",
        "var(--heat-3)",
        "What the framework's allocator has taken from the device.",
    ),
    "allocated_bytes": Swatch("Allocated", "var(--heat-6)", "What live tensors use of that."),
}


def page(run: Run) -> Page | Absent:
    if results.MEMORY not in run:
        return Absent("Memory", "memory records: profile with profile_memory=True")
    memory = run[results.MEMORY]
    series = {column: about for column, about in SERIES.items() if memory[column].count()}
    peaks = memory.groupby("rank", as_index=False)[list(series)].max()
    measure = list(series)[-1]
    fullest = peaks.sort_values(measure, ascending=False, kind="stable")
    extremes = [*fullest["rank"].head(8), *fullest["rank"].tail(8)]
    charted = sorted({*extremes, *ranks_within(run, CHART_RANKS, peaks["rank"].tolist())})
    return Page(
        "memory",
        "Memory",
        context={
            "series": series,
            "measure": measure,
            "fullest": fullest.iloc[0],
            "emptiest": fullest.dropna(subset=measure).iloc[-1],
            "charted": charted,
            "recorded": len(peaks),
            "without": sorted(set(run.info.ranks) - set(peaks["rank"])),
        },
        data={
            "peaks": peaks.assign(charted=peaks["rank"].isin(charted)),
            "curves": memory[memory["rank"].isin(charted)][["rank", "time_us", *series]],
        },
        charts={"peaks": _peaks(tuple(series)), "curve": _curve(tuple(series))},
    )


def _series(columns: tuple[str, ...], title: str) -> alt.Chart:
    return (
        charts.chart()
        .transform_fold([*columns], as_=["series", "bytes"])
        .transform_calculate(gibibytes="isValid(datum.bytes) ? datum.bytes / pow(2, 30) : null")
        .encode(
            y=alt.Y("gibibytes:Q", stack=None, axis=alt.Axis(title=f"{title} (GiB)", tickCount=5)),
            color=charts.colour_by("series", SERIES),
        )
        .properties(height=240)
    )


@charts.spec
def _peaks(columns: tuple[str, ...]) -> alt.Chart:
    return (
        _series(columns, "Peak")
        .transform_filter("datum.charted")
        .mark_bar(cursor="pointer")
        .encode(
            x=alt.X("rank:O", axis=charts.rank_axis()),
            xOffset=alt.XOffset("series:N", sort=columns),
            opacity=charts.dimmed_unless_picked(),
            tooltip=charts.tooltips(rank="Rank", **{column: SERIES[column].label for column in columns}),
        )
    )


@charts.spec
def _curve(columns: tuple[str, ...]) -> alt.Chart:
    return (
        _series(columns, "Memory")
        .mark_line(interpolate="step-after", point=alt.OverlayMarkDef(opacity=0, size=120))
        .encode(
            x=alt.X(
                "time_us:Q",
                axis=charts.axis("time_us", "Time since the first record"),
                scale=alt.Scale(nice=False),
            ),
            tooltip=charts.tooltips(time_us="Time", **{column: SERIES[column].label for column in columns}),
        )
    )
