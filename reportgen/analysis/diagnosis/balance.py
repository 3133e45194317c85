"""Work that is spread unevenly with no rank to blame: between pipeline stages, or between replicas."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis import evidence
from reportgen.analysis.diagnosis.case import PEERS, PIPELINE, REPLAY, Case
from reportgen.analysis.diagnosis.cluster import imbalance
from reportgen.analysis.diagnosis.pipeline.actions import best_move, why_unpriced, written
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.diagnosis.slow_ranks import host_limits
from reportgen.analysis.diagnosis.waiting import staggered_entry_us, steady_leader
from reportgen.analysis.rules import (
    Detected,
    Detection,
    Need,
    rule,
)
from reportgen.arrays import Floats, largest
from reportgen.layout import rank_text
from reportgen.messages import Message, say, say_plural, sentences
from reportgen.model import kinds
from reportgen.model.capture import P2P_KINDS
from reportgen.model.names import name_ranks
from reportgen.model.tables import results


def stage_work(case: Case, base: Scenario) -> "pd.Series[float]":
    """By stage, how long its average rank computes in a step, once the stragglers are fixed."""
    computing_us = case.own_time["computing_us"] - case.totals(case.replay.recorded.work - base.work)
    return computing_us.groupby(case.own_time["stage"]).mean().dropna()


def with_equal_stages(case: Case, base: Scenario) -> Scenario:
    """The same work, spread evenly over the stages."""
    work_us = stage_work(case, base)
    return _with_work_added(case, base, case.own_time["stage"].map(work_us.mean() - work_us))


def _lightened(case: Case, base: Scenario, heavy: list[int]) -> Scenario:
    """In each step, the heavy stages compute as long as the median of the others, and idle no longer."""
    table = case.own_time

    def excess_us(positions: Floats) -> "pd.Series[float]":
        times = table.assign(time=case.totals(positions)).pivot_table("time", "stage", "step")
        own_us = times.stack().reindex(pd.MultiIndex.from_frame(table[["stage", "step"]])).to_numpy()
        usual_us = table["step"].map(times.drop(heavy).median())
        return (pd.Series(own_us) - usual_us).where(table["stage"].isin(heavy), 0)

    kept = (1 - excess_us(base.idle) / case.totals(base.idle).clip(lower=1)).clip(0, 1)
    return _with_work_added(case, replace(base, idle=base.idle * case.at_points(kept)), -excess_us(base.work))


def _with_work_added(case: Case, base: Scenario, added_us: "pd.Series[float]") -> Scenario:
    """Stretches the forward and backward passes of each rank and step by this much."""
    passes_us = _work_of_passes(case, base)
    stretch = (added_us.fillna(0) / passes_us.clip(lower=1)).clip(lower=-1)
    done_us = np.minimum(base.work, case.at_points(passes_us))
    return replace(base, work=base.work + done_us * case.at_points(stretch))


def evened(case: Case, base: Scenario) -> Scenario:
    """Every point at the mean of its peers'. A point that no peer shares keeps its share of the step."""
    slots = case.program.points["slot"]
    is_shared = slots.duplicated(keep=False).to_numpy()

    def even(positions: Floats) -> Floats:
        means = pd.Series(positions).groupby(slots).transform("mean").to_numpy()
        scale = case.totals(means) / case.totals(positions).clip(lower=1)
        return np.where(is_shared, means, positions * case.at_points(scale))

    return replace(base, work=even(base.work), idle=even(base.idle))


def _work_of_passes(case: Case, base: Scenario) -> "pd.Series[float]":
    """For each rank and step, the work before the optimizer.

    The passes end with the gradient reduction that follows the last exchange, or else with a final send.
    """
    ops = case.replay.ops
    lasts = ops[ops["kind"].isin(P2P_KINDS)].drop_duplicates("of_step", keep="last").set_index("of_step")
    is_after = ops["start_ns"] > ops["of_step"].map(lasts["start_ns"])
    reductions = (
        ops[ops["role"].isin(("dp", "dp_cp")) & is_after].drop_duplicates("of_step").set_index("of_step")
    )
    ends = reductions["wait"].combine_first(lasts["issue"][lasts["kind"] == "send"]).astype(np.int64)
    totals_us = case.totals(base.work)
    return pd.Series(base.work[ends], ends.index).reindex(totals_us.index).fillna(totals_us)


