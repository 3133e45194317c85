"""The plan: the action that saves most, then the best on top of it, and so on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import PIPELINE, Case
from reportgen.analysis.diagnosis.pipeline import actions as pipeline_actions
from reportgen.analysis.diagnosis.pipeline.model import Rescheduling, Stages
from reportgen.analysis.diagnosis.prices import Key, Option
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.messages import NOTHING, Message, say, sentences
from reportgen.model.run import GainType, Plan, PlannedAction, Result
from reportgen.model.tables import digested, results

MOST_ACTIONS = 6
SMALLEST_SHARE = 0.02
"""Of the step that the earlier actions leave."""
ABOUT_AS_MUCH = 0.9
"""Of actions that save this share of the best one's saving, the first in the list is the simplest to make."""
BEFORE_THE_SCHEDULE = 0.05
"""An action that saves this share comes before any change to a pipeline's schedule, which has to fit the work."""


class Times(NamedTuple):
    """Of a step that takes `samples` times today's samples."""

    step_us: float
    unprofiled_us: float
    samples: float

    @property
    def for_todays_samples(self) -> "Times":
        return Times(self.step_us / self.samples, self.unprofiled_us / self.samples, 1)


class Planner:
    """`step_us` is the headline's step time, which may cover more steps than the diagnosis compares."""

    def __init__(self, case: Case, step_us: float) -> None:
        self._case, self._scale = case, step_us / case.step_us
        self.options = [*case.inside_ranks, *case.options]
        self._recorded_us = self._replayed_us([case.replay.recorded])[0]
        self._times: dict[frozenset[Option], Times] = {}
        self._stages: dict[tuple[frozenset[Option], bool], Stages] = {}
        self._to_measured = 1.0
        if timed_us := case.job.timed_step_us:
            # What each rank's fit of the overhead leaves unexplained, such as noise, is spread evenly.
            self._to_measured = timed_us / (self.times([[]])[0].unprofiled_us or timed_us)
        self.options += self._reschedulings([])

    def times(self, sets: Iterable[Iterable[Option]]) -> list[Times]:
        wanted = list(map(frozenset, sets))
        if new := [
            each for each in dict.fromkeys(map(_on_todays_schedule, wanted)) if each not in self._times
        ]:
            profiled = self._steps_us(new, unprofiled=False)
            unprofiled = self._steps_us(new, unprofiled=True) if self._case.prices.has_hosts else profiled
            for each, *both in zip(new, profiled, unprofiled, strict=True):
                samples = float(np.prod([option.samples for option in each]))
                self._times[each] = Times(both[0], min(both), samples)
        self._times |= {each: self._rescheduled(each) for each in wanted if each not in self._times}
        found = (self._times[each] for each in wanted)
        return [each._replace(unprofiled_us=each.unprofiled_us * self._to_measured) for each in found]

    def _scenario(self, chosen: frozenset[Option], *, unprofiled: bool) -> tuple[Scenario, float]:
        """The step after these actions, and what the host still needs in it."""
        case = self._case
        keys = [(option.action, option.setting) for option in chosen if option.change is None]
        saved = case.prices.saved(keys, unprofiled=unprofiled)
        changed = case.prices.applied(case.replay.recorded, saved)
        for option in self.options:
            changed = option.change(changed) if option.change and option in chosen else changed
        return changed, saved.host_us

    def _steps_us(self, sets: Sequence[frozenset[Option]], *, unprofiled: bool) -> list[float]:
        case, hosts_us = self._case, []

        def scenario(chosen: frozenset[Option]) -> Scenario:
            changed, host_us = self._scenario(chosen, unprofiled=unprofiled)
            hosts_us.append(host_us)
            return changed

        steps_us = case.step_us + self._replayed_us(map(scenario, sets)) - self._recorded_us
        # No step is shorter than its host's own work, wherever the change was made.
        return list(
            (np.fmax(steps_us, np.minimum(hosts_us, case.step_us)).clip(min=0) * self._scale).tolist()
        )

    def _stages_after(self, chosen: Iterable[Option], *, unprofiled: bool) -> Stages:
        key = _on_todays_schedule(chosen), unprofiled and self._case.prices.has_hosts
        if key not in self._stages and (pipeline := self._case.pipeline):
            self._stages[key] = pipeline.stages(self._scenario(key[0], unprofiled=key[1])[0])
        return self._stages[key]

    def _rescheduled(self, chosen: frozenset[Option]) -> Times:
        change, before = _rescheduling(chosen), self._times[_on_todays_schedule(chosen)]
        step_us, unprofiled_us = (
            time_us + self._scale * self._stages_after(chosen, unprofiled=unprofiled).added_us(change)
            for time_us, unprofiled in ((before.step_us, False), (before.unprofiled_us, True))
        )
        return Times(step_us, min(step_us, unprofiled_us), before.samples * change.growth)

    def _reschedulings(self, chosen: Sequence[Option]) -> list[Option]:
        """The best split of layers depends on the actions before it."""
        if pipeline_actions.why_unpriced(self._case):
            return []
        stages = self._stages_after(chosen, unprofiled=True)
        known = {_key(each): each for each in self.options}
        return [
            known.get(_key(each), each)
            for each in pipeline_actions.options(self._case, stages, _rescheduling(chosen).growth)
            if each.action not in {one.action for one in chosen} and _may_follow(each, chosen)
        ]

    def _replayed_us(self, scenarios: Iterable[Scenario]) -> np.ndarray:
        """With no replay across ranks to trust, a step follows its longest own time and its exposed transfers."""
        case = self._case
        if case.trusted:
            return case.replay.step_times(scenarios)
        of_step, stalled_us = (case.replay.ops[column].to_numpy() for column in ("of_step", "stalled_us"))

        def longest_us(each: Scenario) -> float:
            exposed_us = np.bincount(of_step, np.minimum(stalled_us, each.transfer), len(case.own_time))
            own_us = case.totals(each.own).groupby(case.own_time["step"]).max().mean()
            return float(own_us + exposed_us.mean())

        return np.array(list(map(longest_us, scenarios)))

    def chosen(self) -> list[Option]:
        """Actions are ranked by what they save with no profiler attached."""
        chosen: list[Option] = []
        while len(chosen) < MOST_ACTIONS:
            open_ = [each for each in self.options if not each.rescheduling and _may_follow(each, chosen)]
            gains = self._gains(chosen, open_)
            # The last two places are open to the schedule's two actions in any case.
            if max(gains, default=0) < BEFORE_THE_SCHEDULE or len(chosen) >= MOST_ACTIONS - 2:
                open_ += self._reschedulings(chosen)
                gains = self._gains(chosen, open_)
            if not max(gains, default=0) > SMALLEST_SHARE:
                break
            wanted = max(ABOUT_AS_MUCH * max(gains), SMALLEST_SHARE)
            chosen.append(next(option for option, gain in zip(open_, gains, strict=True) if gain >= wanted))
        self.options += [each for each in chosen if each not in self.options]
        return chosen

    def _gains(self, chosen: Sequence[Option], options: Sequence[Option]) -> list[float]:
        """The share of the step that each option saves on top of those chosen."""
        now, *after = (
            each.for_todays_samples for each in self.times([chosen, *([*chosen, one] for one in options)])
        )
        return [
            (now.unprofiled_us - each.unprofiled_us)
            / (now.unprofiled_us or 1)
            * (each.step_us <= now.step_us)
            for each in after
        ]


