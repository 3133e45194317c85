"""What a step takes with more micro-batches, or with its layers split another way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen.analysis.diagnosis.pipeline.layers import Layers, layers_of, over_chunks
from reportgen.analysis.diagnosis.pipeline.recorded import (
    Clock,
    Recorded,
    from_exchanges,
    from_passes,
    gathering_us,
    numbered_passes,
)
from reportgen.analysis.diagnosis.pipeline.schedule import BACKWARD, FORWARD, Schedule
from reportgen.analysis.diagnosis.replay import Replay, Scenario
from reportgen.arrays import Floats
from reportgen.model.job import Job
from reportgen.model.tables import digested

LARGEST_MISFIT = 0.25
"""A schedule that misses the recorded passes by more than this is not what the job waits for."""
SMALLEST_GAIN = 0.003
"""Of the step: what moving one more layer has to save."""


class Rescheduling(NamedTuple):
    growth: int = 1  # times as many micro-batches
    layers: tuple[int, ...] | None = None  # by stage
    is_evened: bool = False  # the stages share the work equally, where the layers cannot be counted

    @classmethod
    def of_all(cls, changes: Sequence["Rescheduling"]) -> "Rescheduling":
        return cls(
            max((each.growth for each in changes), default=1),
            next((each.layers for each in changes if each.layers), None),
            any(each.is_evened for each in changes),
        )


@dataclass(frozen=True, eq=False)
class Stages:
    """The times of each stage's slowest rank."""

    schedule: Schedule
    pass_us: Floats  # by stage, chunk and direction
    send_us: Floats  # likewise: the transfer that follows the pass
    reduce_us: Floats  # gradients, after the stage's last pass
    update_us: Floats  # the optimizer and the gathering of parameters, after all stages have met
    layers: Layers | None
    calibration: float = 1  # the recorded time of the passes over the model's

    def added_us(self, change: Rescheduling) -> float:
        pass_us = self.pass_us
        if change.is_evened:
            totals_us = pass_us.sum(axis=(1, 2), keepdims=True)
            pass_us = pass_us * totals_us.mean() / totals_us
        splits = np.array([change.layers]) if change.layers else None
        return float(replace(self, pass_us=pass_us)._steps_us(change.growth, splits)[0]) - self._step_us

    def best_split(self, growth: int = 1) -> tuple[int, ...] | None:
        """From the better of today's split and the most even one, moves a layer at a time while that pays."""
        if self.layers is None:
            return None
        one = np.eye(self.schedule.stages, dtype=int)
        moves = np.array([one[to] - one[source] for source, to in permutations(range(len(one)), 2)])
        best, best_us = np.array(self.layers.counts), self._steps_us(growth, None)[0]
        splits = np.vstack([self._most_even(self.layers), best + moves])
        while len(splits := splits[splits.min(axis=1) >= self.schedule.chunks]):
            steps_us = self._steps_us(growth, splits)
            if steps_us.min() >= (1 - SMALLEST_GAIN) * best_us:
                break
            best, best_us = splits[steps_us.argmin()], steps_us.min()
            splits = best + moves
        return tuple(best.tolist())

    def _most_even(self, layers: Layers) -> Floats:
        """Deals out the layers, each to the stage that is then done soonest."""
        layer_us = layers.each_us
        other_us = self.pass_us.sum(axis=(1, 2)) - layer_us * layers.counts
        split = np.full(len(layer_us), self.schedule.chunks)
        while split.sum() < sum(layers.counts):
            split[np.argmin(other_us + layer_us * (split + 1))] += 1
        return split

    @cached_property
    def _step_us(self) -> float:
        return float(self._steps_us(1, None)[0])

    def _steps_us(self, growth: int, splits: Floats | None) -> Floats:
        """For each split, or for today's."""
        pass_us, reduce_us, update_us = (
            each[..., None] for each in (self.pass_us, self.reduce_us, self.update_us)
        )
        if splits is not None and self.layers:
            counts, chunks = np.array(self.layers.counts)[:, None], self.schedule.chunks
            moved = over_chunks(splits.T, chunks) - over_chunks(counts, chunks)
            totals_us = pass_us.sum(axis=2) + moved * self.layers.each_us[:, None, None]
            pass_us = pass_us * (totals_us.clip(min=0) / pass_us.sum(axis=2).clip(min=1e-3))[:, :, None]
            # The stage that pays least for each layer has the fewest parameters outside its layers.
            reduce_us, update_us = (
                each + (each / counts).min() * (splits.T - counts) for each in (reduce_us, update_us)
            )
        schedule = replace(self.schedule, micro_batches=self.schedule.micro_batches * growth)
        ends_us = self.calibration * schedule.ends(pass_us + self.send_us[..., None])
        steps_us: Floats = (ends_us + reduce_us).max(axis=0) + update_us.max(axis=0)
        return steps_us


