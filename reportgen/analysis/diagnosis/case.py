"""What every question is asked of, and what it answers with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.program import Program
from reportgen.analysis.diagnosis.replay import Replay, Scenario
from reportgen.arrays import Floats
from reportgen.model.job import Job
from reportgen.model.run import Finding, grade
from reportgen.model.tables.table import Table

NO_REPLAY = "needs a replay of the whole job"
NO_PEERS = "no two captured ranks run the same pipeline stage"
ONE_STAGE = "only one pipeline stage was captured"
NO_ESTIMATE = "What a fix would win cannot be estimated from this capture."
SMALLEST_SHARE = 0.015
"""A gain below this share of the step is not worth a finding."""


@dataclass(frozen=True)
class Case:
    job: Job
    replay: Replay
    own_time: pd.DataFrame  # its rows are those of the program's steps
    stages: "pd.Series[int]"
    step_us: float
    trusted: bool
    """Whether replayed savings may be shown. If not, a finding states only the time at stake."""

    @property
    def program(self) -> Program:
        return self.replay.program

    @cached_property
    def step_count(self) -> int:
        return self.own_time["step"].nunique()

    def at_points(self, by_step: "pd.Series[Any]") -> Floats:
        """A value for each rank and step, repeated for each of its points."""
        values: Floats = by_step.to_numpy()[self.program.points["of_step"]]
        return values

    def totals(self, positions: Floats) -> "pd.Series[float]":
        """For each rank and step, the position of its end."""
        return pd.Series(positions[self.program.steps["end"]])

    def worth(self, base: Scenario, changes: Iterable[Scenario], at_stake_us: Sequence[float]) -> list[float]:
        """What each change wins in a step, or what is at stake where the replay cannot tell."""
        return list(self.replay.savings(base, changes).tolist() if self.trusted else at_stake_us)

    def matters(self, worth_us: float) -> bool:
        return worth_us >= min(SMALLEST_SHARE, self.job.settings.thresholds.medium_share) * self.step_us

    def outcome(self, change: str, worth_us: float) -> str:
        return self.estimate(change, worth_us) if self.trusted else NO_ESTIMATE

    def estimate(self, change: str, worth_us: float) -> str:
        before, after = units.duration(self.step_us), units.duration(max(self.step_us - worth_us, 0))
        return f"{change}, the step would fall from {before} to about {after}."

    def finding(self, worth_us: float, *, is_estimate: bool | None = None, **fields: Any) -> Finding:
        """The worth is an estimate if the replay is trusted, unless told otherwise."""
        is_estimate = self.trusted if is_estimate is None else is_estimate
        fields["saving_us" if is_estimate else "at_stake_us"] = float(worth_us)
        fields.setdefault("severity", grade(worth_us, self.step_us, self.job.settings.thresholds))
        return Finding(**fields)


@dataclass(frozen=True)
class State:
    """What the earlier questions leave to the next."""

    scenario: Scenario  # with slow ranks mended, so that their delay is not found twice
    findings: tuple[Finding, ...] = ()
    explained_steps: frozenset[int] = frozenset()  # those in which alone some rank is slow
    slow_steps: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Answer:
    findings: tuple[Finding, ...] = ()
    repaired: Scenario | None = None
    explained_steps: frozenset[int] = frozenset()
    slow_steps: frozenset[int] = frozenset()
    tables: dict[Table, pd.DataFrame] = field(default_factory=dict)
    not_checkable: str = ""