STAGES = Need[Case](
    lambda case: len(stage_work(case, case.scenario)) > 1, say("only one pipeline stage was profiled")
)


@rule(
    kinds.STAGE_IMBALANCE, say("stage balance"), needs=[PIPELINE, STAGES], gain_type="cost", is_located=True
)
def stage_imbalance(case: Case) -> Detected:
    """Its figure is a cost, since moving layers saves only a part of it."""
    base = case.scenario
    work = stage_work(case, base)
    case.tables[results.STAGE_WORK] = work.rename_axis("stage").reset_index(name="computing_us")
    heavy = [largest(work)]
    (worth_us,) = case.worth(base, [_lightened(case, base, heavy)], [work.max() - work.drop(heavy).median()])
    if (excess_us := work.max() - work.mean()) > worth_us and case.matters(excess_us):
        # Heavy stages mask one another, as the first and the last do with an embedding and an output layer.
        heavy = work.index[work > (work.max() + work.min()) / 2].tolist()
        (worth_us,) = case.worth(
            base, [_lightened(case, base, heavy)], [work.max() - work.drop(heavy).median()]
        )
    if not case.matters(worth_us):
        return

    ranks = case.stages.index[case.stages.isin(heavy)].tolist()
    detail = say_plural(
        "Its compute time is {time} per step, against {usual} on the other stages.",
        "Their compute time is {time} per step, against {usual} on the other stages.",
        len(heavy),
        time=units.duration_range(work[heavy]),
        usual=units.duration_range(work.drop(heavy)),
    )
    moving = _moving_layers(case, base)
    cost = say(
        "That costs {cost} of the {step} step.",
        cost=units.duration(worth_us),
        step=units.duration(case.step_us),
    )
    detail = sentences(detail, cost if case.trusted else None, moving.gain)
    remedy = moving.remedy
    chains = [
        each
        for each in case.findings
        if each.kind == kinds.UNFUSED_CHAIN and each.ranks and set(each.ranks) <= set(ranks)
    ]
    if best := max(chains, key=lambda each: each.worth_us, default=None):
        gain = say("Fixing that is worth {time} per step.", time=units.duration(best.worth_us))
        detail, remedy = sentences(detail, best.title, gain), sentences(best.remedy, remedy)
    yield Detection(
        worth_us=worth_us,
        is_saving=case.trusted,
        ranks=ranks,
        title=_heavy_title(case, heavy, ranks),
        detail=detail,
        evidence=_heavy_evidence(case, ranks),
        remedy=remedy,
        fix=say("Remove the heavy stage's extra work"),
        action=None if why_unpriced(case) else kinds.MOVE_LAYERS,
        link=f"#timeline?rank={ranks[0]}&lanes=pp",
    )


class Moving(NamedTuple):
    gain: Message
    remedy: Message


def _moving_layers(case: Case, base: Scenario) -> Moving:
    """What moving layers does by itself. The plan prices it again after its other actions."""
    remedy = say(
        "Move layers to the lighter stages. Count the embedding, and the output layer with its loss, as "
        "layers of their own."
    )
    if (reason := why_unpriced(case)) or not case.pipeline:
        return Moving(reason, remedy)
    stages = case.pipeline.stages(base)
    change = best_move(stages)
    saving_us = max(-stages.added_us(change), 0)
    case.tables[results.ALTERNATIVES] = pd.DataFrame(
        {"fix": [kinds.STAGES_REBALANCED], "saving_us": [saving_us]}
    )
    if not case.matters(saving_us):
        return Moving(
            say("Moving layers would save next to nothing, so the work itself has to shrink."),
            say("Make the heavy stage's kernels cheaper."),
        )
    if stages.layers and change.layers:
        remedy = say(
            "With no other change, the best split of the layers is {split}, in place of {today}.",
            split=written(change.layers),
            today=written(stages.layers.counts),
        )
    return Moving(
        say("Moving layers alone would save about {saving}.", saving=units.duration(saving_us)),
        sentences(remedy, say("To save the rest, make the heavy stage's kernels cheaper.")),
    )


