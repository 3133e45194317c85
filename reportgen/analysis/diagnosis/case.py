"""What every question is asked of, and what it answers with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.replay import Replay, Scenario
from reportgen.model.cluster import Cluster
from reportgen.model.run import Finding, grade

NO_REPLAY = "needs a replay of the whole job"
NO_PEERS = "no two captured ranks run the same pipeline stage"
ONE_STAGE = "only one pipeline stage was captured"
SMALLEST_SHARE = 0.015
"""A gain below this share of the step is not worth a finding."""


@dataclass(frozen=True)
class Case:
    cluster: Cluster
    replay: Replay
    stages: "pd.Series[int]"
    step_us: float
    trusted: bool
    """Whether replayed savings may be shown. If not, a finding states only the time at stake."""

    @property
    def rows(self) -> pd.DataFrame:
        return self.replay.rows

    @property
    def step_count(self) -> int:
        return len(self.cluster.steps)

    def worth(self, base: Scenario, changes: Iterable[Scenario], at_stake_us: Sequence[float]) -> list[float]:
        """What each change wins in a step, or what is at stake where the replay cannot tell."""
        return list(self.replay.savings(base, changes).tolist() if self.trusted else at_stake_us)

    def matters(self, worth_us: float) -> bool:
        return worth_us >= min(SMALLEST_SHARE, self.cluster.settings.thresholds.medium_share) * self.step_us

    def outcome(self, change: str, worth_us: float) -> str:
        if not self.trusted:
            return "What a fix would win cannot be estimated from this capture."
        before, after = units.duration(self.step_us), units.duration(max(self.step_us - worth_us, 0))
        return f"{change}, the step would fall from {before} to about {after}."

    def finding(self, worth_us: float, **fields: Any) -> Finding:
        fields["saving_us" if self.trusted else "at_stake_us"] = float(worth_us)
        severity = grade(worth_us, self.step_us, self.cluster.settings.thresholds)
        return Finding(severity=severity, **fields)


@dataclass(frozen=True)
class Answer:
    findings: tuple[Finding, ...] = ()
    repaired: Scenario | None = None  # what the later questions start from
    alternatives: dict[str, float] = field(default_factory=dict)  # other remedies, with what they win
    not_checkable: str = ""
