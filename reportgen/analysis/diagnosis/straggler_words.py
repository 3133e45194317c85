"""What to say of a straggler: its fault, its figures and the evidence."""

from collections.abc import Sequence
from typing import NamedTuple

from reportgen import units
from reportgen.analysis.diagnosis import evidence
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.idle_words import WORDS, remedy_for, what_differs
from reportgen.analysis.diagnosis.suspects import Suspect
from reportgen.analysis.diagnosis.tuning.overheads import clock_evidence
from reportgen.analysis.rules import Detection
from reportgen.arrays import largest
from reportgen.layout import rank_text
from reportgen.messages import NOTHING, Message, capitalized, say, say_plural, sentences
from reportgen.model.names import name_ranks, name_steps
from reportgen.model.tables import assembled, digested

LONGEST_STEP_LIST = 16  # characters
SURE_SHARE = 0.75
"""If another host leaves room for less than this share of a saving, the finding says so."""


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
            "Compare its slow kernels. If their shapes differ from the peers', even out the inputs. If they are "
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


def describe(case: Case, culprit: Sequence[Suspect], worth_us: float, *, is_first_order: bool) -> Detection:
    ranks, worst = (
        sorted(suspect.rank for suspect in culprit),
        max(culprit, key=lambda suspect: suspect.excess_us),
    )
    is_peer = case.stages == case.stages[worst.rank]
    others = [rank for rank in case.stages.index[is_peer == worst.has_peers] if rank not in ranks]
    whom = say("its peers") if worst.has_peers else say("the other stages")
    compare = evidence.slower_kernels if worst.cause == "compute" else evidence.slower_host_ops
    lines = compare(case.job, [worst.rank], others, whom)
    lines += clock_evidence(case.job, ranks)
    idle = case.job[assembled.IDLE]
    of_others = idle[idle["rank"].isin(others) & idle["step"].isin(worst.steps)]
    growth = (
        what_differs(case.job, worst.rank, worst.steps, of_others, whom) if worst.cause == "host" else None
    )
    if growth:
        lines = [*([] if growth.cause == "queued" else lines[:2]), growth.sentence, *growth.places]
    hosts = {case.job.origins[rank].host for rank in ranks}
    host = hosts.pop() if len(hosts) == 1 else None
    on_host = [rank for rank, origin in case.job.origins.items() if host and origin.host == host]

    is_whole_host = len(ranks) > 1 and ranks == on_host
    who = (
        say("Host {host} ({ranks})", host=host, ranks=name_ranks(ranks))
        if is_whole_host
        else capitalized(name_ranks(ranks))
    )
    if len(ranks) > 1:
        lines.append(say("These ranks mask one another: fixing only some of them saves much less."))
    elif host and len(on_host) < len(case.job.origins):
        lines.append(say("It runs on host {host}.", host=host))
    cause = "device" if growth and growth.cause == "queued" else worst.cause
    fault, remedy = WORDINGS[cause].fault, WORDINGS[cause].remedy
    if growth and growth.is_main:
        remedy = remedy_for(growth.cause, case.job)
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
        caveat=lambda _: sentences(
            first_order if is_first_order else None, _next_slowest_host(case, others, worth_us)
        ),
        evidence=lines,
        remedy=remedy,
        fix=say("Fix straggler {ranks}", ranks=name_ranks(ranks, 12)),
        link=f"#timeline?rank={worst.rank}" + (f"&step={step}" if len(worst.steps) < case.step_count else ""),
    )


def _title(case: Case, who: Message, count: int, steps: Sequence[int], fault: Message) -> Message:
    if len(steps) == case.step_count:
        return say_plural(
            "{who} is a straggler: {fault}.", "{who} are stragglers: {fault}.", count, who=who, fault=fault
        )
    when = name_steps(steps)
    if len(rank_text(steps)) > LONGEST_STEP_LIST:
        when = say("{some:,} of {total:,} steps", some=len(steps), total=case.step_count)
    return say_plural(
        "{who} is a straggler in {steps}: {fault}.",
        "{who} are stragglers in {steps}: {fault}.",
        count,
        who=who,
        steps=when,
        fault=fault,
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


def _figures(
    case: Case, suspect: Suspect, others: list[int], whom: Message, *, is_alone: bool
) -> tuple[Message, int]:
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
        return say(
            "Rank {rank}'s {part} is {time} in step {step}, against {usual} on {others}, which wait for it.",
            step=worst,
            **figures,
        ), worst
    return say(
        "Rank {rank}'s {part} is {time} per step, against {usual} on {others}, which wait for it.", **figures
    ), worst
