"""The Host page's part on a serving engine: each phase by itself."""

from __future__ import annotations

import pandas as pd

from reportgen.messages import say
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Section
from reportgen.report.words import Swatch

MOST_POINTS = 3000
PHASES = {
    "prefill": Swatch(say("Prefill"), "var(--kind-1)", say("Steps that process prompts.")),
    "decode": Swatch(say("Decode"), "var(--kind-2)", say("Steps that generate a token for each request.")),
    "mixed": Swatch(say("Mixed"), "var(--kind-3)", say("Steps that do both.")),
    "other": Swatch(say("Other"), "var(--rule-strong)", say("Steps of another mode that the engine names.")),
}


def section(run: Run) -> Section:
    if results.SERVING_STEPS not in run:
        return Section({"phases": {}})
    steps = run[results.SERVING_STEPS].astype({"requests": float, "tokens": float})
    # Tensor-parallel ranks all hold the same batch, so the largest stands for the step.
    steps = steps.groupby("step").agg(
        {"phase": "first", "requests": "max", "tokens": "max", "gap_us": "mean"}
    )
    steps["time_us"] = run[results.BREAKDOWN].groupby("step")["step_time_us"].max()
    steps = steps.dropna(subset="time_us").reset_index()
    phases = steps.groupby("phase", as_index=False).agg(
        step_count=("step", "size"),
        total_us=("time_us", "sum"),
        time_us=("time_us", "median"),
        request_count=("requests", "mean"),
        token_count=("tokens", "mean"),
        gap_us=("gap_us", "median"),
    )
    phases["rate_count"] = (phases["token_count"] * phases["step_count"] / phases["total_us"] * 1e6).round()
    steps["colour"] = steps["phase"].where(steps["phase"].isin(PHASES), "other")
    points = steps.iloc[:: -(-len(steps) // MOST_POINTS)]
    points = pd.concat([points, steps.nlargest(MOST_POINTS // 10, "time_us")]).drop_duplicates("step")
    return Section(
        {
            "phases": {phase: PHASES[phase] for phase in sorted(set(steps["colour"]))},
            "batches": len(steps),
            "plotted": len(points),
        },
        {"phases": phases.sort_values("total_us", ascending=False), "batches": points},
        {"batches": _by_batch()},
    )


@charts.spec
def _by_batch() -> alt.Chart:
    return (
        charts.chart()
        .transform_calculate(size="datum.tokens || datum.requests")
        .mark_point(filled=True, size=50, opacity=0.7)
        .encode(
            x=alt.X(
                "size:Q", scale=alt.Scale(type="log"), axis=charts.axis("size", say("Tokens in the batch"))
            ),
            y=alt.Y("time_us:Q", scale=alt.Scale(type="log"), axis=charts.axis("time_us", say("Step time"))),
            color=charts.colour_by("colour", PHASES),
            tooltip=charts.tooltips(
                step=say("Step"),
                phase=say("Phase"),
                requests=say("Requests"),
                tokens=say("Tokens"),
                time_us=say("Time"),
            ),
        )
        .properties(height=220)
    )
