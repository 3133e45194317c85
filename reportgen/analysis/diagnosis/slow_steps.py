"""Steps that take far longer than the rest, even if all ranks share the delay."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis import accumulation
from reportgen.analysis.diagnosis.case import Answer, Case, State
from reportgen.analysis.diagnosis.idle_words import WORDS, what_differs
from reportgen.arrays import largest
from reportgen.model import kinds
from reportgen.model.names import name_ranks, name_steps
from reportgen.model.step_parts import with_own_time
from reportgen.model.tables import assembled, digested

FAR_LONGER = 1.4
DEVIATIONS = 5
MOST_NAMED = 5
PARTS = {
    "idle_us": ("host", "idle time"),
    "computing_us": ("compute", "computing"),
    "exposed_communication_us": ("communication", "exposed communication"),
}
"""The cause that each part of a step stands for, and its name."""
REMEDIES = {
    "host": "Look at what the hosts do in that step: memory allocation, garbage collection, compilation, "
    "checkpoints, logging or the start of an epoch.",
    "compute": "Look for larger inputs in that step, or for work that only some steps do, such as evaluation.",
    "communication": "Look for retransmission or other traffic on the network, or for a rank that was not captured.",
}


def ask(case: Case, state: State) -> Answer:
    updates = accumulation.update_steps(case.job)
    answer = _slow_steps(case, state, updates)
    if not updates:
        return answer
    return replace(answer, findings=(*answer.findings, accumulation.note(case.job, updates)))


def _slow_steps(case: Case, state: State, updates: Collection[int]) -> Answer:
    table = with_own_time(case.job[digested.BREAKDOWN])
    times_us = table.groupby("step")["step_time_us"].max().dropna()
    if len(times_us) < 2:
        return Answer(not_checkable="fewer than two steps can be compared")
    # A delay at the end of one rank's step reaches the others in their next.
    times_us = times_us.drop(
        [step + later for step in state.explained_steps for later in (0, 1)], errors="ignore"
    )
    # A step that updates the weights has more to do, so it is held against the others that do.
    is_update = pd.Series(times_us.index.isin(updates), times_us.index)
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
        return Answer()

    worst, steps = largest(excess_us), slow_us.index.tolist()
    typical = int(times_us.index[times_us == typical_us[worst]][0])
    slow, usual = (table[table["step"] == step].set_index("rank")[list(PARTS)] for step in (worst, typical))
    part, ranks = _what_grew(slow - usual, excess_us[worst])
    cause, name = PARTS[part]
    rank = largest((slow - usual)[part].fillna(0))
    where = f", on {name_ranks(ranks)}" if ranks else ", on every rank" if len(slow) > 1 else ""
    which = name_steps(steps).capitalize() if len(steps) <= MOST_NAMED else f"{len(steps):,} steps"
    idle = case.job[assembled.IDLE]
    in_typical = idle[(idle["rank"] == rank) & (idle["step"] == typical)]
    growth = (
        what_differs(case.job, rank, [worst], in_typical, f"in step {typical}") if cause == "host" else None
    )
    why = f", waiting for {WORDS[growth.cause].waits_for}" if growth and growth.is_main else ""
    finding = case.finding(
        worth_us,
        is_estimate=True,
        kind=kinds.SLOW_STEP.name,
        ranks=tuple(ranks),
        cause="device" if growth and growth.cause == "queued" else cause,
        idle_cause=growth.cause if growth else None,
        title=f"{which} {'takes' if len(steps) == 1 else 'take'} far longer than the rest{why}.",
        detail=f"Step {worst} takes {units.duration(slow_us[worst])}, against "
        f"{units.duration(typical_us[worst])} in the typical step {typical}. What grew is {name}{where}. "
        + case.estimate("Without that, and on average", worth_us),
        evidence=(
            f"On rank {rank}, {name} comes to {units.duration(slow[part][rank])} in step {worst}, against "
            f"{units.duration(usual[part][rank])}.",
            *((growth.sentence, *growth.places) if growth else ()),
        ),
        remedy=WORDS[growth.cause].remedy if growth else REMEDIES[cause],
        link=f"#host?step={worst}&show=causes" if growth else f"#breakdown?step={worst}&show=steps",
    )
    return Answer((finding,), slow_steps=frozenset(steps))


def _typical(values: "pd.Series[float]", classes: "pd.Series[bool]") -> "pd.Series[float]":
    """For each value, the lower median of its class."""
    return values.groupby(classes).transform("quantile", 0.5, interpolation="lower")


def _what_grew(growth_us: pd.DataFrame, excess_us: float) -> tuple[str, list[int]]:
    """The part, and the ranks on which it grew unless it did on all. Own time comes first: the others only wait."""
    own_us = growth_us[["idle_us", "computing_us"]].max()
    part = str(own_us.idxmax()) if own_us.sum() >= excess_us / 2 else "exposed_communication_us"
    grew = growth_us[part] >= growth_us[part].max() / 2
    return part, [] if grew.all() else growth_us.index[grew].tolist()
