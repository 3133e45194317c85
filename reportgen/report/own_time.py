"""The diagnosis's evidence, for the pages that its findings link to."""

from __future__ import annotations

import pandas as pd

from reportgen.messages import say
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.fixes import fixes_of
from reportgen.report.scope import Steps
from reportgen.report.words import step_parts

EXCESS = {f"excess_{column}": swatch for column, swatch in step_parts("computing_us", "idle_us").items()}


def tables(run: Run, steps: Steps, ranks: list[int] | None = None) -> dict[str, pd.DataFrame]:
    """`own`, with the ranks that exceed their peers most first; a pipeline's `stages`; and the `fixes`."""
    data = {
        "fixes": fixes_of(run).drop(columns="link"),
        "stages": run[results.STAGE_WORK],
    }
    if results.OWN_TIME in run and (len(run.info.ranks) > 1 or run.info.missing_ranks):
        table = run[results.OWN_TIME]
        table = table if ranks is None else table[table["rank"].isin(ranks)]
        table = steps.with_mean(table, table.groupby(["rank", "stage"], as_index=False).mean())
        for part in ("own_us", "computing_us", "idle_us"):
            table[f"excess_{part}"] = table[part] - table[f"peer_{part}"]
        table = table.sort_values(["excess_own_us", "own_us"], ascending=False)
        data["own"] = table if results.STAGE_WORK in run else table.drop(columns="stage")
    return {name: table for name, table in data.items() if len(table)}


def excess_bars(step_us: float) -> charts.Spec:
    """The axis reaches at least a tenth of the step, so that noise does not look like a fault."""
    return charts.with_domains(_excess_bars(), y={"unionWith": [0, step_us / 10]})


@charts.spec
def _excess_bars() -> alt.Chart:
    return (
        charts.stacked_parts(charts.chart().transform_filter("datum.charted"), EXCESS)
        .encode(
            x=alt.X("rank:O", axis=charts.rank_axis()),
            y=alt.Y("time_us:Q", axis=charts.axis("time_us", say("Excess over its peers"))),
            tooltip=charts.tooltips(
                rank=say("Rank"),
                part=say("Part"),
                time_us=say("Excess over its peers"),
                own_us=say("Own time"),
            ),
        )
        .properties(height=240)
    )
