"""Why the device is idle: by cause, by place, in its longest gaps, and in the model's own terms."""

from __future__ import annotations

import pandas as pd

from reportgen.messages import Message, say, say_as
from reportgen.model.capture import summary_only_ranks
from reportgen.model.run import Run, within_headline
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Absent, Page
from reportgen.report.pages import serving
from reportgen.report.scope import ALL, CHART_RANKS, Steps, ranks_within, steps_within
from reportgen.report.timeline.links import links_to_spans
from reportgen.report.words import IDLE_CAUSES

TITLE = say_as("the CPU side of a job", "Host")
DETAILED_RANKS = 16
ROW_BUDGET = 40_000
CHART_STEPS = 200
MOST_GAPS = 50
MOST_PLACES = 200
SMALLEST_SHARE = 0.002
AHEAD_US, AHEAD_KERNELS = 1000, 10
"""The axes reach at least this far, so that an empty queue looks empty."""
PLACE = ["operator", "annotation", "frame"]
LABELS = {cause: swatch.label for cause, swatch in IDLE_CAUSES.items()}


def page(run: Run) -> Page | Absent:
    section, run = serving.section(run), within_headline(run)
    if results.IDLE not in run:
        return Absent(
            TITLE, say("kernels, with the host's events: profile with ProfilerActivity.CPU as well")
        )
    averaged = sorted({*run.info.ranks} - summary_only_ranks(run.inputs))
    idle, charted = run[results.IDLE], ranks_within(run, CHART_RANKS, averaged)
    with_host = run[results.NEST]["rank"].unique().tolist()
    ranks = ranks_within(run, DETAILED_RANKS, with_host or None)
    per_step = len(run[results.NEST]) // max(len(with_host) * len(run.info.steps), 1) + 200
    steps = steps_within(run, len(ranks) * per_step + 4 * len(charted), ROW_BUDGET)
    by_rank = _by_step(run, idle, ["cause"], steps)
    causes = _labelled(_with_mean_rank(by_rank, ["cause"], ranks)).sort_values("idle_us", ascending=False)
    totals = _mean_rank(by_rank[by_rank["step"] == steps.options[0][0]], ["cause"])
    totals_us = totals.set_index("cause")["idle_us"].sort_values(ascending=False)
    data = {
        "causes": causes,
        "by_rank": _labelled(_of(by_rank, charted)),
        "by_step": _labelled(_across_steps(run, ranks)),
        "places": _places(run, ranks, steps),
        "gaps": _gaps(run, ranks, steps),
        "queue": _queue(run, ranks, steps),
        "nest": _with_mean_rank(_by_step(run, run[results.NEST], ["path"], steps), ["path"], ranks),
    }
    context = {
        "steps": steps,
        "ranks": ranks,
        "charted": len(charted),
        "averaged": len(averaged),
        "totals": {
            IDLE_CAUSES[str(cause)]: us
            for cause, us in totals_us.items()
            if us > SMALLEST_SHARE * totals_us.sum()
        },
        "is_unknown": list(totals_us.index.drop("barrier", errors="ignore")[:1]) == ["unknown"],
        "drawn": {name for name, table in data.items() if len(table)},
        # In older saved runs the wait is no cause of its own.
        "barrier_us": totals_us.get("barrier", run[results.OWN_TIME].get("barrier_us", pd.Series()).mean()),
    }
    specs = {
        "causes": _cause_bars(),
        "by_rank": _stacked("rank", say("Rank")),
        "by_step": _stacked("step", say("Step")),
        "delay": _over_the_step("delay_us", say("Launch to start"), AHEAD_US),
        "depth": _over_the_step("depth", say("Kernels in the queue"), AHEAD_KERNELS),
    }
    return Page(
        "host",
        TITLE,
        {**context, **section.context},
        {**data, **section.data},
        {**specs, **section.charts},
        extra={"labels": {"cause": LABELS}},
    )


def _of(table: pd.DataFrame, ranks: list[int]) -> pd.DataFrame:
    return table[table["rank"].isin(ranks)]


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(label=table["cause"].astype("category").map(LABELS))


def _by_step(run: Run, table: pd.DataFrame, keys: list[str], steps: Steps) -> pd.DataFrame:
    """Adds each rank's mean per step."""
    measures = [column for column in table.columns if column not in ("rank", "step", *keys)]
    mean = table.groupby(["rank", *keys], as_index=False, dropna=False)[measures].sum()
    mean[measures] = mean[measures].div(
        mean["rank"].map(run[results.BREAKDOWN]["rank"].value_counts()), axis=0
    )
    return steps.with_mean(table, mean)


