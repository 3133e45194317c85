"""Two runs side by side, and how finely they can be compared."""

from dataclasses import dataclass
from statistics import fmean

import pandas as pd

from reportgen.errors import ReportgenError
from reportgen.messages import Message, say
from reportgen.model.capture import UNMARKED_STEP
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

    @property
    def unlisted_ranks(self) -> set[int]:
        """Those with no kernel list."""
        return set(self.breakdown["rank"].tolist()) - set(self.rows(results.OPERATORS)["rank"].tolist())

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


def comparable_steps(base: Run, run: Run) -> list[tuple[Run, Run]]:
    """The two runs in each serving phase that they share, the run's main phase first; or else as they are."""
    old, new = by_phase(base), by_phase(run)
    if shared := [(old[phase], new[phase]) for phase in new if phase in old]:
        return shared
    if base.info.step_kind != run.info.step_kind:
        raise ReportgenError(
            f"the runs cannot be compared: a step is {_what_a_step_is(base)} in the baseline, and "
            f"{_what_a_step_is(run)} in the other. Capture both in the same way"
        )
    return [(base, run)]


def _what_a_step_is(run: Run) -> Message:
    if run.info.phase:
        return say("a {phase} step of a serving engine", phase=run.info.phase)
    if run.info.steps == (UNMARKED_STEP,):
        return say("the whole of a capture with no step marks")
    return say("a marked iteration")


def by_phase(run: Run) -> dict[str, Run]:
    """The run in each serving phase whose steps have a time, its main phase first."""
    main = {run.info.phase: run} if run.info.phase else {}
    others = {phase: in_phase(run, phase) for phase in sorted({*phases_of(run).values()} - {*main})}
    return {phase: each for phase, each in (main | others).items() if any(each.info.step_times_us)}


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
