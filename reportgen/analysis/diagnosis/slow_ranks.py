"""Which ranks hold the others back, and what it would win to make them like their peers."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis import evidence
from reportgen.analysis.diagnosis.case import NO_PEERS, Answer, Case
from reportgen.analysis.diagnosis.graph import Indices
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.diagnosis.suspects import Suspect, excess_by_step, find_suspects, like_peers
from reportgen.analysis.peers import median_of_others
from reportgen.model.names import name_ranks, name_steps
from reportgen.model.run import Finding

MOST_CULPRITS = 16
MOST_REPLAYED_RANKS = 64
MASKED_BELOW = 0.75
"""Culprits mask one another when their separate gains add up to less than this share of their joint gain."""


class Wording(NamedTuple):
    of_one: str
    of_several: str
    spends: str
    remedy: str


WORDINGS = {
    "compute": Wording(
        "computes too slowly",
        "compute too slowly",
        "computes for",
        "Compare the kernels above. If their shapes differ from the peers', even out the inputs. If they are "
        "the same, check the device's clock, temperature and errors, or move the rank to another device.",
    ),
    "host": Wording(
        "stalls on the host",
        "stall on the host",
        "leaves its device idle for",
        "Look at what its host process does meanwhile: data loading, garbage collection, logging, or another "
        "process on the same CPU cores.",
    ),
    None: Wording(
        "arrives late",
        "arrive late",
        "is busy or idle for",
        "Add its kernel list or step summary, to tell slow computing from a stall on the host.",
    ),
}
"""By cause."""

Culprit = Sequence[Suspect]


def ask(case: Case, base: Scenario) -> Answer:
    if case.stages.is_unique:
        return Answer(not_checkable=NO_PEERS)
    suspects = find_suspects(case, excess_by_step(case, base, like_peers(case, base)))
    if not suspects:
        return Answer()
    usual = like_peers(case, base, [suspect.rank for suspect in suspects])
    weighed = _weigh(case, base, usual, _by_host(case, suspects)[:MOST_CULPRITS])
    limits = _host_limits(case)
    weighed = [(culprit, min(worth_us, limits[_ranks(culprit)].max())) for culprit, worth_us in weighed]
    findings = [_finding(case, culprit, worth_us) for culprit, worth_us in weighed if case.matters(worth_us)]
    if case.step_count == 1:
        # One step cannot tell a small difference from chance.
        findings = [finding for finding in findings if finding.severity != "note"]
    # Left in place, their delay would show again as a heavy stage or as uneven work.
    repaired = _with_usual(case, base, usual, [suspect.rank for suspect in suspects])
    return Answer(tuple(findings), repaired)


def savings_by_rank(case: Case, critical_rows: Indices) -> pd.DataFrame:
    """What making each rank alone like its peers would win: replayed for the likeliest, else a first-order figure."""
    base = case.replay.recorded
    usual = like_peers(case, base)
    on_path = pd.Series((base.gap - usual.gap)[critical_rows]).groupby(
        case.rows["rank"].to_numpy()[critical_rows]
    )
    with_peers = case.stages.index[case.stages.duplicated(keep=False)]
    savings = (on_path.sum() / case.step_count).reindex(with_peers, fill_value=0.0).clip(lower=0)
    likeliest = savings[savings > 0].nlargest(min(MOST_REPLAYED_RANKS, max(case.replay.batch_size, 8))).index
    savings[likeliest] = case.replay.savings(
        base, (_with_usual(case, base, usual, [rank]) for rank in likeliest)
    )
    return (
        savings.clip(upper=_host_limits(case)[savings.index])
        .rename_axis("rank")
        .reset_index(name="saving_us")
    )


def _with_usual(case: Case, base: Scenario, usual: Scenario, ranks: Collection[int]) -> Scenario:
    own = case.rows["rank"].isin(ranks).to_numpy()
    return replace(base, work=np.where(own, usual.work, base.work), idle=np.where(own, usual.idle, base.idle))


def _by_host(case: Case, suspects: Sequence[Suspect]) -> list[Culprit]:
    """Suspects of one host that are about as slow, for the same cause, go together."""
    hosts = defaultdict(list)
    for suspect in suspects:
        hosts[case.cluster.origins[suspect.rank].host or suspect.rank, suspect.cause].append(suspect)
    culprits: list[Culprit] = []
    for together in hosts.values():
        worst_us = max(suspect.excess_us for suspect in together)
        culprits.append([suspect for suspect in together if suspect.excess_us > worst_us / 2])
        culprits += [[suspect] for suspect in together if suspect.excess_us <= worst_us / 2]
    return sorted(culprits, key=lambda culprit: -_excess_us(culprit))


def _excess_us(culprit: Culprit) -> float:
    return max(suspect.excess_us for suspect in culprit)


def _ranks(*culprits: Culprit) -> list[int]:
    return sorted(suspect.rank for culprit in culprits for suspect in culprit)


def _weigh(
    case: Case, base: Scenario, usual: Scenario, culprits: list[Culprit]
) -> list[tuple[Culprit, float]]:
    """Each culprit with what it is worth, or all as one if mending only some would win little."""

    def worth(*sets: Sequence[Culprit]) -> list[float]:
        changes = (_with_usual(case, base, usual, _ranks(*each)) for each in sets)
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


def _host_limits(case: Case) -> "pd.Series[float]":
    """By rank, the most that mending it can win: its peers' hosts run ahead, and need their own time anyway."""
    busy = case.cluster.tables["host_busy"].groupby("rank")["busy_us"].mean().dropna()
    others = pd.Series(median_of_others(busy, case.stages[busy.index]), busy.index)
    return (case.step_us - others).clip(lower=0).reindex(case.stages.index).fillna(np.inf)


def _finding(case: Case, culprit: Culprit, worth_us: float) -> Finding:
    ranks, worst = _ranks(culprit), max(culprit, key=lambda suspect: suspect.excess_us)
    peers = [rank for rank in case.stages.index[case.stages == case.stages[worst.rank]] if rank not in ranks]
    compare = evidence.slower_kernels if worst.cause == "compute" else evidence.slower_host_ops
    lines = compare(case.cluster, [worst.rank], peers, "its peers")
    hosts = {case.cluster.origins[rank].host for rank in ranks}
    host = hosts.pop() if len(hosts) == 1 else None
    on_host = [rank for rank, origin in case.cluster.origins.items() if host and origin.host == host]

    who, one = name_ranks(ranks).capitalize(), len(ranks) == 1
    if not one and ranks == on_host:
        who, one = f"Host {host} ({name_ranks(ranks)})", True
    words = WORDINGS[worst.cause]
    when = f" in {name_steps(worst.steps)}" if len(worst.steps) < case.step_count else ""
    excess = units.duration(worst.excess_us)
    detail = f"Rank {worst.rank} {words.spends} {excess} a step longer than its peers, who wait. "
    if len(ranks) > 1:
        lines.append("These ranks hide one another: mending only some of them wins much less.")
    elif host and len(on_host) < len(case.cluster.origins):
        lines.append(f"It runs on host {host}.")
    step = f"&step={worst.steps[0]}" if when else ""
    return case.finding(
        worth_us,
        kind="slow-rank",
        ranks=tuple(ranks),
        cause=worst.cause,
        title=f"{who} {words.of_one if one else words.of_several}{when}.",
        detail=detail + case.outcome("At their pace", worth_us),
        evidence=tuple(lines),
        remedy=words.remedy,
        link=f"#timeline?rank={worst.rank}{step}",
    )
