"""The sentences of a comparison.

When one rank slows down, every other waits for it, and on the average rank that looks like communication.
So the cause is sought first in what a rank does by itself: its compute time, and then its idle time.
"""

from typing import NamedTuple

import pandas as pd

from reportgen import units
from reportgen.compare import operators
from reportgen.compare.pair import Pair
from reportgen.compare.times import idle_causes
from reportgen.messages import NOTHING, Message, listed, say, sentences
from reportgen.model.causes import CAUSES
from reportgen.model.change import ALWAYS_NOISE, Change
from reportgen.model.names import name_ranks
from reportgen.model.run import PhaseChange
from reportgen.model.waterfall import COMMUNICATION, COMPUTING, IDLE, REMAINDER, UNNAMED, UNSPLIT

CAUSE_SHARE = 1 / 3
"""Of the step's change. A pipeline multiplies a rank's delay, so a cause can be well short of the whole."""
LONGEST_NAME = 80


class Cause(NamedTuple):
    text: Message
    kind: str | None = None
    ranks: tuple[int, ...] = ()


def headline(pair: Pair, change: Change) -> Message:
    """The change that it gives is that of the two times beside it."""
    phase = pair.new.run.info.phase
    step = say("A {phase} step", phase=phase) if phase else say("A step")
    times = {"new": units.duration(pair.new.step_us), "old": units.duration(pair.old.step_us)}
    size, capped = units.percent(abs(change.step_time_change)), units.percent(abs(change.judged_change))
    uncapped = say("Uncapped, it takes {new} against {old}.", **times)
    if change.verdict == "within-noise" and change.steady_change is not None:
        return sentences(
            say("{step} is within noise of the baseline once the slowest steps are capped.", step=step),
            uncapped,
        )
    if change.verdict == "within-noise":
        return say("{step} is within noise of the baseline: {new} against {old}.", step=step, **times)
    if change.verdict == "faster":
        return say(
            "{step} takes {size} less time than in the baseline: {new} against {old}.",
            step=step,
            size=size,
            **times,
        )
    if change.step_time_change < ALWAYS_NOISE:
        return sentences(
            say(
                "{step} takes {size} longer than in the baseline once the slowest steps are capped.",
                step=step,
                size=capped,
            ),
            uncapped,
        )
    return say(
        "{step} takes {size} longer than in the baseline: {new} against {old}.", step=step, size=size, **times
    )


def significance(change: Change) -> Message:
    return sentences(
        say("The change is {change:+.1%}.", change=change.step_time_change),
        _judged(change),
        _noise(change.noise),
    )


def _judged(change: Change) -> Message:
    if not change.is_judged_by_another_figure:
        return NOTHING
    return say(
        "The gate judges {change:+.1%}, the change with each run's slowest steps capped.",
        change=change.judged_change,
    )


def _noise(noise: float | None) -> Message:
    if noise is None:
        return say(
            "The baseline has one step, so noise is unknown; up to {limit:.0%} counts as noise.",
            limit=ALWAYS_NOISE,
        )
    if noise < ALWAYS_NOISE:
        return say(
            "The baseline's steps vary little, so only up to {limit:.0%} counts as noise.", limit=ALWAYS_NOISE
        )
    return say("The baseline's steps vary enough to explain up to {noise:.1%}.", noise=noise)


def other_phase(change: PhaseChange) -> Message:
    values = {
        "phase": change.phase,
        "new": units.duration(change.new_us),
        "old": units.duration(change.old_us),
        "change": change.step_time_change,
    }
    said = {
        "slower": say("A {phase} step is slower too: {new} against {old} ({change:+.1%}).", **values),
        "faster": say("A {phase} step is faster: {new} against {old} ({change:+.1%}).", **values),
        "within-noise": say("A {phase} step is within noise: {new} against {old} ({change:+.1%}).", **values),
    }
    return sentences(said[change.verdict], _judged(change))


