"""Prices a rank's actions where its raw events are, alone and in every combination that a plan may ask for."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import Floats
from reportgen.model.schema import columns_of
from reportgen.model.tables import digested
from reportgen.model.tables.table import Reduced
from reportgen.plan.action import Edit, edited
from reportgen.plan.actions import ACTIONS
from reportgen.plan.overhead import Unprofiled
from reportgen.plan.rank import Rank, Row
from reportgen.plan.replay import step_times

MOST_COMBINED = 6
SMALLEST_SHARE = 0.005
"""Of the rank's own time. This is well under a plan's threshold, since the plan is chosen for the whole job."""
RIVAL_SHARE = 0.05


class Price(NamedTuple):
    """By step."""

    step_us: Floats
    unprofiled_step_us: Floats
    computing_us: Floats
    host_us: Floats
    unprofiled_computing_us: Floats
    unprofiled_host_us: Floats


def price_tables(rank: Rank, steps: NDArray[np.int64], unprofiled: Unprofiled) -> Reduced:
    """Each edit has a bit, and a set of edits is the sum of their bits."""
    named = [(action.name, edit) for action in ACTIONS.values() for edit in action.edits(rank)]
    edits, computes = [edit for _, edit in named], rank.being(Row.KERNEL)

    @cache
    def price(bits: int) -> Price:
        program = edited(rank, _among(edits, bits))
        lighter = unprofiled.of(program)
        sums = map(
            program.by_step,
            (program.duration * computes, program.host, lighter.duration * computes, lighter.host),
        )
        return Price(step_times(program), step_times(lighter), *sums)

    def cost_us(bits: int) -> float:
        """For today's samples. Of several larger batches the smallest counts, as it does in the edit."""
        samples = min((edit.samples for edit in _among(edits, bits) if edit.samples > 1), default=1)
        return float(price(bits).unprofiled_step_us.mean()) / samples

    singles = [1 << place for place in range(len(edits))]
    advised = [bit for bit, edit in zip(singles, edits, strict=True) if edit.is_advised]
    own_us = max(cost_us(0) - rank.device_us(rank.being(Row.COMMUNICATION)), 0)
    combined = _worth_combining(advised, cost_us, own_us)
    subsets = [0]
    for bit in combined:
        subsets += [subset | bit for subset in subsets]
    subsets += [bit for bit in singles if bit not in combined]

    prices = dict(zip(Price._fields, np.concatenate([price(bits) for bits in subsets], axis=1), strict=True))
    actions = [
        {"action": name, "bit": bit, "is_combined": bit in combined, **edit.seen._asdict()}
        | {"samples": edit.samples, "is_advised": edit.is_advised}
        for (name, edit), bit in zip(named, singles, strict=True)
    ]
    keys = {"step": np.tile(steps, len(subsets)), "bits": np.repeat(subsets, len(steps))}
    return {
        digested.ACTIONS: columns_of([each | {"window": 0} for each in actions]),
        digested.PRICES: (keys | prices | {"has_host": rank.has_host, "window": 0}),
    }


def _worth_combining(bits: Sequence[int], cost_us: Callable[[int], float], own_us: float) -> list[int]:
    """This rank's own greedy plan, and then the other actions that save much alone."""
    chosen: list[int] = []
    remaining = list(bits)
    while remaining and len(chosen) < MOST_COMBINED:
        best = min(remaining, key=lambda bit: cost_us(sum(chosen) | bit))
        if cost_us(sum(chosen)) - cost_us(sum(chosen) | best) <= SMALLEST_SHARE * own_us:
            break
        chosen.append(best)
        remaining.remove(best)
    # The job may prefer an action that another makes needless on this rank.
    rivals = [bit for bit in remaining if cost_us(0) - cost_us(bit) > RIVAL_SHARE * own_us]
    return [*chosen, *sorted(rivals, key=cost_us)][:MOST_COMBINED]


def _among(edits: Sequence[Edit], bits: int) -> list[Edit]:
    return [edit for place, edit in enumerate(edits) if bits >> place & 1]
