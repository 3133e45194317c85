"""Which ranks hold the others back, and what it would win to make them like their peers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis import evidence
from reportgen.analysis.diagnosis.case import NO_PEERS, Answer, Case, State
from reportgen.analysis.diagnosis.idle_words import WORDS, what_differs
from reportgen.analysis.diagnosis.replay import Edges, Scenario
from reportgen.analysis.diagnosis.suspects import Suspect, find_suspects, like_peers, stage_idle
from reportgen.analysis.diagnosis.tuning.overheads import clock_evidence
from reportgen.arrays import largest, median_of_others
from reportgen.model import kinds
from reportgen.model.names import name_ranks, name_steps
from reportgen.model.run import Finding
from reportgen.model.tables import assembled, digested

MOST_CULPRITS = 16
MOST_REPLAYED_RANKS = 64
LONGEST_STEP_LIST = 30
SURE_SHARE = 0.75
MASKED_BELOW = 0.75
"""Culprits mask one another when their separate gains add up to less than this share of their joint gain."""


class Wording(NamedTuple):
    of_one: str
    of_several: str
    spends: str
    part: str  # the column of own time that holds the excess
    remedy: str


WORDINGS = {
    "compute": Wording(
        "computes too slowly",
        "compute too slowly",
        "computes for",
        "computing_us",
        "Compare the kernels above. If their shapes differ from the peers', even out the inputs. If they are "
        "the same, check the device's clock, temperature and errors, or move the rank to another device.",
    ),
    "host": Wording(
        "stalls on the host",
        "stall on the host",
        "is idle for",
        "idle_us",
        "Look at what its host process does meanwhile: data loading, garbage collection, logging, or another "
        "process on the same CPU cores.",
    ),
    "device": Wording(
        "stalls on launched work", "stall on launched work", "is idle for", "idle_us", WORDS["queued"].remedy
    ),
    None: Wording(
        "arrives late",
        "arrive late",
        "is busy or idle for",
        "own_us",
        "Add its kernel list or step summary, to tell slow computing from a stall on the host.",
    ),
}
"""By cause."""

Culprit = Sequence[Suspect]


def ask(case: Case, state: State) -> Answer:
    base = state.scenario
    if len(case.stages) < 2:
        return Answer(not_checkable=NO_PEERS)
    if not (suspects := find_suspects(case)):
        return Answer(not_checkable=NO_PEERS if case.stages.is_unique else "")
    usual = _usual(case, base, suspects)
    weighed = _weigh(case, base, usual, _together(case, suspects)[:MOST_CULPRITS])
    first_order_us = None if case.trusted else _first_order_saving(case, suspects)
    limits = host_limits(case)
    findings, explained_steps = [], set()
    for culprit, worth_us in weighed:
        worth_us = min(worth_us if first_order_us is None else first_order_us, limits[_ranks(culprit)].max())
        if not case.matters(worth_us):
            continue
        finding = _finding(case, culprit, worth_us, is_first_order=first_order_us is not None)
        # One step cannot tell a small difference from chance.
        if case.step_count > 1 or finding.severity != "note":
            findings.append(finding)
            explained_steps |= {
                step for each in culprit if len(each.steps) < case.step_count for step in each.steps
            }
    return Answer(tuple(findings), _mended(case, base, usual, suspects), frozenset(explained_steps))


def savings_by_rank(case: Case, critical: Edges) -> pd.DataFrame:
    """What making each rank alone like its peers would win: replayed for the likeliest, else a first-order figure."""
    base, steps = case.replay.recorded, tuple(case.own_time["step"].unique())
    usual = like_peers(case, base)
    lead = case.program.elapsed(base.own - usual.own)
    on_path = pd.Series(lead[critical.until] - lead[critical.since]).groupby(
        case.program.points["rank"].to_numpy()[critical.until]
    )
    with_peers = case.stages.index[case.stages.duplicated(keep=False)]
    savings = (on_path.sum() / case.step_count).reindex(with_peers, fill_value=0.0).clip(lower=0)
    likeliest = savings[savings > 0].nlargest(min(MOST_REPLAYED_RANKS, max(case.replay.batch_size, 8))).index
    savings[likeliest] = case.replay.savings(
        base, (_mended(case, base, usual, [Suspect(rank, None, 0, steps)]) for rank in likeliest)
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


def _mended(case: Case, base: Scenario, usual: Scenario, suspects: Culprit) -> Scenario:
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
    """Each culprit with what it is worth, or all as one if mending only some would win little."""

    def worth(*sets: Sequence[Culprit]) -> list[float]:
        changes = (_mended(case, base, usual, list(chain(*each))) for each in sets)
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
    """By rank, the most that mending it can win: its peers' hosts run ahead, and need their own time anyway.

    A host can be blocked in a call that the trace does not show, so its quickest step counts.
    """
    busy = case.job[digested.HOST_BUSY].groupby("rank")["busy_us"].min().dropna()
    others = pd.Series(median_of_others(busy, case.stages[busy.index]), busy.index)
    return (case.step_us - others).clip(lower=0).reindex(case.stages.index).fillna(np.inf)


def _finding(case: Case, culprit: Culprit, worth_us: float, *, is_first_order: bool) -> Finding:
    ranks, worst = _ranks(culprit), max(culprit, key=lambda suspect: suspect.excess_us)
    is_peer = case.stages == case.stages[worst.rank]
    others = [rank for rank in case.stages.index[is_peer == worst.has_peers] if rank not in ranks]
    whom = "its peers" if worst.has_peers else "the other stages"
    compare = evidence.slower_kernels if worst.cause == "compute" else evidence.slower_host_ops
    lines = compare(case.job, [worst.rank], others, whom)
    lines += clock_evidence(case.job, ranks)
    idle = case.job[assembled.IDLE]
    of_others = idle[idle["rank"].isin(others) & idle["step"].isin(worst.steps)]
    growth = (
        what_differs(case.job, worst.rank, worst.steps, of_others, f"on {whom}")
        if worst.cause == "host"
        else None
    )
    if growth:
        lines = [*([] if growth.cause == "queued" else lines[:2]), growth.sentence, *growth.places]
    hosts = {case.job.origins[rank].host for rank in ranks}
    host = hosts.pop() if len(hosts) == 1 else None
    on_host = [rank for rank, origin in case.job.origins.items() if host and origin.host == host]

    who, one = name_ranks(ranks).capitalize(), len(ranks) == 1
    if not one and ranks == on_host:
        who, one = f"Host {host} ({name_ranks(ranks)})", True
    if len(ranks) > 1:
        lines.append("These ranks hide one another: mending only some of them wins much less.")
    elif host and len(on_host) < len(case.job.origins):
        lines.append(f"It runs on host {host}.")
    cause = "device" if growth and growth.cause == "queued" else worst.cause
    words, why = WORDINGS[cause], ""
    remedy = WORDS[growth.cause].remedy if growth and growth.is_main else words.remedy
    if growth and growth.is_main and growth.cause not in ("queued", "dispatch", "python"):
        why = f", waiting for {WORDS[growth.cause].waits_for}"
    when = f" in {name_steps(worst.steps)}" if len(worst.steps) < case.step_count else ""
    if len(when) > LONGEST_STEP_LIST:
        when = f" in {len(worst.steps):,} of {case.step_count:,} steps"
    figures, step = _figures(case, worst, others, whom, is_alone=len(ranks) == 1)
    outcome = case.outcome("At their pace", worth_us)
    if is_first_order:
        outcome = (
            case.estimate("At the pace of the next slowest", worth_us) + " That is a first-order figure."
        )
    return case.finding(
        worth_us,
        is_estimate=case.trusted or is_first_order,
        kind=kinds.SLOW_RANK.name,
        ranks=tuple(ranks),
        cause=cause,
        idle_cause=growth.cause if growth else None,
        title=f"{who} {words.of_one if one else words.of_several}{when}{why}.",
        detail=" ".join([figures, outcome, *_next_slowest_host(case, others, worth_us)]),
        evidence=tuple(lines),
        remedy=remedy,
        link=f"#timeline?rank={worst.rank}" + (f"&step={step}" if when else ""),
    )


def _next_slowest_host(case: Case, others: list[int], worth_us: float) -> list[str]:
    """A doubt, where another host seems to need most of the time that the replay would win."""
    busy = case.job[digested.HOST_BUSY]
    busy_us = busy[busy["rank"].isin(others)].groupby("rank")["busy_us"].median()
    if not 0 < (least_us := case.step_us - busy_us.max()) < SURE_SHARE * worth_us:
        return []
    return [
        f"Rank {busy_us.idxmax()}'s host seems busy for {units.duration(busy_us.max())} a step too, "
        f"so the gain may be as little as {units.duration(least_us)}."
    ]


def _figures(
    case: Case, suspect: Suspect, others: list[int], whom: str, *, is_alone: bool
) -> tuple[str, int]:
    """A sentence with the suspect's figures as the table of own time has them, and its worst step."""
    words, table = WORDINGS[suspect.cause], case.own_time
    own = table[(table["rank"] == suspect.rank) & table["step"].isin(suspect.steps)]
    worst = largest(own.set_index("step")[words.part])
    when = "a step"
    if len(suspect.steps) < case.step_count:
        table, own, when = table[table["step"] == worst], own[own["step"] == worst], f"in step {worst}"
    usual = units.duration(own[f"peer_{words.part}"].mean())
    if others and not (suspect.has_peers and is_alone):
        usual = units.duration_range(table[table["rank"].isin(others)].groupby("rank")[words.part].mean())
    took = units.duration(own[words.part].mean())
    return f"Rank {suspect.rank} {words.spends} {took} {when}, against {usual} on {whom}, who wait.", worst