def cause_of(
    pair: Pair, change: Change, waterfall: pd.DataFrame, ranks: pd.DataFrame, calls: pd.DataFrame
) -> Cause:
    parts = waterfall.groupby("part", sort=False)["change_us"].sum()
    # The parts are means over all steps, so they cannot explain a change that a lone step has reversed.
    if change.verdict == "within-noise" or change.judged_change * change.step_time_change <= 0:
        return Cause(_on_average(parts))

    sign = 1 if change.verdict == "slower" else -1
    least_us = CAUSE_SHARE * abs(pair.change_us)
    if pair.ranks_match:
        own = sign * ranks.set_index("rank")[["change_computing_us", "change_idle_us"]].fillna(0)
        computing, idle = own["change_computing_us"], own["change_idle_us"]
    else:
        computing, idle = (pd.Series([sign * parts.get(part, 0.0)]) for part in (COMPUTING, IDLE))
        # Averages cannot tell cause from waiting, so the largest part leads.
        least_us = max(least_us, (sign * parts.drop(REMAINDER, errors="ignore")).max())
    if computing.max() >= max(least_us, idle.max() / 2):
        who, time_us = _standing_out(computing)
        text = sentences(
            _compute(who, sign * time_us), _operator(calls, who, sign * time_us), _waiting(who, ranks, sign)
        )
        cause = Cause(text, "compute", who)
    elif idle.max() >= least_us:
        who, time_us = _standing_out(idle)
        text = sentences(_idle(who, sign * time_us), _idle_cause(pair, who, sign), _waiting(who, ranks, sign))
        cause = Cause(text, "host", who)
    elif sign * parts.get(COMMUNICATION, 0.0) >= least_us:
        cause = Cause(_communication(waterfall, sign, pair), "communication")
    else:
        cause = Cause(say("No one part of the compared ranks' time explains it."))
    return cause._replace(text=sentences(cause.text, _on_average(parts)))


def _on_average(parts: "pd.Series[float]") -> Message:
    named, lead_us = parts.drop(REMAINDER, errors="ignore"), parts.get(REMAINDER, 0.0)
    if named.empty:
        return NOTHING
    labels = {COMPUTING: say("compute"), COMMUNICATION: say("exposed communication"), IDLE: say("idle")}
    changes = [
        say("{part} {change}", part=labels[str(part)], change=_signed(time)) for part, time in named.items()
    ]
    lead = say("The longest rank's lead over the average: {change}.", change=_signed(lead_us))
    return sentences(
        say("On the average rank: {changes}.", changes=listed(changes)),
        lead if abs(lead_us) > CAUSE_SHARE * named.abs().max() else None,
    )


def _standing_out(changes: "pd.Series[float]") -> tuple[tuple[int, ...], float]:
    """The ranks that changed most and their mean change; no ranks, and the mean of all, if most did."""
    most = changes[changes >= changes.max() / 2]
    if 2 * len(most) > len(changes):
        return (), float(changes.mean())
    return tuple(most.index.tolist()), float(most.mean())


def _compute(who: tuple[int, ...], change_us: float) -> Message:
    time = units.duration(abs(change_us))
    if who and change_us > 0:
        return say("Compute time on {ranks} is up by {time} per step.", ranks=name_ranks(who), time=time)
    if who:
        return say("Compute time on {ranks} is down by {time} per step.", ranks=name_ranks(who), time=time)
    if change_us > 0:
        return say("Compute time on the average rank is up by {time} per step.", time=time)
    return say("Compute time on the average rank is down by {time} per step.", time=time)


def _idle(who: tuple[int, ...], change_us: float) -> Message:
    time = units.duration(abs(change_us))
    if who and change_us > 0:
        return say("Idle time on {ranks} is up by {time} per step.", ranks=name_ranks(who), time=time)
    if who:
        return say("Idle time on {ranks} is down by {time} per step.", ranks=name_ranks(who), time=time)
    if change_us > 0:
        return say("Idle time on the average rank is up by {time} per step.", time=time)
    return say("Idle time on the average rank is down by {time} per step.", time=time)


