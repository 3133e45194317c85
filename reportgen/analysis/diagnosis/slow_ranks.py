"""Stragglers: which ranks hold the others back, and what it would save to make them like their peers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen.analysis.rules import Detected, Detection, NEGLIGIBLE_STEP_SHARE, Need, NotCheckable, rule
from reportgen.analysis.diagnosis.case import NO_PEERS, PEERS, PIPELINE, REPLAY, Case
from reportgen.messages import NOTHING, Message, capitalized, listed, say, say_plural, sentences, verbatim
from reportgen.model import kinds
from reportgen import units
from reportgen.analysis.diagnosis import evidence
from reportgen.analysis.diagnosis.idle_words import WORDS, what_differs
from reportgen.analysis.diagnosis.replay import Edges, Scenario
from reportgen.analysis.diagnosis.suspects import Suspect, find_suspects, like_peers, stage_idle
from reportgen.analysis.diagnosis.tuning.overheads import clock_evidence
from reportgen.arrays import largest, median_of_others
from reportgen.layout import rank_text
from reportgen.model.names import name_ranks, name_steps
from reportgen.model.run import Finding
from reportgen.model.tables import assembled, digested

MOST_CULPRITS = 16
MOST_REPLAYED_RANKS = 64
LONGEST_STEP_LIST = 16  # characters
SURE_SHARE = 0.75
"""If another host leaves room for less than this share of a saving, the finding says so."""
MASKED_BELOW = 0.75
"""Culprits mask one another when their separate gains add up to less than this share of their joint gain."""


class Wording(NamedTuple):
    fault: Message
    part: str  # the column of own time that holds the excess
    label: Message  # of that part
    remedy: Message


WORDINGS = {
    "compute": Wording(
        say("slow compute"),
        "computing_us",
        say("compute time"),
        say(
            "Compare the kernels above. If their shapes differ from the peers', even out the inputs. If they are "
            "the same, check the device's clock, temperature and errors, or move the rank to another device."
        ),
    ),
    "host": Wording(
        say("stalls on the host"),
        "idle_us",
        say("idle time"),
        say(
            "Look at what its host process does meanwhile: data loading, garbage collection, logging, or another "
            "process on the same CPU cores."
        ),
    ),
    "device": Wording(say("stalls on launched work"), "idle_us", say("idle time"), WORDS["queued"].remedy),
    None: Wording(
        say("late arrival at collectives"),
        "own_us",
        say("own time"),
        say("Add its kernel list or step summary, to tell slow compute from a stall on the host."),
    ),
}
"""By cause."""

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
            yield _detection(case, culprit, worth_us, is_first_order=first_order_us is not None)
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
    likeliest = savings[savings > 0].nlargest(min(MOST_REPLAYED_RANKS, max(case.replay.batch_size, 8))).index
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


def _detection(case: Case, culprit: Culprit, worth_us: float, *, is_first_order: bool) -> Detection:
    ranks, worst = _ranks(culprit), max(culprit, key=lambda suspect: suspect.excess_us)
    is_peer = case.stages == case.stages[worst.rank]
    others = [rank for rank in case.stages.index[is_peer == worst.has_peers] if rank not in ranks]
    whom = say("its peers") if worst.has_peers else say("the other stages")
    compare = evidence.slower_kernels if worst.cause == "compute" else evidence.slower_host_ops
    lines = compare(case.job, [worst.rank], others, whom)
    lines += clock_evidence(case.job, ranks)
    idle = case.job[assembled.IDLE]
    of_others = idle[idle["rank"].isin(others) & idle["step"].isin(worst.steps)]
    growth = (
        what_differs(case.job, worst.rank, worst.steps, of_others, whom)
        if worst.cause == "host"
        else None
    )
    if growth:
        lines = [*([] if growth.cause == "queued" else lines[:2]), growth.sentence, *growth.places]
    hosts = {case.job.origins[rank].host for rank in ranks}
    host = hosts.pop() if len(hosts) == 1 else None
    on_host = [rank for rank, origin in case.job.origins.items() if host and origin.host == host]

    is_whole_host = len(ranks) > 1 and ranks == on_host
    who = say("Host {host} ({ranks})", host=host, ranks=name_ranks(ranks)) if is_whole_host else capitalized(name_ranks(ranks))
    if len(ranks) > 1:
        lines.append(say("These ranks mask one another: fixing only some of them saves much less."))
    elif host and len(on_host) < len(case.job.origins):
        lines.append(say("It runs on host {host}.", host=host))
    cause = "device" if growth and growth.cause == "queued" else worst.cause
    fault, remedy = WORDINGS[cause].fault, WORDINGS[cause].remedy
    if growth and growth.is_main:
        remedy = WORDS[growth.cause].remedy
        if growth.cause not in ("queued", "dispatch", "python"):
            fault = say("stalls on the host, waiting for {what}", what=WORDS[growth.cause].waits_for)
    figures, step = _figures(case, worst, others, whom, is_alone=len(ranks) == 1)
    first_order = say("That is a first-order figure, at the pace of the next slowest rank.")
    return Detection(
        worth_us=worth_us,
        is_saving=case.trusted or is_first_order,
        # One step cannot tell a small difference from chance.
        least_severity="note" if case.step_count > 1 else "medium",
        ranks=ranks,
        cause=cause,
        idle_cause=growth.cause if growth else None,
        title=_title(case, who, 1 if is_whole_host else len(ranks), worst.steps, fault),
        detail=figures,
        caveat=lambda _: sentences(first_order if is_first_order else None, _next_slowest_host(case, others, worth_us)),
        evidence=lines,
        remedy=remedy,
        fix=say("Fix straggler {ranks}", ranks=name_ranks(ranks, 12)),
        link=f"#timeline?rank={worst.rank}" + (f"&step={step}" if len(worst.steps) < case.step_count else ""),
    )


def _title(case: Case, who: Message, count: int, steps: Sequence[int], fault: Message) -> Message:
    if len(steps) == case.step_count:
        return say_plural("{who} is a straggler: {fault}.", "{who} are stragglers: {fault}.", count, who=who, fault=fault)
    when = name_steps(steps)
    if len(rank_text(steps)) > LONGEST_STEP_LIST:
        when = say("{some:,} of {total:,} steps", some=len(steps), total=case.step_count)
    return say_plural(
        "{who} is a straggler in {steps}: {fault}.", "{who} are stragglers in {steps}: {fault}.", count, who=who, steps=when, fault=fault
    )


def _next_slowest_host(case: Case, others: list[int], worth_us: float) -> Message:
    """A doubt, where another host seems to need most of the time that the replay would save."""
    busy = case.job[digested.HOST_BUSY]
    busy_us = busy[busy["rank"].isin(others)].groupby("rank")["busy_us"].median()
    if not 0 < (least_us := case.step_us - busy_us.max()) < SURE_SHARE * worth_us:
        return NOTHING
    return say(
        "Rank {rank}'s host seems busy for {time} per step too, so the saving may be as little as {least}.",
        rank=largest(busy_us),
        time=units.duration(busy_us.max()),
        least=units.duration(least_us),
    )


def _figures(case: Case, suspect: Suspect, others: list[int], whom: Message, *, is_alone: bool) -> tuple[Message, int]:
    """A sentence with the suspect's figures as the table of own time has them, and its worst step."""
    words, table = WORDINGS[suspect.cause], case.own_time
    own = table[(table["rank"] == suspect.rank) & table["step"].isin(suspect.steps)]
    worst = largest(own.set_index("step")[words.part])
    if is_occasional := len(suspect.steps) < case.step_count:
        table, own = table[table["step"] == worst], own[own["step"] == worst]
    usual_us = [own[f"peer_{words.part}"].mean()]
    if others and not (suspect.has_peers and is_alone):
        usual_us = table[table["rank"].isin(others)].groupby("rank")[words.part].mean().tolist()
    figures = {
        "rank": suspect.rank,
        "part": words.label,
        "time": units.duration(own[words.part].mean()),
        "usual": units.duration_range(usual_us),
        "others": whom,
    }
    if is_occasional:
        return say("Rank {rank}'s {part} is {time} in step {step}, against {usual} on {others}, which wait for it.", step=worst, **figures), worst
    return say("Rank {rank}'s {part} is {time} per step, against {usual} on {others}, which wait for it.", **figures), worst
