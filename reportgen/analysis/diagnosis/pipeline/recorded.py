"""Which schedule a job ran, and how long its passes took: from the passes if known, or else from the exchanges."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen.analysis.diagnosis.pipeline.schedule import BACKWARD, FORWARD, Schedule
from reportgen.analysis.diagnosis.replay import Replay, Scenario
from reportgen.arrays import Floats
from reportgen.model.capture import P2P_KINDS
from reportgen.model.tables import digested

SMALLEST_PASS = 0.03
"""Of a rank's longest stretch of work between exchanges. With less between them, two exchanges are one."""
ALIKE = 0.5
"""Stretches that hold the same passes take at least this share of their median."""


class Recorded(NamedTuple):
    schedule: Schedule
    pass_us: Floats  # by row of the program's steps, chunk and direction; NaN where the row does not fit
    span_us: float  # from the first stage's first pass to the end of its last


class Clock:
    """A rank's time without its exchanges, and without the traffic of gradients and parameters."""

    def __init__(self, replay: Replay) -> None:
        self._program, ops = replay.program, replay.ops
        is_in_ring = ops["role"].astype("str").str.match("cp", na=False)
        self.is_exchange = (ops["kind"].isin(P2P_KINDS) & ~is_in_ring).to_numpy()
        self.is_per_step = ops["role"].isin(("dp", "dp_cp")).to_numpy() & ~self.is_exchange
        self._waits, self._stalled_us = ops["wait"].to_numpy(), ops["stalled_us"].to_numpy()
        self._of_step = replay.program.points["of_step"].to_numpy()

    def exposed_us(self, scenario: Scenario) -> Floats:
        """Of each op's transfer."""
        return np.minimum(self._stalled_us, scenario.transfer)

    def at_points(self, scenario: Scenario) -> Floats:
        added_us = np.zeros(len(self._of_step))
        added_us[self._waits] = self.exposed_us(scenario) * ~(self.is_exchange | self.is_per_step)
        return scenario.own + pd.Series(added_us).groupby(self._of_step).cumsum().to_numpy()


