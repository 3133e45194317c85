"""The diagnosis's evidence, for the pages that its findings link to."""

import altair as alt
import pandas as pd

from reportgen.model.run import Run
from reportgen.report import charts
from reportgen.report.scope import Steps
from reportgen.report.words import step_parts

EXCESS = {f"excess_{column}": swatch for column, swatch in step_parts("computing_us", "idle_us").items()}


def tables(run: Run, steps: Steps, ranks: list[int] | None = None) -> dict[str, pd.DataFrame]:
    """`own`, with the ranks that exceed their peers most first, and a pipeline's `stages`."""
    if "own_time" not in run.tables:
        return {}
    table = run.tables["own_time"]
    table = table if ranks is None else table[table["rank"].isin(ranks)]
    mean = table.groupby(["rank", "stage"], as_index=False).mean()
    if "rank_savings" in run.tables:
        mean = mean.merge(run.tables["rank_savings"], "left")
    table = (
        steps.with_mean(table, mean)
        if len(steps.captured) > 1
        else steps.with_mean(mean.astype({"step": int}), mean)
    )
    for part in ("own_us", "computing_us", "idle_us"):
        table[f"excess_{part}"] = table[part] - table[f"peer_{part}"]
    table = table.sort_values(["excess_own_us", "own_us"], ascending=False)
    if "stage_work" not in run.tables:
        return {"own": table.drop(columns="stage")}
    return {"own": table, "stages": run.tables["stage_work"]}


def excess_bars() -> alt.Chart:
    return (
        charts.stacked_parts(charts.chart().transform_filter("datum.charted"), EXCESS)
        .encode(
            x=alt.X("rank:O", axis=charts.rank_axis()),
            y=alt.Y("time_us:Q", axis=charts.axis("time_us", "More than its peers")),
            tooltip=charts.tooltips(
                rank="Rank", part="Part", time_us="More than its peers", own_us="Own time"
            ),
        )
        .properties(height=240)
    )
