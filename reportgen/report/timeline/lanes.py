"""Which ranks and steps the timeline holds, and which of them it opens with."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from reportgen.layout import coordinates, groups
from reportgen.model.run import Run, phases_of
from reportgen.model.tables import results
from reportgen.report.scope import ranks_within

OPENING_LANES = 16
HELD_LANES = 96
GROUP_LANES = 16
GROUP_TYPES = ("pp", "tp", "dp")


def lanes_of(run: Run, ranks: list[int], further: Sequence[int] = ()) -> pd.DataFrame:
    """A row for each rank held, the most relevant first, with its stage and the number of each group.

    The further ranks are held only in some steps.
    """
    layout = run.layout.layout()
    members = {kind: groups(layout)[kind] for kind in GROUP_TYPES} if layout else {}
    numbers = {kind: np.argsort(rows, axis=None) // rows.shape[1] for kind, rows in members.items()}

    def peers(rank: int, kind: str) -> list[int]:
        return ranks_within(run, GROUP_LANES, members[kind][numbers[kind][rank]].tolist()) if layout else []

    def first(limit: int, wanted: list[int]) -> list[int]:
        present = set(ranks)
        return [rank for rank in dict.fromkeys(wanted) if rank in present][:limit]

    blamed = first(4, [rank for finding in run.findings for rank in finding.ranks[:2]])
    leading = first(OPENING_LANES, [*blamed, *_critical_ranks(run)])
    sample = ranks_within(run, OPENING_LANES, ranks)
    anchors = blamed or [*leading, *ranks_within(run, 4, ranks)][:1]
    opening = first(OPENING_LANES, [*leading, *anchors, *peers(anchors[0], "pp"), *sample])
    related = [peer for rank in anchors for kind in GROUP_TYPES for peer in peers(rank, kind)]
    wanted = [*opening, *related, *_critical_ranks(run), *ranks_within(run, HELD_LANES, ranks)]
    usual = first(HELD_LANES, wanted)
    held = list(dict.fromkeys([*usual, *further]))
    return pd.DataFrame(
        {
            "rank": held,
            "usual": np.isin(held, usual),
            "opening": np.isin(held, opening),
            "stage": coordinates(layout)["pp"][held] if layout and layout.pp > 1 else None,
            **{kind: number[held] for kind, number in numbers.items()},
        }
    )


def step_times(run: Run) -> "pd.Series[float]":
    return run[results.BREAKDOWN].groupby("step")["step_time_us"].max()


def steps_by_interest(run: Run, steps: Sequence[int]) -> list[int]:
    """The slowest first. The serving phases take turns, beginning with the headline's."""
    slowest = step_times(run).reindex(sorted(steps)).sort_values(ascending=False, kind="stable").index
    phases = pd.Series(phases_of(run), dtype="str").reindex(slowest, fill_value="")
    turns = 2 * phases.groupby(phases).cumcount() + (phases != run.info.phase)
    return list(turns.sort_values(kind="stable").index.tolist())


def _critical_ranks(run: Run) -> list[int]:
    """The ranks on the critical path, those that hold most of it first."""
    if results.CRITICAL_PATH not in run:
        return []
    path = run[results.CRITICAL_PATH]
    held_us = (path["end_us"] - path["start_us"]).groupby(path["rank"]).sum()
    return list(held_us.sort_values(ascending=False, kind="stable").index.tolist())
