"""Two runs side by side, and how finely they can be compared."""

from dataclasses import dataclass
from statistics import fmean

import pandas as pd

from reportgen.errors import ReportgenError
from reportgen.model.run import Run, in_phase, phases_of, within_headline
from reportgen.model.tables import results
from reportgen.model.tables.table import Table

KEYS = ["rank", "step"]


@dataclass(frozen=True)
class Side:
    run: Run
    breakdown: pd.DataFrame  # of the ranks and steps that are compared

    @property
    def step_us(self) -> float:
        return fmean(self.run.info.step_times_us)

    def rows(self, table: Table) -> pd.DataFrame:
        """A table's rows for the compared ranks and steps."""
        return self.run[table].merge(self.breakdown[KEYS])


@dataclass(frozen=True)
class Pair:
    old: Side
    new: Side
    operators_match: bool  # the same platform and world size
    ranks_match: bool  # and each rank plays the same part in both

    @property
    def change_us(self) -> float:
        return self.new.step_us - self.old.step_us


def with_like_steps(base: Run, run: Run) -> Run:
    """The baseline in the run's serving phase. Refuses one whose steps are another thing than the run's."""
    if run.info.phase != base.info.phase and run.info.phase in phases_of(base).values():
        return in_phase(base, str(run.info.phase))
    old, new = base.info.step_kind, run.info.step_kind
    if old != new:
        raise ReportgenError(
            f"the runs cannot be compared: a step is {old} in the baseline, and {new} in the other. "
            "Capture both in the same way"
        )
    return base


def pair_up(base: Run, run: Run) -> Pair:
    old, new = (
        within_headline(each)[results.BREAKDOWN].dropna(subset="step_time_us") for each in (base, run)
    )
    operators_match = (base.info.platform, base.info.world_size) == (run.info.platform, run.info.world_size)
    layouts = {(each.tp, each.cp, each.dp, each.pp) for each in (base.layout, run.layout) if each.tp}
    shared = set(old["rank"].unique()) & set(new["rank"].unique())
    ranks_match = operators_match and len(layouts) <= 1 and bool(shared)
    if ranks_match:
        # A rank that one side lacks would move that side's average without anything having changed.
        old, new = old[old["rank"].isin(shared)], new[new["rank"].isin(shared)]
    return Pair(Side(base, old), Side(run, new), operators_match, ranks_match)
