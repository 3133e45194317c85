"""The per-rank figures that the verdict, the layout and the breakdown all show."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen import layout, units
from reportgen.model.names import name_ranks
from reportgen.model.run import Run
from reportgen.model.step_parts import with_own_time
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
    breakdown = with_own_time(run.tables["breakdown"])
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


def by_rank(figures: pd.DataFrame, world: int) -> dict[str, NDArray[np.float64]]:
    """One step's indicators as the layout takes them: indexed by rank, NaN where a rank has no data."""
    indexed = figures.set_index("rank").reindex(range(world))
    return {key: indexed[column].to_numpy(float) for key, column in COLUMNS.items()}


def imbalance_advice(figures: pd.DataFrame) -> list[str]:
    """A sentence for each part of the step that differs between ranks by over 5% of their device time."""
    figures = figures.set_index("rank")
    sentences = []
    for key, spread in layout.imbalance({k: figures[c].to_numpy(float) for k, c in COLUMNS.items()}).items():
        times = figures[COLUMNS[key]].dropna()
        least, most = (times.index[int(position)] for position in (times.argmin(), times.argmax()))
        sentences.append(
            f"{TERMS[COLUMNS[key]].label} differs by {units.duration(spread)} between ranks: from "
            f"{units.duration(times.min())} on {name_ranks([least])} "
            f"to {units.duration(times.max())} on {name_ranks([most])}."
        )
    return sentences
