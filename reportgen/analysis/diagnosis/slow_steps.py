"""Steps that take far longer than the rest, even if all ranks share the delay."""

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.idle_words import WORDS, remedy_for, what_differs
from reportgen.analysis.rules import Detected, Detection, Need, rule
from reportgen.arrays import largest
from reportgen.messages import Message, capitalized, say, say_plural, sentences
from reportgen.model import kinds
from reportgen.model.names import name_ranks, name_steps
from reportgen.model.step_parts import with_own_time
from reportgen.model.tables import assembled, digested

FAR_LONGER = 1.4
"""Times the typical step. Inputs of changing length make a healthy job's steps differ by less."""
DEVIATIONS = 5
"""Median absolute deviations, so that a job whose steps always vary has no slow step."""
MOST_NAMED = 5
PARTS = {
    "idle_us": ("host", say("idle time")),
    "computing_us": ("compute", say("compute time")),
    "exposed_communication_us": ("communication", say("exposed communication")),
}
"""The cause that each part of a step stands for, and its name."""
REMEDIES = {
    "host": say(
        "Look at what the hosts do in that step: memory allocation, garbage collection, compilation, "
        "checkpoints, logging or the start of an epoch."
    ),
    "compute": say(
        "Look for larger inputs in that step, or for work that only some steps do, such as evaluation."
    ),
    "communication": say(
        "Look for retransmission or other traffic on the network, or for a rank that was not profiled."
    ),
}
TWO_STEPS = Need[Case](
    lambda case: len(case.job.step_times_us) > 1, say("fewer than two steps can be compared")
)


@rule(kinds.SLOW_STEP, say("slow steps"), needs=[TWO_STEPS])
def slow_steps(case: Case) -> Detected:
    table = with_own_time(case.job[digested.BREAKDOWN])
    times_us = table.groupby("step")["step_time_us"].max().dropna()
    # A delay at the end of one rank's step reaches the others in their next.
    times_us = times_us.drop(
        [step + later for step in case.explained_steps for later in (0, 1)], errors="ignore"
    )
    # A step that updates the weights has more to do, so it is held against the others that do.
    is_update = pd.Series(times_us.index.isin(case.update_steps), times_us.index)
    typical_us = _typical(times_us, is_update)
    deviation_us = _typical((times_us - typical_us).abs(), is_update)
    slow_us = times_us[
        (times_us > FAR_LONGER * typical_us) & (times_us > typical_us + DEVIATIONS * deviation_us)
    ]
    tokens = case.job[digested.SERVING_STEPS].groupby("step")["tokens"].max().astype(float)
    # A serving step with a larger batch has more to do.
    usual_tokens = tokens.reindex(times_us.index)[times_us <= typical_us].max()
    slow_us = slow_us[~(tokens.reindex(slow_us.index) > usual_tokens)]
    excess_us = (slow_us - typical_us).dropna()
    worth_us = float(excess_us.sum()) / case.step_count
    if not case.matters(worth_us):
        return

    worst, steps = largest(excess_us), slow_us.index.tolist()
    typical = int(times_us.index[times_us == typical_us[worst]][0])
    slow, usual = (table[table["step"] == step].set_index("rank")[list(PARTS)] for step in (worst, typical))
    part, ranks = _what_grew(slow - usual, excess_us[worst])
    cause, name = PARTS[part]
    rank = largest((slow - usual)[part].fillna(0))
    idle = case.job[assembled.IDLE]
    in_typical = idle[(idle["rank"] == rank) & (idle["step"] == typical)]
    growth = (
        what_differs(case.job, rank, [worst], in_typical, name_steps([typical])) if cause == "host" else None
    )
    case.slow_steps = set(steps)
    if ranks:
        grew = say("What grew is {part}, on {ranks}.", part=name, ranks=name_ranks(ranks))
    elif len(slow) > 1:
        grew = say("What grew is {part}, on every rank.", part=name)
    else:
        grew = say("What grew is {part}.", part=name)
    times = say(
        "Step {step} takes {time}, against {usual} in the typical step {typical}.",
        step=worst,
        time=units.duration(slow_us[worst]),
        usual=units.duration(typical_us[worst]),
        typical=typical,
    )
    on_rank = say(
        "On rank {rank}, {part} comes to {time} in step {step}, against {usual}.",
        rank=rank,
        part=name,
        time=units.duration(slow[part][rank]),
        step=worst,
        usual=units.duration(usual[part][rank]),
    )
    yield Detection(
        worth_us=worth_us,
        is_saving=True,
        ranks=ranks,
        cause="device" if growth and growth.cause == "queued" else cause,
        idle_cause=growth.cause if growth else None,
        title=_title(steps, WORDS[growth.cause].waits_for if growth and growth.is_main else None),
        detail=sentences(times, grew),
        caveat=lambda _: say("Those figures are means over all steps."),
        evidence=[on_rank, *((growth.sentence, *growth.places) if growth else ())],
        remedy=remedy_for(growth.cause, case.job) if growth else REMEDIES[cause],
        fix=say("Remove the slow steps"),
        link=f"#host?step={worst}&show=causes" if growth else f"#breakdown?step={worst}&show=steps",
    )


def _title(steps: list[int], waits_for: Message | None) -> Message:
    count = len(steps)
    named = (
        capitalized(name_steps(steps))
        if count <= MOST_NAMED
        else say_plural("{count:,} step", "{count:,} steps", count)
    )
    if waits_for:
        return say_plural(
            "{steps} takes far longer than the rest, waiting for {what}.",
            "{steps} take far longer than the rest, waiting for {what}.",
            count,
            steps=named,
            what=waits_for,
        )
    return say_plural(
        "{steps} takes far longer than the rest.",
        "{steps} take far longer than the rest.",
        count,
        steps=named,
    )


def _typical(values: "pd.Series[float]", classes: "pd.Series[bool]") -> "pd.Series[float]":
    """For each value, the lower median of its class."""
    return values.groupby(classes).transform("quantile", 0.5, interpolation="lower")


def _what_grew(growth_us: pd.DataFrame, excess_us: float) -> tuple[str, list[int]]:
    """The part, and the ranks on which it grew unless it did on all. Own time comes first: the others only wait."""
    own_us = growth_us[["idle_us", "computing_us"]].max()
    part = str(own_us.idxmax()) if own_us.sum() >= excess_us / 2 else "exposed_communication_us"
    grew = growth_us[part] >= growth_us[part].max() / 2
    return part, [] if grew.all() else growth_us.index[grew].tolist()
