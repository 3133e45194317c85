"""Keeps a page light: which ranks and steps it embeds when it cannot hold them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reportgen.layout import coordinates
from reportgen.messages import Message, capitalized, say_plural
from reportgen.model.names import name_steps
from reportgen.model.run import Run
from reportgen.model.tables import results

ALL = "all"
"""The key of rows that are a mean over steps or ranks."""

CHART_RANKS = 128
MOST_STEPS = 100
TELLING_COLUMNS = ["computing_us", "exposed_communication_us", "free_us"]


@dataclass(frozen=True)
class Steps:
    """The steps that a page offers: the mean over all of them, and as many single ones as fit."""

    captured: tuple[int, ...]
    single: tuple[int, ...]

    @property
    def options(self) -> list[tuple[str, Message]]:
        singles = [(str(step), capitalized(name_steps([step]))) for step in self.single]
        mean = say_plural("Mean of {count:,} step", "Mean of {count:,} steps", len(self.captured))
        return singles if len(self.captured) == 1 else [(ALL, mean), *singles]

    @property
    def is_cut(self) -> bool:
        return len(self.single) < len(self.captured)

    def with_mean(self, table: pd.DataFrame, mean: pd.DataFrame) -> pd.DataFrame:
        """The rows of the single steps, and `mean`, under a `step` column of text."""
        singles = table[table["step"].isin(self.single)].astype({"step": "str"})
        if len(self.captured) == 1:
            return singles.reset_index(drop=True)
        return pd.concat([mean.assign(step=ALL), singles], ignore_index=True)


def steps_within(run: Run, rows_per_step: int, budget: int) -> Steps:
    """The slowest steps whose rows fit the budget."""
    captured = run.info.steps
    room = min(max(budget // max(rows_per_step, 1) - 1, 0), MOST_STEPS)
    if len(captured) <= max(room, 1):
        return Steps(captured, captured)
    slowest = run[results.BREAKDOWN].groupby("step")["step_time_us"].max().nlargest(room)
    return Steps(captured, tuple(sorted(slowest.index.tolist())))


def ranks_within(run: Run, limit: int, among: Sequence[int] | None = None) -> list[int]:
    """At most `limit` ranks: those that findings single out, then outliers, then an even sample."""
    ranks = list(run.info.ranks if among is None else among)
    if len(ranks) <= limit:
        return ranks
    named = [rank for finding in run.findings for rank in finding.ranks[: max(limit // 16, 1)]]
    sample = [ranks[index] for index in np.linspace(0, len(ranks) - 1, limit // 2).astype(int)]
    outliers = _most_unusual_first(run)
    allowed = set(ranks)
    wanted = [*named[: limit // 4], *outliers[: limit // 4], *sample, *outliers, *ranks]
    return sorted([rank for rank in dict.fromkeys(wanted) if rank in allowed][:limit])


def _most_unusual_first(run: Run) -> list[int]:
    """Ranks by their largest distance, in any part of any step, from the median of their pipeline stage."""
    if results.BREAKDOWN not in run:
        return []
    table = run[results.BREAKDOWN]
    layout = run.layout.layout()
    stage = coordinates(layout)["pp"][table["rank"]] if layout else np.zeros(len(table))
    medians = (
        table[TELLING_COLUMNS].groupby([table["step"], pd.Series(stage, table.index)]).transform("median")
    )
    distances = (table[TELLING_COLUMNS] - medians).abs().groupby(table["rank"]).max()
    places = distances.rank(ascending=False, method="first").min(axis=1)
    return list(places.sort_values(kind="stable").index.tolist())