def _mean_rank(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """In each step, the mean of the ranks that have any row in it."""
    measures = [column for column in table.columns if column not in ("rank", "step", *keys)]
    mean = table.groupby(["step", *keys], as_index=False, dropna=False)[measures].sum()
    counts = table.groupby("step")["rank"].nunique().reindex(mean["step"]).to_numpy()
    mean[measures] = mean[measures].div(counts, axis=0)
    return mean.assign(rank=ALL)


def _with_mean_rank(table: pd.DataFrame, keys: list[str], shown: list[int]) -> pd.DataFrame:
    """The rows of the ranks that are shown, and the mean of all ranks."""
    own = _of(table, shown).astype({"rank": "str"})
    return pd.concat([_mean_rank(table, keys), own], ignore_index=True) if len(shown) > 1 else own


def _across_steps(run: Run, ranks: list[int]) -> pd.DataFrame:
    idle = run[results.IDLE]
    idlest = idle.groupby("step")["idle_us"].sum().nlargest(CHART_STEPS).index
    return _with_mean_rank(idle[idle["step"].isin(idlest)], ["cause"], ranks)


def _places(run: Run, ranks: list[int], steps: Steps) -> pd.DataFrame:
    keys = ["cause", *PLACE]
    table = _with_mean_rank(_by_step(run, run[results.IDLE_PLACES], keys, steps), keys, ranks)
    table = table.sort_values("idle_us", ascending=False)
    return _labelled(table.groupby(["rank", "step"]).head(MOST_PLACES))


def _gaps(run: Run, ranks: list[int], steps: Steps) -> pd.DataFrame:
    """The longest, with links to their places on the timeline."""
    gaps = _of(run[results.IDLE_GAPS], ranks)
    gaps = gaps.assign(length_us=gaps["end_us"] - gaps["start_us"]).sort_values("length_us", ascending=False)
    links = links_to_spans(run, gaps)
    gaps = _labelled(
        gaps.assign(link=links, on_rank=gaps["rank"], in_step=gaps["step"].mask(gaps["step"] < 0))
    )
    gaps = pd.concat([gaps.astype({"rank": "str"}), gaps.assign(rank=ALL)] if len(ranks) > 1 else [gaps])
    return (
        steps.with_mean(gaps, gaps)
        .groupby(["rank", "step"])
        .head(MOST_GAPS)
        .drop(columns=["start_us", "end_us"])
    )


def _queue(run: Run, ranks: list[int], steps: Steps) -> pd.DataFrame:
    """Curves cannot be averaged, so the typical step and the first rank stand for all."""
    queue = _of(run[results.QUEUE], ranks)
    if queue.empty:
        return queue
    began_us = queue.groupby(["rank", "step"])["start_us"].transform("min")
    queue = queue.assign(time_us=queue["start_us"] - began_us).drop(columns=["start_us", "end_us"])
    lengths = queue.groupby("step")["time_us"].max().sort_values()
    queue = steps.with_mean(queue, queue[queue["step"] == lengths.index[(len(lengths) - 1) // 2]])
    first = queue[queue["rank"] == queue["rank"].min()].assign(rank=ALL)
    return pd.concat([first, queue.astype({"rank": "str"})])


@charts.spec
def _cause_bars() -> alt.Chart:
    return (
        charts.chart()
        .mark_bar(height=16, cursor="pointer")
        .encode(
            y=alt.Y("label:N", sort=None, axis=alt.Axis(title=None, ticks=False, domain=False)),
            x=alt.X("idle_us:Q", axis=charts.axis("idle_us", say("Idle time per step"))),
            color=charts.colour_by("cause", IDLE_CAUSES),
            opacity=charts.dimmed_unless_picked(),
            tooltip=charts.tooltips(label=say("Cause"), idle_us=say("Idle")),
        )
        .properties(height=alt.Step(24))
    )


@charts.spec
def _stacked(key: str, title: Message) -> alt.Chart:
    return (
        charts.chart()
        .transform_calculate(place=f"indexof({list(IDLE_CAUSES)}, datum.cause)")
        .mark_bar(cursor="pointer")
        .encode(
            x=alt.X(f"{key}:O", axis=charts.rank_axis(title)),
            y=alt.Y("idle_us:Q", axis=charts.axis("idle_us", say("Idle time"))),
            color=charts.colour_by("cause", IDLE_CAUSES),
            order="place:Q",
            opacity=charts.dimmed_unless_picked(),
            tooltip=charts.tooltips(**{key: title}, label=say("Cause"), idle_us=say("Idle")),
        )
        .properties(height=180)
    )


@charts.spec
def _over_the_step(measure: str, title: Message, least_top: int) -> alt.Chart:
    """The axis reaches at least to `least_top`, so that a short queue looks short."""
    return (
        charts.chart()
        .mark_area(interpolate="step-after", color="var(--heat-3)")
        .encode(
            x=alt.X(
                "time_us:Q",
                axis=charts.axis("time_us", say("Since the step's first kernel")),
                scale=alt.Scale(nice=False),
            ),
            y=alt.Y(
                f"{measure}:Q",
                axis=charts.axis(measure, title),
                stack=None,
                scale=alt.Scale(domain={"unionWith": [0, least_top]}),
            ),
            tooltip=charts.tooltips(
                time_us=say("Time into the step"),
                delay_us=say("Launch to start"),
                depth=say("Kernels in the queue"),
            ),
        )
        .properties(height=140)
    )