def _heavy_evidence(case: Case, ranks: list[int]) -> list[Message]:
    others = case.stages.index.difference(ranks).tolist()
    lines = evidence.slower_kernels(case.job, ranks, others, say("the other stages"))
    hosts = {case.job.origins[rank].host for rank in ranks}
    if len(hosts) == 1 and hosts.isdisjoint([None, *(case.job.origins[rank].host for rank in others)]):
        lines.append(
            say("The stage has host {host} to itself, so a slow host would look the same.", host=hosts.pop())
        )
    return lines


def _heavy_title(case: Case, heavy: list[int], ranks: list[int]) -> Message:
    layout, named = case.job.resolution.layout, name_ranks(ranks)
    if heavy == [max(case.stages.max(), layout.pp - 1 if layout else 0)]:
        return say("The last pipeline stage ({ranks}) holds the job back.", ranks=named)
    if heavy == [0]:
        return say("The first pipeline stage ({ranks}) holds the job back.", ranks=named)
    return say_plural(
        "Pipeline stage {stages} ({ranks}) holds the job back.",
        "Pipeline stages {stages} ({ranks}) hold the job back.",
        len(heavy),
        stages=rank_text(heavy).replace(",", ", "),
        ranks=named,
    )


COMMON_START = Need[Case](
    lambda case: not staggered_entry_us(case), say("the ranks enter the profiled step at different times")
)


@rule(kinds.UNEVEN_WORK, say("uneven work"), needs=[PEERS, REPLAY, COMMON_START], is_located=True)
def uneven_work(case: Case) -> Detected:
    base = case.scenario
    even = evened(case, base)
    stragglers_us = sum(finding.worth_us for finding in case.findings if finding.kind == kinds.SLOW_RANK)
    work_us, idle_us = (
        case.totals(each).abs().sum() for each in (even.work - base.work, even.idle - base.idle)
    )
    option = imbalance.among_the_rest(case) if work_us >= idle_us else None
    if option:
        cause, where = "compute", option.advice.evidence
        remedy = say("{change}.", change=option.advice.title)
    elif work_us >= idle_us:
        cause, where = "compute", say("The differences lie mostly in compute.")
        remedy = imbalance.without_a_cause(case)
    else:
        cause, where = "host", say("The differences lie mostly in idle time, so on the hosts.")
        remedy = say(
            "Look for host work that comes and goes: garbage collection, data loading, or too few CPU cores."
        )
    yield Detection(
        change=even,
        most_us=host_limits(case).max() - stragglers_us,
        cause=cause,
        action=option.action if option else None,
        title=_uneven_title(case),
        detail=say("At each collective the ranks wait for whichever has most to do."),
        evidence=[where],
        remedy=remedy,
        fix=say("Spread the work evenly"),
        link="#timeline",
    )


def _uneven_title(case: Case) -> Message:
    # The capture may hold more steps than could be compared.
    steps = say("every step") if case.step_count > 1 else say("the one step that was compared")
    if (rank := steady_leader(case, case.scenario)) is not None:
        return say(
            "Work is uneven between ranks, and rank {rank} has the most in {steps}.", rank=rank, steps=steps
        )
    if (rank := steady_leader(case, case.scenario, direction=-1)) is not None:
        return say(
            "Work is uneven between ranks, and rank {rank} has the least in {steps}.", rank=rank, steps=steps
        )
    return say("Work is uneven between ranks, and no one rank is to blame.")