def from_passes(passes: pd.DataFrame, replay: Replay, clock: Clock, stages: int) -> Recorded | None:
    steps = replay.program.steps
    passes = passes.merge(steps[["rank", "step", "stage", "offset_ns"]].assign(of_step=steps.index))
    passes = passes.assign(
        direction=(passes["direction"] == "backward").astype(int),
        chunk=passes["chunk"].astype(int),
        time_us=(passes["end_ns"] - passes["start_ns"]) / 1e3,
    ).sort_values(["of_step", "start_ns"])
    sizes, chunks = passes.groupby("of_step")["stage"].transform("size"), int(passes["chunk"].max()) + 1
    passes = passes[sizes == (size := int(sizes.mode().iloc[-1]))]
    samples = passes[passes["of_step"] == passes.groupby("stage")["of_step"].transform("max")]
    orders = {
        stage: list(zip(own["direction"], own["chunk"], strict=True))
        for stage in samples["stage"].unique().tolist()
        for own in [samples[samples["stage"] == stage]]
    }
    schedule = next(
        (
            each
            for each in _candidates(stages, size // 2 // chunks, chunks)
            if all(order == [one[:2] for one in each.order(stage)] for stage, order in orders.items())
        ),
        None,
    )
    if schedule is None:
        return None

    # What a rank does between its passes, such as loading a micro-batch, grows with them too.
    rows = passes.groupby("of_step")
    begins_ns, ends_ns = (
        (edge - rows["offset_ns"].first()).reindex(steps.index)
        for edge in (rows["start_ns"].min(), rows["end_ns"].max())
    )
    ops = replay.ops[clock.is_exchange | clock.is_per_step]
    ops = ops[ops["end_ns"].between(ops["of_step"].map(begins_ns), ops["of_step"].map(ends_ns))]
    spans_us = (ends_ns - begins_ns).astype(float) / 1e3
    busy_us = spans_us.sub(ops.groupby("of_step")["stalled_us"].sum(), fill_value=0).clip(lower=0)
    pass_us = np.full((len(steps), chunks, 2), np.nan)
    means = passes.groupby(["of_step", "chunk", "direction"], as_index=False)[["time_us"]].mean()
    stretch = means["of_step"].map(busy_us / rows["time_us"].sum().clip(lower=1))
    pass_us[means["of_step"], means["chunk"], means["direction"]] = means["time_us"] * stretch
    return Recorded(schedule, pass_us, float(spans_us[steps["stage"] == 0].mean()))


def _candidates(stages: int, micro_batches: int, chunks: int = 1) -> Iterator[Schedule]:
    if chunks == 1:
        yield from (Schedule("1f1b", stages, micro_batches), Schedule("gpipe", stages, micro_batches))
    elif micro_batches % stages == 0:
        yield Schedule("interleaved", stages, micro_batches, chunks)


def from_exchanges(replay: Replay, clock: Clock, stages: int) -> Recorded | None:
    """Each schedule leaves each stage its own number of stretches of work between exchanges."""
    steps, stretches = replay.program.steps, _stretches(replay, clock)
    sizes = stretches.groupby("of_step")["stage"].transform("size")
    usual = sizes.groupby(stretches["stage"]).agg(lambda each: each.mode().iloc[-1])
    if stages - 1 not in usual or 0 not in usual:
        return None
    stretches = stretches[sizes == stretches["stage"].map(usual)]
    last = int(usual[stages - 1])
    for schedule in (Schedule("1f1b", stages, last), Schedule("gpipe", stages, (last + 1) // 2)):
        contents = {stage: _passes_between_exchanges(schedule, stage) for stage in usual.index}
        if all(len(contents[stage]) == usual[stage] for stage in contents):
            break
    else:
        return None

    pass_us = np.full((len(steps), 1, 2), np.nan)
    for stage, held in contents.items():
        own = stretches[stretches["stage"] == stage]
        times_us, work_us = (own[name].to_numpy().reshape(-1, len(held)) for name in ("time_us", "work_us"))
        if not _is_plausible(held, work_us.mean(axis=0)):
            return None
        # Where the two passes always run together, as on the last stage of 1F1B, only their sum matters.
        pass_us[own["of_step"].unique(), 0] = np.linalg.lstsq(held, times_us.T)[0].T.clip(min=0)
    ends_ns = replay.ops[clock.is_exchange & (replay.ops["stage"] == 0)].groupby("of_step")["end_ns"]
    outer_us = np.nanmean(pass_us[steps["stage"] == 0].sum(axis=(1, 2)))
    return Recorded(schedule, pass_us, float((ends_ns.max() - ends_ns.min()).mean() / 1e3 + outer_us))


def _stretches(replay: Replay, clock: Clock) -> pd.DataFrame:
    ops = replay.ops.loc[clock.is_exchange, ["of_step", "stage", "issue"]].sort_values("issue")
    positions = ops.assign(
        time_us=clock.at_points(replay.recorded)[ops["issue"]], work_us=replay.recorded.work[ops["issue"]]
    )
    between = ops.join(positions.groupby("of_step")[["time_us", "work_us"]].diff())
    longest_us = between.groupby("of_step")["work_us"].transform("max")
    return between[between["work_us"] > SMALLEST_PASS * longest_us]


def _passes_between_exchanges(schedule: Schedule, stage: int) -> Floats:
    """How many forward and backward passes each stretch holds."""
    has_neighbour = {FORWARD: stage < schedule.stages - 1, BACKWARD: stage > 0}
    stretches = [[0, 0]]
    for each in schedule.order(stage):
        if has_neighbour[1 - each.direction]:
            stretches.append([0, 0])
        stretches[-1][each.direction] += 1
        if has_neighbour[each.direction]:
            stretches.append([0, 0])
    return np.array([each for each in stretches[1:-1] if any(each)], float)


def _is_plausible(held: Floats, work_us: Floats) -> bool:
    """Another schedule, or a job with no backward pass, can have the same counts by chance."""
    forward, backward, both = (work_us[(held == kind).all(axis=1)] for kind in ((1, 0), (0, 1), (1, 1)))
    is_backward_longer = not (len(forward) and len(backward)) or backward.mean() > 1.1 * forward.mean()
    return bool(is_backward_longer) and all(
        each.min() >= ALIKE * np.median(each) for each in (forward, backward, both) if len(each)
    )


def gathering_us(replay: Replay, clock: Clock) -> float:
    """How long the stages wait for parameters while the pipeline fills, which they do once in a step."""
    ops = replay.ops
    exchanges = ops["wait"].where(clock.is_exchange).groupby(ops["of_step"])
    is_within = ops["wait"].between(exchanges.transform("min"), exchanges.transform("max"))
    stalled_us = ops["stalled_us"].where(clock.is_per_step & is_within & (ops["kind"] == "all_gather"), 0)
    return float(stalled_us.groupby([ops["stage"], ops["of_step"]]).sum().groupby("stage").mean().sum())


def numbered_passes(table: pd.DataFrame, replay: Replay) -> pd.DataFrame:
    """The passes of the compared steps, if every stage has numbered ones."""
    steps = replay.program.steps
    passes = table[table["microbatch"].notna() & table["step"].isin(steps["step"])]
    covers_all = (
        steps["stage"][steps["rank"].isin(passes["rank"].unique())].nunique() == steps["stage"].nunique()
    )
    return passes if covers_all else digested.PASSES.empty()
