"""Peak memory per rank, and its course over time."""

from __future__ import annotations

from collections.abc import Hashable

import pandas as pd

from reportgen.messages import Message, say, say_as
from reportgen.model.run import Run
from reportgen.model.tables import digested, results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Absent, Page
from reportgen.report.scope import CHART_RANKS, ranks_within
from reportgen.report.words import Swatch

MOST_BARS = 12
SERIES = {
    "process_bytes": Swatch(
        say("Whole process"),
        "var(--idle)",
        say("All that the process holds, communication buffers included."),
    ),
    "reserved_bytes": Swatch(
        say("Reserved"),
        "var(--heat-3)",
        say("What the framework's allocator has taken from the device."),
    ),
    "allocated_bytes": Swatch(say("Allocated"), "var(--heat-6)", say("What live tensors use of that.")),
}
PHASES = {
    "data": say_as("phase of a step", "data"),
    "forward": say_as("phase of a step", "forward"),
    "backward": say_as("phase of a step", "backward"),
    "optimizer": say_as("phase of a step", "optimizer"),
    "other": say_as("phase of a step", "other"),
}


def page(run: Run) -> Page | Absent:
    if results.MEMORY not in run:
        return Absent(
            say("Memory"),
            say(
                "memory records, which profile_memory=True writes if anything is allocated during the capture"
            ),
        )
    memory = run[results.MEMORY]
    series = {column: about for column, about in SERIES.items() if memory[column].count()}
    peaks = memory.groupby("rank", as_index=False)[list(series)].max()
    measure = list(series)[-1]
    fullest = peaks.sort_values(measure, ascending=False, kind="stable")
    extremes = [*fullest["rank"].head(8), *fullest["rank"].tail(8)]
    charted = sorted({*extremes, *ranks_within(run, CHART_RANKS, peaks["rank"].tolist())})
    alive, outside = _alive(run, charted), run[results.OUTSIDE_MEMORY]
    outside = outside[outside["rank"].isin(charted)].sort_values("bytes", ascending=False)
    return Page(
        "memory",
        say("Memory"),
        context={
            "series": series,
            "measure": measure,
            "fullest": fullest.iloc[0],
            "emptiest": fullest.dropna(subset=measure).iloc[-1],
            "charted": charted,
            "recorded": len(peaks),
            "with_alive": alive["rank"].unique().tolist(),
            "with_outside": outside["rank"].unique().tolist(),
            "capacity": {each.rank: each.memory_bytes for each in run.inputs}.get(
                int(fullest["rank"].iloc[0])
            ),
            "budget": _tightest(run),
            "without": sorted(set(run.info.ranks) - set(peaks["rank"])),
        },
        data={
            "peaks": _with_margins(run, peaks).assign(charted=peaks["rank"].isin(charted)),
            "alive": alive,
            "outside": outside,
            "curves": memory[memory["rank"].isin(charted)][["rank", "time_us", *series]],
        },
        charts={"peaks": _peaks(tuple(series)), "curve": _curve(tuple(series)), "alive": _alive_bars()},
    )


def _tightest(run: Run) -> dict[Hashable, float] | None:
    """The budget of the rank that limits the batch, or else of the one that allocates most."""
    budget = run[results.MEMORY_BUDGET]
    budget = budget.assign(less_bytes=-budget["staying_bytes"] - budget["growing_bytes"])
    budget = budget[(budget["staying_bytes"] > 0) & (budget["growing_bytes"] > 0)]
    rows = budget.sort_values(["batch_factor", "less_bytes"])
    return rows.iloc[0].dropna().to_dict() if len(rows) else None


def _with_margins(run: Run, peaks: pd.DataFrame) -> pd.DataFrame:
    held = peaks.reindex(columns=list(SERIES))
    capacity = peaks["rank"].map({each.rank: each.memory_bytes for each in run.inputs}).astype(float)
    return peaks.assign(
        unused_bytes=held["reserved_bytes"] - held["allocated_bytes"],
        headroom_bytes=capacity - held.max(axis=1),
    )


def _alive(run: Run, ranks: list[int]) -> pd.DataFrame:
    alive = run[results.PEAK_MEMORY]
    alive = alive[alive["rank"].isin(ranks) & (alive["bytes"] > 0)].sort_values("bytes", ascending=False)
    return alive.assign(
        is_earlier=alive["operator"].isna(),
        operator=alive["operator"].map(_allocated_by),
        phase=alive["phase"].map(lambda phase: PHASES.get(phase, phase)),
        peak_share=alive["bytes"] / alive.groupby("rank")["bytes"].transform("sum"),
        place=alive.groupby("rank").cumcount(),
    )


@charts.spec
def _alive_bars() -> alt.Chart:
    return (
        charts.chart()
        .transform_filter(f"datum.place < {MOST_BARS}")
        .transform_calculate(gibibytes="datum.bytes / pow(2, 30)")
        .mark_bar(height=16)
        .encode(
            y=alt.Y("operator:N", sort=None, axis=alt.Axis(title=None, ticks=False, domain=False)),
            x=alt.X("gibibytes:Q", axis=charts.axis("GiB", say("Live at the peak (GiB)"))),
            color=alt.ColorValue(alt.ExprRef("datum.is_earlier ? 'var(--idle)' : 'var(--heat-6)'")),
            tooltip=charts.tooltips(
                operator=say("Allocated by"), bytes=say("Size"), peak_share=say("Share of the peak")
            ),
        )
        .properties(height=alt.Step(24))
    )


def _series(columns: tuple[str, ...], title: Message) -> alt.Chart:
    return (
        charts.chart()
        .transform_fold([*columns], as_=["series", "bytes"])
        .transform_calculate(gibibytes="isValid(datum.bytes) ? datum.bytes / pow(2, 30) : null")
        .encode(
            y=alt.Y("gibibytes:Q", stack=None, axis=charts.axis("GiB", title)),
            color=charts.colour_by("series", SERIES),
        )
        .properties(height=240)
    )


@charts.spec
def _peaks(columns: tuple[str, ...]) -> alt.Chart:
    return (
        _series(columns, say("Peak (GiB)"))
        .transform_filter("datum.charted")
        .mark_bar(cursor="pointer")
        .encode(
            x=alt.X("rank:O", axis=charts.rank_axis()),
            xOffset=alt.XOffset("series:N", sort=columns),
            opacity=charts.dimmed_unless_picked(),
            tooltip=charts.tooltips(rank=say("Rank"), **{column: SERIES[column].label for column in columns}),
        )
    )


@charts.spec
def _curve(columns: tuple[str, ...]) -> alt.Chart:
    return (
        _series(columns, say("Memory (GiB)"))
        .mark_line(interpolate="step-after", point=alt.OverlayMarkDef(opacity=0, size=120))
        .encode(
            x=alt.X(
                "time_us:Q",
                axis=charts.axis("time_us", say("Time since the first record")),
                scale=alt.Scale(nice=False),
            ),
            tooltip=charts.tooltips(
                time_us=say("Time"), **{column: SERIES[column].label for column in columns}
            ),
        )
    )


def _allocated_by(operator: str) -> Message | str:
    if pd.isna(operator):
        return say("before the capture")
    return say("outside any operator") if operator == digested.NO_OPERATOR else operator