def _idle_cause(pair: Pair, who: tuple[int, ...], sign: int) -> Message:
    old, new = idle_causes(pair.old, who), idle_causes(pair.new, who)
    if old.empty or new.empty:
        return NOTHING
    cause = str((sign * new.sub(old, fill_value=0)).idxmax())
    now, before = (units.duration(each.get(cause, 0)) for each in (new, old))
    return say(
        "The cause that changed most is “{cause}”: {new} against {old}.",
        cause=CAUSES[cause].label,
        new=now,
        old=before,
    )


def _waiting(who: tuple[int, ...], ranks: pd.DataFrame, sign: int) -> Message:
    others_us = ranks["change_exposed_communication_us"][~ranks["rank"].isin(who)].mean()
    if not who or not sign * others_us > 0:
        return NOTHING
    time = units.duration(abs(others_us))
    if others_us > 0:
        return say("The other ranks spend {time} more in communication, where they wait.", time=time)
    return say("The other ranks spend {time} less in communication, where they wait.", time=time)


def _operator(calls: pd.DataFrame, who: tuple[int, ...], change_us: float) -> Message:
    if who and len(calls):
        calls = calls[calls["rank"].isin(who)]
    if calls.empty:
        return NOTHING
    table = operators.averaged(calls)
    top = table.iloc[int((table["change_us"] * change_us).argmax())]
    if top["change_us"] * change_us <= 0:
        return NOTHING
    name = top["name"] if len(top["name"]) <= LONGEST_NAME else top["name"][:LONGEST_NAME] + "…"
    values = {"name": name, "change": _signed(top["change_us"])}
    return sentences(
        say("Most of that is {name} ({change}).", **values)
        if top["change_us"] / change_us > 0.5
        else say("That is spread over operators, led by {name} ({change}).", **values),
        _how_it_changed(top),
    )


def _how_it_changed(operator: "pd.Series[float]") -> Message:
    if not operator["old_count"]:
        return say("This operator is new.")
    if not operator["new_count"]:
        return say("This operator no longer runs.")
    if abs(operator["by_count_us"]) > abs(operator["change_us"] - operator["by_count_us"]):
        new, old = (f"{round(operator[count], 1):,g}" for count in ("new_count", "old_count"))
        return say("Its calls per step went from {old} to {new}.", new=new, old=old)
    times = {"new": units.duration(operator["new_call_us"]), "old": units.duration(operator["old_call_us"])}
    if operator["by_work_us"] > abs(operator["by_call_us"]):
        return say("A call takes {new} against {old}, as each is given more work.", **times)
    if -operator["by_work_us"] > abs(operator["by_call_us"]):
        return say("A call takes {new} against {old}, as each is given less work.", **times)
    if abs(operator["by_work_us"]) < abs(operator["change_us"]) / 10:
        return say("A call takes {new} against {old}, for the same work.", **times)
    return say("A call takes {new} against {old}.", **times)


def _communication(waterfall: pd.DataFrame, sign: int, pair: Pair) -> Message:
    roles = waterfall[waterfall["part"] == COMMUNICATION]
    top = roles.iloc[int((sign * roles["change_us"]).argmax())]
    time = units.duration(abs(roles["change_us"].sum()))
    return sentences(
        say("Exposed communication is up by {time} per step.", time=time)
        if sign > 0
        else say("Exposed communication is down by {time} per step.", time=time),
        _leading_role(top["item"], _signed(top["change_us"])),
        say("No compared rank's compute or idle time explains it.")
        if pair.ranks_match
        else say("That includes waiting for slower ranks."),
    )


def _leading_role(item: str, change: str) -> Message:
    if item == UNSPLIT:
        return say("The largest part is not split by process group ({change}).", change=change)
    if item == UNNAMED:
        return say("The largest part is in unnamed process groups ({change}).", change=change)
    return say("The largest part is in {role} ({change}).", role=item, change=change) if item else NOTHING


def _signed(change_us: float) -> str:
    return ("+" if change_us > 0 else "") + units.duration(round(change_us, 3) or 0)
