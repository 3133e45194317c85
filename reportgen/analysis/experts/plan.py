"""A better placement for a load, or the reason that there is none."""

from dataclasses import dataclass

import numpy as np

from reportgen.analysis.experts import eplb
from reportgen.analysis.experts.load import Load, Warn, count_experts, count_ranks, count_slots, imbalance
from reportgen.messages import Message, say, say_plural, sentences
from reportgen.model.capture import Notice
from reportgen.model.experts import MOST_CELLS, NO_EXPERT, Counts, Ids
from reportgen.model.settings import ExpertSettings

LEAST_GAIN = 0.005
NEEDS_TOKENS = say(
    "A plan needs the token count of every expert: all ranks' files, and the current deployment."
)
NEEDS_RANKS = say(
    "A plan needs the number of ranks, each with equally many routed experts: set ranks in [experts]."
)
NEEDS_DEPLOYMENT = say(
    "Shared experts stay where they are, so a plan needs the deployment, with its ranks and slots."
)


@dataclass(frozen=True)
class Plan:
    note: Message  # what was planned for, or why nothing is offered
    experts: Ids | None = None  # [layers, ranks, slots]
    predicted: Counts | None = None  # [layers, ranks]
    in_force: Counts | None = None  # the same, where today's load by rank is predicted rather than measured


def plan(load: Load, settings: ExpertSettings, warn: Warn) -> Plan:
    """Warns where the settings ask for what cannot be planned."""

    def refused(note: Message) -> Plan:
        if settings.ranks or settings.redundant_slots is not None:
            warn(Notice(load.path, sentences(say("has no plan for the settings under [experts]."), note)))
        return Plan(note)

    tokens, count = load.by_expert, load.routed_count
    if load.kind not in ("slots", "experts"):
        return Plan(NEEDS_TOKENS)
    if not np.isfinite(tokens).all() or not tokens.any():
        return refused(NEEDS_TOKENS)
    if (current := _routed_in_force(load, settings)) is None:
        return refused(NEEDS_RANKS)
    ranks, redundant = settings.ranks or current.shape[1], settings.redundant_slots
    if redundant is None:
        slots = current.shape[2] if ranks == current.shape[1] else -(-count // ranks)
    elif short := -(count + redundant) % ranks:
        return refused(
            say(
                "{experts} and {slots} do not fill {ranks} equally: redundant_slots = {enough} would.",
                experts=count_experts(count),
                slots=_count_redundant(redundant),
                ranks=count_ranks(ranks),
                enough=redundant + short,
            )
        )
    else:
        slots = (count + redundant) // ranks
    if len(tokens) * ranks * slots > MOST_CELLS:
        return refused(say("A plan is limited to {most:,} slots over all layers.", most=MOST_CELLS))
    if not load.routed.all() and (current.shape[1:] != (ranks, slots) or load.deployment is None):
        return refused(NEEDS_DEPLOYMENT)
    nodes = settings.nodes if eplb.divide_evenly(count, ranks, settings.groups, settings.nodes) else 1
    if slots > count // nodes:
        return refused(
            say(
                "With {slots} and {experts} to choose from, a rank would hold an expert twice.",
                slots=count_slots(slots),
                experts=count_experts(count // nodes),
            )
        )
    if nodes < settings.nodes:
        uneven = say(
            "is planned as if on one node: on {nodes} nodes, {experts} experts, {groups} groups and {ranks} ranks "
            "do not divide evenly",
            nodes=settings.nodes,
            experts=count,
            groups=settings.groups,
            ranks=ranks,
        )
        warn(Notice(load.path, uneven))
    return _improvement(load, current, eplb.place(tokens, ranks, slots, settings.groups, settings.nodes))


def _count_redundant(count: int) -> Message:
    return say_plural("{count:,} redundant slot", "{count:,} redundant slots", count)


def _improvement(load: Load, current: Ids, experts: Ids) -> Plan:
    """The new placement, in the layers where it gains, if it gains on the whole."""
    tokens, (_, ranks, slots) = load.by_expert, experts.shape
    today = eplb.predict(tokens, current)
    if experts.shape == current.shape:
        gains = eplb.predict(tokens, experts).max(axis=1) < today.max(axis=1)
        experts = np.where((gains | eplb.holds_twice(current))[:, None, None], experts, current)
    predicted = eplb.predict(tokens, experts)
    sizes = {"ranks": count_ranks(ranks), "slots": _count_redundant(ranks * slots - load.routed_count)}
    in_force = today if load.kind == "experts" else None
    if not imbalance(predicted) < np.fmin(imbalance(today), imbalance(load.by_rank)) - LEAST_GAIN:
        note = say(
            "No placement found for {ranks} with {slots} is predicted to beat the current one.", **sizes
        )
        return Plan(note, in_force=in_force)
    if not load.routed.all() and load.deployment is not None:
        routed, experts = experts, load.deployment.copy()
        experts[load.routed] = routed.ravel()
    note = say("Planned for {ranks} with {slots}.", **sizes)
    if load.deployment is None:
        note = sentences(note, say("The current experts are assumed to fill the ranks in order."))
    return Plan(note, experts, predicted, in_force)


def _routed_in_force(load: Load, settings: ExpertSettings) -> Ids | None:
    """Today's placement without its shared experts, if it fills its ranks equally."""
    layers, count = len(load.layers), load.routed_count
    if load.kind == "experts" and load.deployment is None:
        if not settings.ranks or count % settings.ranks:
            return None
        return load.experts.reshape(layers, settings.ranks, -1)
    experts = load.deployment if load.kind == "experts" and load.deployment is not None else load.experts
    routed = (experts < count) & (experts != NO_EXPERT)
    held = routed.sum(axis=2)
    if len(np.unique(held[held > 0])) > 1 or len(np.unique(held.sum(axis=1))) > 1:
        return None
    return np.asarray(experts[routed].reshape(layers, -1, held.max()))