def _key(option: Option) -> Key:
    return option.action, option.setting


def _on_todays_schedule(options: Iterable[Option]) -> frozenset[Option]:
    return frozenset(each for each in options if not each.rescheduling)


def _rescheduling(options: Iterable[Option]) -> Rescheduling:
    return Rescheduling.of_all([each.rescheduling for each in options if each.rescheduling])


def _may_follow(option: Option, chosen: Sequence[Option]) -> bool:
    """A plan enlarges the step once at most."""
    is_second_growth = option.samples > 1 and any(each.samples > 1 for each in chosen)
    return option.is_advised and option not in chosen and not is_second_growth


def with_plan(result: Result, case: Case, step_us: float) -> Result:
    planner = Planner(case, step_us)
    chosen, options = planner.chosen(), planner.options
    subsets = [
        [each for place, each in enumerate(chosen) if ticked >> place & 1]
        for ticked in range(1 << len(chosen))
    ]
    by_subset = [each.for_todays_samples for each in planner.times(subsets)]
    knows_overhead = case.prices.has_hosts and case.prices.can_price

    def columns(times: Sequence[Times]) -> dict[str, list[float | None]]:
        return {
            "step_time_us": [each.step_us for each in times],
            "unprofiled_step_time_us": [each.unprofiled_us if knows_overhead else None for each in times],
        }

    def planned(place: int, option: Option) -> PlannedAction:
        before, after = by_subset[(1 << place) - 1], by_subset[(2 << place) - 1]
        return PlannedAction(
            action=option.action,
            setting=option.setting,
            ranks=option.ranks,
            link=option.link,
            **option.advice._replace(gain_type=_gain_type(option, case))._asdict(),
            saving_us=before.step_us - after.step_us,
            step_time_us=after.step_us,
            unprofiled_step_time_us=after.unprofiled_us if knows_overhead else None,
        )

    alone = {
        "action": [each.action for each in options],
        "setting": [each.setting for each in options],
        "gain_type": [_gain_type(each, case) for each in options],
        **columns(planner.times([each] for each in options)),
    }
    what_if = results.WHAT_IF.table(alone)
    if options:
        what_if["title"] = pd.Series([each.advice.title for each in options], dtype=object)
    tables = {results.WHAT_IF: what_if}
    if chosen:
        tables[results.PLAN_SUBSETS] = results.PLAN_SUBSETS.table(
            {"ticked": range(len(subsets)), **columns(by_subset)}
        )
    is_pipeline = PIPELINE.is_met(case) and not case.job.phases
    plan = Plan(
        tuple(planned(place, option) for place, option in enumerate(chosen)),
        sentences(
            _note(case),
            pipeline_actions.why_unpriced(case) if is_pipeline else None,
            *{each.action: each.left_out for each in reversed(options) if each.left_out}.values(),
        ),
        misfits=not (case.prices.can_price or np.isnan(case.prices.misfit)),
        unprofiled_step_time_us=by_subset[0].unprofiled_us if knows_overhead else None,
    )
    return replace(result, tables={**result.tables, **tables}, plan=plan)


def _gain_type(option: Option, case: Case) -> GainType:
    """Ranks that cannot be replayed together may lose the saving again in waiting for one another."""
    return option.advice.gain_type if case.trusted or option.rescheduling else "bound"


def _note(case: Case) -> Message:
    prices = case.prices
    if np.isnan(prices.misfit):
        if len(case.job[digested.OPERATORS]):
            return say("Changes inside a rank cannot be priced, as no step could be replayed.")
        return say("Changes inside a rank cannot be priced, as no kernels are listed.")
    if not prices.can_price:
        return say(
            "Changes inside a rank cannot be priced: the replay of its host and device misses the step by {share}.",
            share=units.percent(prices.misfit),
        )
    if not prices.has_hosts:
        return say(
            "These savings are priced on the device alone. The capture does not show if the host limits them."
        )
    return NOTHING
