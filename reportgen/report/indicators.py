"""The per-rank figures that the verdict, the layout and the breakdown all show."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from reportgen import layout, units
from reportgen.arrays import Floats
from reportgen.messages import Message, say
from reportgen.model.run import Run
from reportgen.model.step_parts import with_own_time
from reportgen.model.tables import results
from reportgen.report.scope import Steps
from reportgen.report.words import TERMS, step_parts

COLUMNS = {
    "computing": "computing_us",
    "notOverlapped": "exposed_communication_us",
    "free": "free_us",
    "communication": "communication_us",
    "overlapped": "overlapped_us",
    "pureComputing": "pure_computing_us",
    "preparing": "preparing_us",
    "stage": "stage_us",
    "bubble": "bubble_us",
    "excludeReceive": "exclude_receive_us",
    "npuTime": "device_us",
    "computingRatio": "computing_share",
    "communicationRatio": "communication_share",
}
"""The column that holds each of the layout's indicators."""

STACK = step_parts("pure_computing_us", "overlapped_us", "exposed_communication_us", "idle_us")


def rank_figures(run: Run, steps: Steps) -> pd.DataFrame:
    """A row for each rank and offered step, with every indicator."""
    breakdown = with_own_time(run[results.BREAKDOWN])
    if results.OWN_TIME in run:
        # The diagnosis has taken out the waits that pass for idle time.
        own = run[results.OWN_TIME][["rank", "step", "own_us"]]
        breakdown = breakdown.drop(columns="own_us").merge(own, "left")
    table = steps.with_mean(breakdown, breakdown.groupby("rank", as_index=False).mean())
    table["exclude_receive_us"] = (table["exposed_communication_us"] - table["bubble_us"]).clip(lower=0)
    recorded = {key: table[column].to_numpy() for key, column in COLUMNS.items() if column in table}
    derived = layout.rank_indicators(recorded)
    for key in ("pureComputing", "npuTime"):
        table[COLUMNS[key]] = derived[key]
    for key in ("computingRatio", "communicationRatio"):
        table[COLUMNS[key]] = derived[key] / 100
    table["preparing_us"] = table["preparing_us"].clip(lower=0)
    return table


def by_step_and_rank(figures: pd.DataFrame, world: int) -> dict[str, Mapping[str, Floats]]:
    """For each step, the columns as the layout takes them: indexed by rank, NaN where a rank has no data."""
    places, steps = pd.factorize(figures["step"])
    columns = figures.drop(columns=["step", "rank"])
    grid = np.full((len(steps), columns.shape[1], world), np.nan)
    grid[places, :, figures["rank"].to_numpy()] = columns.to_numpy(float)
    return {
        step: dict(zip(columns.columns.tolist(), values, strict=True))
        for step, values in zip(steps, grid, strict=True)
    }


def imbalance_advice(indicators: Mapping[str, Floats]) -> list[Message]:
    """A sentence for each part of the step that differs between ranks by over 5% of their device time."""
    sentences = []
    for key, spread in layout.imbalance(indicators).items():
        times = indicators[key]
        least, most = int(np.nanargmin(times)), int(np.nanargmax(times))
        sentences.append(
            say(
                "{part} differs by {spread} between ranks: from {least} on rank {low} to {most} on rank {high}.",
                part=TERMS[COLUMNS[key]].label,
                spread=units.duration(spread),
                least=units.duration(times[least]),
                low=least,
                most=units.duration(times[most]),
                high=most,
            )
        )
    return sentences
