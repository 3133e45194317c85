"""Which steps count, and why the others do not. A Job and a Run both choose their rows by this."""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal, TypeVar

import pandas as pd

Key = TypeVar("Key")
Standing = Literal["counted", "set-aside", "other-phase"]
"""A step is set aside if the capture distorts it, and a warning says how. The tables keep every step."""


def standings(
    steps: Iterable[int], set_aside: Collection[int], phases: Mapping[int, str], phase: str | None
) -> dict[int, Standing]:
    """Each step's standing in figures that cover this phase of a serving engine. A training job has no phases."""
    return {
        step: "set-aside" if step in set_aside else "counted" if phases.get(step) == phase else "other-phase"
        for step in sorted({*steps, *phases})
    }


def counted(standings: Mapping[int, Standing]) -> list[int]:
    return [step for step, standing in standings.items() if standing == "counted"]


def rows_within(tables: Mapping[Key, pd.DataFrame], steps: Collection[int]) -> dict[Key, pd.DataFrame]:
    """The tables without the rows of other steps. What belongs to no step stays."""
    return {
        key: rows[rows["step"].isin(steps) | rows["step"].isna()].reset_index(drop=True)
        if "step" in rows
        else rows
        for key, rows in tables.items()
    }
