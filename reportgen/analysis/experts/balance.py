"""Whether the experts load the ranks unevenly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reportgen import units
from reportgen.analysis.experts.load import Load, imbalance, spread
from reportgen.analysis.experts.plan import Plan
from reportgen.analysis.rules import Context, Detected, Detection, NotCheckable, rule
from reportgen.messages import Message, say, sentences
from reportgen.model.experts import Counts

UNEVEN_RANKS_RATIO = 1.2
"""The busiest rank over the mean. Below this, an even load would save under a sixth of expert compute."""
HOT_EXPERT_RATIO = 1.5
"""The busiest expert over the mean. It is higher, as a rank's several experts partly even out."""


@dataclass
class Experts(Context):
    loads: Sequence[tuple[Load, Plan]]


@rule("expert-imbalance", say("expert load"))
def expert_imbalance(experts: Experts) -> Detected:
    """The most uneven load comes first. One from before balancing is history, if there is one from after."""
    loads = [load for load, _ in experts.loads]
    rebalanced = {load.stage for load in loads if load.version == "balanced" and load.kind != "placement"}
    found = [
        (_best_known_imbalance(load, planned), detection)
        for load, planned in experts.loads
        if not (load.version == "unbalanced" and load.stage in rebalanced)
        and (detection := _detect(load, planned))
    ]
    yield from (detection for _, detection in sorted(found, key=lambda each: -each[0]))
    if all(np.isnan(imbalance(load.by_rank)) for load in loads):
        yield NotCheckable(say("needs the expert load of at least two ranks"))


def _best_known_imbalance(load: Load, planned: Plan) -> float:
    known = map(imbalance, (_by_rank(load, planned), load.by_slot, load.by_expert))
    return next(ratio for ratio in known if not np.isnan(ratio))


def _by_rank(load: Load, planned: Plan) -> Counts:
    """As measured or, for a load that is summed over ranks, as the placement in force would share it out."""
    return load.by_rank if planned.in_force is None else planned.in_force


def _detect(load: Load, planned: Plan) -> Detection | None:
    link, ratio = f"#experts?load={load.id}", imbalance(_by_rank(load, planned))
    remedy = say("Replicate the hot experts and spread them over the ranks.")
    if planned.predicted is not None:
        predicted = imbalance(planned.predicted)
        name = f"{load.id}.sglang" if load.kind == "experts" and load.routed.all() else load.id
        remedy = say(
            "Load placements/{name}.json: for this traffic it predicts {ratio:.2f} times the mean.",
            name=name,
            ratio=predicted,
        )
    if ratio >= UNEVEN_RANKS_RATIO:
        layers = spread(_by_rank(load, planned))
        worst = np.nanargmax(layers["imbalance"])
        recorded, ranks = np.isfinite(load.values).any(axis=(0, 2)).sum(), load.values.shape[1]
        coverage = None
        if planned.in_force is not None:
            coverage = say("The ranks' loads are predicted from the experts' tokens.")
        elif recorded < ranks:
            coverage = say("Only {recorded} of {ranks} ranks are recorded.", recorded=recorded, ranks=ranks)
        detail = say(
            "A layer's busiest rank has {ratio:.2f} times the mean load. An even load would save at most {share} of "
            "expert compute, which is only part of the step.",
            ratio=ratio,
            share=units.percent(1 - 1 / ratio),
        )
        return Detection(
            severity="medium",
            title=_uneven_ranks(load),
            detail=sentences(detail, coverage),
            evidence=(
                say(
                    "Layer {layer} is the worst: rank {rank:.0f} has {ratio:.2f} times the mean.",
                    layer=load.layers[worst],
                    rank=layers["hottest"][worst],
                    ratio=layers["imbalance"][worst],
                ),
            ),
            remedy=remedy,
            link=link,
        )
    members = load.by_expert if load.kind == "experts" else load.by_slot
    if np.isnan(ratio) and (most := imbalance(members)) >= HOT_EXPERT_RATIO:
        detail = (
            say("A layer's busiest recorded expert has {ratio:.2f} times the mean load.", ratio=most)
            if load.kind == "experts"
            else say("A layer's busiest recorded slot has {ratio:.2f} times the mean load.", ratio=most)
        )
        return Detection(
            severity="note",
            title=_hot_experts(load),
            detail=sentences(detail, say("The input does not show how the ranks compare.")),
            remedy=planned.note if planned.predicted is None else remedy,
            link=link,
        )
    return None


def _uneven_ranks(load: Load) -> Message:
    if load.version == "balanced" and load.stage:
        return say("Expert load is uneven across ranks in {stage}, even after balancing.", stage=load.stage)
    if load.version == "balanced":
        return say("Expert load is uneven across ranks, even after balancing.")
    if load.stage:
        return say("Expert load is uneven across ranks in {stage}.", stage=load.stage)
    return say("Expert load is uneven across ranks.")


def _hot_experts(load: Load) -> Message:
    if load.version == "balanced" and load.stage:
        return say(
            "Some experts take far more tokens than others in {stage}, even after balancing.",
            stage=load.stage,
        )
    if load.version == "balanced":
        return say("Some experts take far more tokens than others, even after balancing.")
    if load.stage:
        return say("Some experts take far more tokens than others in {stage}.", stage=load.stage)
    return say("Some experts take far more tokens than others.")
