"""What the rules of the diagnosis look at, and what they may need of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
from msgspec import structs

from reportgen.analysis.diagnosis import room
from reportgen.analysis.diagnosis.cluster.ops import ops_in_context
from reportgen.analysis.diagnosis.pipeline.model import Pipeline, pipeline_of
from reportgen.analysis.diagnosis.prices import Key, Option, Prices, Saved
from reportgen.analysis.diagnosis.program import Program
from reportgen.analysis.diagnosis.replay import Replay, Scenario
from reportgen.analysis.memory_budget import memory_budget
from reportgen.analysis.rules import Context, Need
from reportgen.arrays import Floats
from reportgen.messages import NOTHING, Message, say
from reportgen.model.tables import digested
from reportgen.plan.action import Setup

MEGATRON_GROUPS = frozenset({"dp_cp", "embd"})


@dataclass
class Case(Context):
    replay: Replay
    own_time: pd.DataFrame  # its rows are those of the program's steps
    stages: "pd.Series[int]"
    prices: Prices
    scenario: Scenario
    """The step that changes start from. Stragglers are fixed in it once found, so their delay is not found twice."""
    trusted: bool = True
    """Whether replayed savings may be shown. If not, a finding states only the time at stake."""
    update_steps: list[int] = field(default_factory=list)  # under gradient accumulation
    explained_steps: set[int] = field(default_factory=set)  # those in which alone some rank is slow
    slow_steps: set[int] = field(default_factory=set)
    options: list[Option] = field(default_factory=list)  # the actions that rules have found for the plan

    @property
    def program(self) -> Program:
        return self.replay.program

    @cached_property
    def step_count(self) -> int:
        return self.own_time["step"].nunique()

    @cached_property
    def inside_ranks(self) -> list[Option]:
        return [
            self.if_it_fits(option, room.needed_bytes(self.job, self._budget, option))
            for option in self.prices.options(self.job)
        ]

    @cached_property
    def _budget(self) -> pd.DataFrame:
        return memory_budget(self.job)

    def if_it_fits(self, option: Option, more_bytes: "pd.Series[float] | float") -> Option:
        return room.if_it_fits(self._budget, option, more_bytes)

    @cached_property
    def ops(self) -> pd.DataFrame:
        return ops_in_context(self.job, self.replay)

    @cached_property
    def setup(self) -> Setup:
        """Captures that do not show the framework may still show Megatron's own process groups."""
        origin = next(iter(self.job.origins.values()))
        if origin.framework is None and not MEGATRON_GROUPS.isdisjoint(self.job.roles.values()):
            origin = structs.replace(origin, framework="megatron")
        return Setup(origin, bool(self.job.holders_of(digested.BACKWARD)))

    def best_of(self, *actions: str) -> Option | None:
        """Of the advised options with these actions, the one that saves most, unless that is next to nothing."""
        options = [each for each in self.options if each.action in actions and each.is_advised]
        if not options or not self.trusted:
            return next(iter(options), None)
        savings_us = self.replay.savings(self.replay.recorded, map(self.changed_by, options))
        return options[savings_us.argmax()] if self.matters(savings_us.max()) else None

    def changed_by(self, option: Option) -> Scenario:
        """The recorded step after this action alone."""
        if option.change:
            return option.change(self.replay.recorded)
        return self.prices.applied(self.replay.recorded, self.prices.saved([(option.action, option.setting)]))

    @cached_property
    def pipeline(self) -> Pipeline | None:
        return pipeline_of(self.job, self.replay)

    def at_points(self, by_step: "pd.Series[Any]") -> Floats:
        """A value for each rank and step, repeated for each of its points."""
        values: Floats = by_step.to_numpy()[self.program.points["of_step"]]
        return values

    def totals(self, positions: Floats) -> "pd.Series[float]":
        """For each rank and step, the position of its end."""
        return pd.Series(positions[self.program.steps["end"]])

    def savings(self, changes: Sequence[Scenario]) -> Sequence[float] | None:
        return self.replay.savings(self.scenario, changes).tolist() if self.trusted else None

    def after(self, keys: Sequence[Key], *, given: Sequence[Key] = ()) -> Scenario:
        """The step after these actions inside the ranks, beyond what the given ones save.

        A straggler's or a slow step's own excess is a finding already, so only what all peers save counts.
        """
        both, before = self.prices.saved([*keys, *given]), self.prices.saved(given)
        table = self.own_time[["stage", "step"]].assign(
            own_us=both.own_us - before.own_us, computing_us=both.computing_us - before.computing_us
        )
        least = table.groupby(["stage", "step"])["own_us"].transform("idxmin")
        saved = table.loc[least, ["own_us", "computing_us"]].set_axis(table.index)
        is_slow = table["step"].isin(self.slow_steps)
        saved[is_slow] = saved[is_slow].clip(upper=saved[~is_slow].median(), axis=1)
        return self.prices.applied(
            self.scenario, Saved(saved["own_us"].to_numpy(), saved["computing_us"].to_numpy())
        )

    def worth(self, base: Scenario, changes: Iterable[Scenario], at_stake_us: Sequence[float]) -> list[float]:
        """For rules that choose between changes: what each saves, or what is at stake if the replay cannot tell."""
        return list(self.replay.savings(base, changes).tolist() if self.trusted else at_stake_us)


def _is_pipelined(case: Case) -> bool:
    layout = case.job.resolution.layout
    return case.stages.nunique() > 1 or (layout is not None and layout.pp > 1)


def _has_kernels(case: Case) -> bool:
    return bool(len(case.job[digested.OPERATORS])) and not case.job.records.work_on_host


def _kernel_scope(case: Case) -> Message:
    is_partial = len(case.job.holders_of("kernels")) < len(case.job.origins)
    return say("on the ranks that list kernels") if is_partial else NOTHING


PIPELINE = Need(_is_pipelined)
DEVICE_KERNELS = Need(_has_kernels, scope=_kernel_scope)
NPU_KERNELS = Need[Case](
    lambda case: _has_kernels(case) and case.job.platform == "ascend", scope=_kernel_scope
)
REPLAY = Need[Case](lambda case: case.trusted, say("needs a replay of the whole job"))
NO_PEERS = say("no two profiled ranks run the same pipeline stage")
PEERS = Need[Case](lambda case: not case.stages.is_unique, NO_PEERS)