class Pipeline:
    """A recorded pipeline, whose stages' times follow any change that is made to the step."""

    def __init__(self, job: Job, replay: Replay, clock: Clock, recorded: Recorded) -> None:
        self.schedule, self._replay, self._clock = recorded.schedule, replay, clock
        self._pass_us, self._steps = recorded.pass_us, replay.program.steps
        self._recorded_us = self._busy_us(replay.recorded)
        self.layers: Layers | None = None
        self._calibration = 1.0
        known = self._steps["stage"].iloc[np.flatnonzero(~np.isnan(recorded.pass_us[:, 0, 0]))]
        self.is_whole = known.nunique() == self.schedule.stages
        if self.is_whole:
            stages = self.stages(replay.recorded)
            self._passes_us = stages.pass_us.sum(axis=(1, 2))
            span_us = recorded.span_us - gathering_us(replay, clock)
            self._calibration = span_us / self.schedule.ends(stages.pass_us + stages.send_us)[0]
            repeats = job[digested.REPEATS].merge(self._steps[["rank", "step", "stage"]])
            self.layers = layers_of(repeats, self.schedule, self._passes_us)

    @property
    def misfit(self) -> float:
        return abs(self._calibration - 1)

    def stages(self, scenario: Scenario) -> Stages:
        schedule, clock, ops = self.schedule, self._clock, self._replay.ops
        busy_us, exposed_us = self._busy_us(scenario), clock.exposed_us(scenario)
        pass_us = self._pass_us * (busy_us / self._recorded_us)[:, None, None]
        passes_us = pass_us.sum(axis=(1, 2))

        def transfers_us(is_counted: np.ndarray) -> Floats:
            return np.bincount(ops["of_step"], exposed_us * is_counted, len(busy_us)).astype(float)

        is_gather = (ops["kind"] == "all_gather").to_numpy()
        computing = scenario.work[self._steps["end"]] / busy_us
        outside_us = (busy_us - passes_us * schedule.micro_batches).clip(min=0) * computing
        table = pd.DataFrame(
            np.column_stack(
                [
                    transfers_us(clock.is_exchange) / schedule.micro_batches,
                    transfers_us(clock.is_per_step & ~is_gather),
                    transfers_us(clock.is_per_step & is_gather) + outside_us,
                    pass_us.reshape(len(pass_us), -1),
                ]
            )
        )
        rows = self._steps[["stage", "step"]].assign(passes_us=passes_us).dropna()
        slowest = rows.groupby(["stage", "step"])["passes_us"].idxmax().to_numpy()
        times_us = table.iloc[slowest].groupby(rows["stage"]).mean().to_numpy()
        pass_us = times_us[:, 3:].reshape(schedule.stages, schedule.chunks, 2)

        sends = np.ones_like(pass_us)
        sends[0, 0, BACKWARD] = sends[-1, -1, FORWARD] = 0
        send_us = sends * (times_us[:, 0] / sends.sum(axis=(1, 2)))[:, None, None]
        if layers := self.layers:
            # Only what every stage has gained was gained in the layers. A fused loss leaves them as they were.
            kept = (pass_us.sum(axis=(1, 2)) / self._passes_us).max()
            layers = layers._replace(each_us=layers.each_us * kept)
        return Stages(schedule, pass_us, send_us, times_us[:, 1], times_us[:, 2], layers, self._calibration)

    def _busy_us(self, scenario: Scenario) -> Floats:
        return self._clock.at_points(scenario)[self._steps["end"]].clip(min=1e-3)


def pipeline_of(job: Job, replay: Replay) -> Pipeline | None:
    """None unless the job trains with GPipe, 1F1B or interleaved 1F1B."""
    layout = job.resolution.layout
    stages = max(int(replay.program.steps["stage"].max()) + 1, layout.pp if layout else 1)
    if stages == 1 or job.phases or not (clock := Clock(replay)).is_exchange.any():
        return None
    passes = numbered_passes(job[digested.PASSES], replay)
    recorded = (
        from_passes(passes, replay, clock, stages) if len(passes) else from_exchanges(replay, clock, stages)
    )
    return Pipeline(job, replay, clock, recorded) if recorded else None
