"""Stragglers: which ranks hold the others back, and what it would save to make them like their peers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from reportgen.analysis.diagnosis.case import NO_PEERS, Case
from reportgen.analysis.diagnosis.cluster.culprits import with_straggler_action
from reportgen.analysis.diagnosis.replay import Edges, Scenario
from reportgen.analysis.diagnosis.straggler_words import describe
from reportgen.analysis.diagnosis.suspects import Suspect, find_suspects, like_peers, stage_idle
from reportgen.analysis.rules import Detected, NotCheckable, rule
from reportgen.arrays import median_of_others
from reportgen.messages import say
from reportgen.model import kinds
from reportgen.model.tables import digested

MOST_CULPRITS = 16
MOST_REPLAYED_RANKS, LEAST_REPLAYED_SHARE = 64, 0.001
MASKED_BELOW = 0.75
"""Culprits mask one another when their separate gains add up to less than this share of their joint gain."""


Culprit = Sequence[Suspect]


@rule(kinds.SLOW_RANK, say("stragglers"), is_located=True)
def stragglers(case: Case) -> Detected:
    # This is no need of peers: a rank that has none can still idle longer than the other stages.
    if len(case.stages) < 2 or not (suspects := find_suspects(case)):
        if case.stages.is_unique:
            yield NotCheckable(NO_PEERS)
        return
    base = case.scenario
    usual = _usual(case, base, suspects)
    weighed = _weigh(case, base, usual, _together(case, suspects)[:MOST_CULPRITS])
    first_order_us = None if case.trusted else _first_order_saving(case, suspects)
    limits = host_limits(case)
    for culprit, worth_us in weighed:
        worth_us = min(worth_us if first_order_us is None else first_order_us, limits[_ranks(culprit)].max())
        if case.matters(worth_us):
            seen = describe(case, culprit, worth_us, is_first_order=first_order_us is not None)
            yield with_straggler_action(case, seen, _fixed(case, base, usual, culprit))
            case.explained_steps |= {
                step for each in culprit if len(each.steps) < case.step_count for step in each.steps
            }
    case.scenario = _fixed(case, base, usual, suspects)


def savings_by_rank(case: Case, critical: Edges) -> pd.DataFrame:
    """What making each rank alone like its peers would save: replayed for the likeliest, else a first-order figure."""
    base, steps = case.replay.recorded, tuple(case.own_time["step"].unique())
    usual = like_peers(case, base)
    lead = case.program.elapsed(base.own - usual.own)
    on_path = pd.Series(lead[critical.until] - lead[critical.since]).groupby(
        case.program.points["rank"].to_numpy()[critical.until]
    )
    with_peers = case.stages.index[case.stages.duplicated(keep=False)]
    savings = (on_path.sum() / case.step_count).reindex(with_peers, fill_value=0.0).clip(lower=0)
    worth_replaying = savings[savings > LEAST_REPLAYED_SHARE * case.step_us]
    likeliest = worth_replaying.nlargest(min(MOST_REPLAYED_RANKS, max(case.replay.batch_size, 8))).index
    savings[likeliest] = case.replay.savings(
        base, (_fixed(case, base, usual, [Suspect(rank, None, 0, steps)]) for rank in likeliest)
    )
    savings = savings.clip(upper=host_limits(case)[savings.index])
    return savings.rename_axis("rank").reset_index(name="saving_us")


def _usual(case: Case, base: Scenario, suspects: Culprit) -> Scenario:
    """Every rank like its peers. A stage that stalls as a whole idles as long as the other stages."""
    usual = like_peers(case, base, _ranks(suspects))
    if not (stalled := [suspect.rank for suspect in suspects if not suspect.has_peers]):
        return usual
    table = case.own_time
    wanted_us = table["step"].map(stage_idle(case).drop(case.stages[stalled].unique()).median())
    scale = case.at_points((wanted_us / table["idle_us"].clip(lower=1)).clip(upper=1).fillna(1))
    is_stalled = case.program.points["rank"].isin(stalled).to_numpy()
    return replace(
        base,
        work=np.where(is_stalled, base.work, usual.work),
        idle=np.where(is_stalled, base.idle * scale, usual.idle),
    )


def _fixed(case: Case, base: Scenario, usual: Scenario, suspects: Culprit) -> Scenario:
    """The suspects with the usual points, in the steps in which they are slow."""
    ranks, steps = (case.own_time[column].to_numpy() for column in ("rank", "step"))
    is_slow = np.zeros(len(ranks), bool)
    for suspect in suspects:
        rows = np.flatnonzero(ranks == suspect.rank)
        is_slow[rows] = np.isin(steps[rows], suspect.steps)
    is_slow = is_slow[case.program.points["of_step"].to_numpy()]
    return replace(
        base, work=np.where(is_slow, usual.work, base.work), idle=np.where(is_slow, usual.idle, base.idle)
    )


def _first_order_saving(case: Case, suspects: Culprit) -> float | None:
    """With one culprit, no pipeline and no rank missing, a step shrinks to the next highest own time."""
    if len(suspects) > 1 or case.stages.nunique() > 1 or case.job.missing_ranks:
        return None
    (suspect,) = suspects
    own = case.own_time.pivot(index="rank", columns="step", values="own_us")[list(suspect.steps)]
    lead_us = own.loc[[suspect.rank]].max() - own.drop(suspect.rank).max()
    return float(lead_us.clip(lower=0).sum()) / case.step_count


def _together(case: Case, suspects: Sequence[Suspect]) -> list[Culprit]:
    """Suspects of one host or one stalled stage that are about as slow, for the same cause, go together."""
    hosts = defaultdict(list)
    for suspect in suspects:
        host = case.job.origins[suspect.rank].host or suspect.rank
        hosts[
            suspect.has_peers, host if suspect.has_peers else case.stages[suspect.rank], suspect.cause
        ].append(suspect)
    culprits: list[Culprit] = []
    for together in hosts.values():
        worst_us = max(suspect.excess_us for suspect in together)
        culprits.append([suspect for suspect in together if suspect.excess_us > worst_us / 2])
        culprits += [[suspect] for suspect in together if suspect.excess_us <= worst_us / 2]
    return sorted(culprits, key=lambda culprit: -_excess_us(culprit))


def _excess_us(culprit: Culprit) -> float:
    return max(suspect.excess_us for suspect in culprit)


def _ranks(culprit: Culprit) -> list[int]:
    return sorted(suspect.rank for suspect in culprit)


def _weigh(
    case: Case, base: Scenario, usual: Scenario, culprits: list[Culprit]
) -> list[tuple[Culprit, float]]:
    """Each culprit with what it is worth, or all as one if fixing only some would save little."""

    def worth(*sets: Sequence[Culprit]) -> list[float]:
        changes = (_fixed(case, base, usual, list(chain(*each))) for each in sets)
        return case.worth(base, changes, [max(map(_excess_us, each), default=0) for each in sets])

    alone = worth(*([culprit] for culprit in culprits))
    if len(culprits) > 1 and case.trusted:
        joint, *without = worth(
            culprits, *([other for other in culprits if other is not one] for one in culprits)
        )
        needed = [index for index, rest in enumerate(without) if case.matters(joint - rest)]
        if len(needed) > 1 and sum(alone[index] for index in needed) < MASKED_BELOW * joint:
            return [([suspect for index in needed for suspect in culprits[index]], joint)]
    return list(zip(culprits, alone, strict=True))


def host_limits(case: Case) -> "pd.Series[float]":
    """By rank, the most that fixing it can save: its peers' hosts run ahead, and need their own time anyway.

    A host can be blocked in a call that the trace does not show, so its quickest step counts.
    """
    busy = case.job[digested.HOST_BUSY].groupby("rank")["busy_us"].min().dropna()
    others = pd.Series(median_of_others(busy, case.stages[busy.index]), busy.index)
    return (case.step_us - others).clip(lower=0).reindex(case.stages.index).fillna(np.inf)
