"""A better placement for a load, or the reason that there is none."""

from dataclasses import dataclass

import numpy as np

from reportgen.analysis.experts import eplb
from reportgen.analysis.experts.load import Load, imbalance
from reportgen.model.experts import NO_EXPERT, Counts, Ids
from reportgen.model.settings import ExpertSettings
from reportgen.units import counted

LEAST_GAIN = 0.005


@dataclass(frozen=True)
class Plan:
    note: str  # what was planned for, or why nothing is offered
    experts: Ids | None = None  # [layers, ranks, slots]
    predicted: Counts | None = None  # [layers, ranks]
    in_force: Counts | None = None  # the same, where today's load by rank is predicted rather than measured


def plan(load: Load, settings: ExpertSettings) -> Plan:
    tokens, count = load.by_expert, load.routed_count
    if load.kind not in ("slots", "experts") or not np.isfinite(tokens).all() or not tokens.any():
        return Plan("A plan needs the tokens of every expert: all ranks' files, and the deployment in force.")
    current = _routed_in_force(load, settings)
    shared = not load.routed.all()
    if current is None:
        return Plan(
            "A plan needs the number of ranks, each with equally many routed experts: set ranks in [experts]."
        )
    ranks = settings.ranks or current.shape[1]
    if settings.redundant_slots is None:
        slots = current.shape[2] if ranks == current.shape[1] else -(-count // ranks)
    elif (count + settings.redundant_slots) % ranks:
        fitting = settings.redundant_slots + -(count + settings.redundant_slots) % ranks
        return Plan(
            f"{count} experts and {counted(settings.redundant_slots, 'redundant slot')} do not fill "
            f"{ranks} ranks equally: redundant_slots = {fitting} would."
        )
    else:
        slots = (count + settings.redundant_slots) // ranks
    same_shape = current.shape[1:] == (ranks, slots)
    if shared and not (same_shape and load.deployment is not None):
        return Plan(
            "Shared experts stay where they are, so a plan needs the deployment, with its ranks and slots."
        )

    experts, today = (
        eplb.place(tokens, ranks, slots, settings.groups, settings.nodes),
        eplb.predict(tokens, current),
    )
    if same_shape:
        gains = eplb.predict(tokens, experts).max(axis=1) < today.max(axis=1)
        experts = np.where(gains[:, None, None], experts, current)
    predicted = eplb.predict(tokens, experts)
    sizes = f"{counted(ranks, 'rank')} with {counted(ranks * slots - count, 'redundant slot')}"
    in_force = today if load.kind == "experts" else None
    if not imbalance(predicted) < np.fmin(imbalance(today), imbalance(load.by_rank)) - LEAST_GAIN:
        return Plan(
            f"No placement found for {sizes} predicts better than the one in force.", in_force=in_force
        )
    if shared and load.deployment is not None:
        routed, experts = experts, load.deployment.copy()
        experts[load.routed] = routed.ravel()
    assumed = " Today's experts are taken to fill the ranks in order." if load.deployment is None else ""
    return Plan(f"Planned for {sizes}.{assumed}", experts, predicted, in_force)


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
