"""The sentences of a comparison.

When one rank slows down, every other waits for it, and on the average rank that looks like communication.
So the cause is sought first in what a rank does by itself: computing, and then idling.
"""

from typing import NamedTuple

import pandas as pd

from reportgen import units
from reportgen.compare import operators
from reportgen.compare.pair import Pair
from reportgen.compare.times import COMMUNICATION, COMPUTING, IDLE, REMAINDER, idle_causes
from reportgen.model.change import ALWAYS_NOISE, Change
from reportgen.model.names import name_ranks
from reportgen.model.run import PhaseChange

TELLING_SHARE = 1 / 3
"""Of the step's change. A pipeline multiplies a rank's delay, so a cause can be well short of the whole."""
LONGEST_NAME = 80


class Cause(NamedTuple):
    text: str
    kind: str | None = None
    ranks: tuple[int, ...] = ()


def headline(pair: Pair, change: Change) -> str:
    """The change that it gives is that of the two times beside it."""
    phase = pair.new.run.info.phase
    step = f"A {phase} step" if phase else "A step"
    new, old = units.duration(pair.new.step_us), units.duration(pair.old.step_us)
    size, capped = units.percent(abs(change.step_time_change)), units.percent(abs(change.judged_change))
    uncapped = f"Uncapped, it takes {new} against {old}."
    if change.verdict == "within-noise" and change.steady_change is not None:
        return f"{step} is within noise of the baseline once the slowest steps are capped. {uncapped}"
    if change.verdict == "within-noise":
        return f"{step} is within noise of the baseline: {new} against {old}."
    if change.verdict == "faster":
        return f"{step} takes {size} less time than in the baseline: {new} against {old}."
    if change.step_time_change < ALWAYS_NOISE:
        return (
            f"{step} takes {capped} longer than in the baseline once the slowest steps are capped. {uncapped}"
        )
    return f"{step} takes {size} longer than in the baseline: {new} against {old}."


def significance(change: Change) -> str:
    said = [f"The change is {change.step_time_change:+.1%}."]
    if change.is_judged_by_another_figure:
        said.append(
            f"The gate judges {change.judged_change:+.1%}, the change with each run's slowest steps capped."
        )
    if change.noise is None:
        said.append(
            f"The baseline has one step, so noise is unknown; up to {ALWAYS_NOISE:.0%} counts as noise."
        )
    elif change.noise < ALWAYS_NOISE:
        said.append(f"The baseline's steps vary little, so only up to {ALWAYS_NOISE:.0%} counts as noise.")
    else:
        said.append(f"The baseline's steps vary enough to explain up to {change.noise:.1%}.")
    return " ".join(said)


def other_phase(change: PhaseChange) -> str:
    phase, size = change.phase, f"{change.step_time_change:+.1%}"
    new, old = units.duration(change.new_us), units.duration(change.old_us)
    said = {
        "slower": f"A {phase} step is slower too: {new} against {old} ({size}).",
        "faster": f"A {phase} step is faster: {new} against {old} ({size}).",
        "within-noise": f"A {phase} step is within noise: {new} against {old} ({size}).",
    }[change.verdict]
    if change.is_judged_by_another_figure:
        return f"{said} There the gate judges {change.judged_change:+.1%}, with the slowest steps capped."
    return said


def cause_of(
    pair: Pair, change: Change, waterfall: pd.DataFrame, ranks: pd.DataFrame, calls: pd.DataFrame
) -> Cause:
    parts = waterfall.groupby("part", sort=False)["change_us"].sum()
    named = parts.drop(REMAINDER, errors="ignore")
    average = ", ".join(f"{str(part).lower()} {_signed(time)}" for part, time in named.items())
    average = f"On the average rank: {average}." if average else ""
    if abs(lead_us := parts.get(REMAINDER, 0.0)) > TELLING_SHARE * named.abs().max():
        average += f" The longest rank's lead over the average: {_signed(lead_us)}."
    # The parts are means over all steps, so they cannot explain a change that a lone step has reversed.
    if change.verdict == "within-noise" or change.judged_change * change.step_time_change <= 0:
        return Cause(average)

    sign = 1 if change.verdict == "slower" else -1
    telling_us = TELLING_SHARE * abs(pair.change_us)
    if pair.ranks_match:
        own = sign * ranks.set_index("rank")[["change_computing_us", "change_idle_us"]].fillna(0)
        computing, idle = own["change_computing_us"], own["change_idle_us"]
    else:
        computing, idle = (pd.Series([sign * parts.get(part, 0.0)]) for part in (COMPUTING, IDLE))
        # Averages cannot tell cause from waiting, so the largest part leads.
        telling_us = max(telling_us, (sign * named).max())
    if computing.max() >= max(telling_us, idle.max() / 2):
        who, time_us = _standing_out(computing)
        text = f"{_subject(who, 'computes', 'compute')} {_more(sign * time_us)} a step"
        text += f".{_operator(calls, who, sign * time_us)}{_waiting(who, ranks, sign)}"
        cause = Cause(text, "compute", who)
    elif idle.max() >= telling_us:
        who, time_us = _standing_out(idle)
        text = f"{_subject(who, 'is', 'are')} idle for {_more(sign * time_us)} a step.{_idle_cause(pair, who, sign)}"
        cause = Cause(text + _waiting(who, ranks, sign), "host", who)
    elif sign * parts.get(COMMUNICATION, 0.0) >= telling_us:
        cause = Cause(_communication(waterfall, sign, pair), "communication")
    else:
        cause = Cause("No one part of the compared ranks' time explains it.")
    return cause._replace(text=f"{cause.text} {average}".strip())


def _standing_out(changes: "pd.Series[float]") -> tuple[tuple[int, ...], float]:
    """The ranks that changed most and their mean change; no ranks, and the mean of all, if most did."""
    most = changes[changes >= changes.max() / 2]
    if 2 * len(most) > len(changes):
        return (), float(changes.mean())
    return tuple(most.index.tolist()), float(most.mean())


def _subject(ranks: tuple[int, ...], singular: str, plural: str) -> str:
    who = name_ranks(ranks).capitalize() if ranks else "The average rank"
    return f"{who} {plural if len(ranks) > 1 else singular}"


def _more(change_us: float) -> str:
    return f"{units.duration(abs(change_us))} {'more' if change_us > 0 else 'less'}"


def _idle_cause(pair: Pair, who: tuple[int, ...], sign: int) -> str:
    old, new = idle_causes(pair.old, who), idle_causes(pair.new, who)
    if old.empty or new.empty:
        return ""
    cause = (sign * new.sub(old, fill_value=0)).idxmax()
    now, before = (units.duration(each.get(cause, 0)) for each in (new, old))
    return f" What changed most is {cause}: {now} against {before}."


def _waiting(who: tuple[int, ...], ranks: pd.DataFrame, sign: int) -> str:
    others_us = ranks["change_exposed_communication_us"][~ranks["rank"].isin(who)].mean()
    if not who or not sign * others_us > 0:
        return ""
    return f" The other ranks spend {_more(others_us)} in communication, where they wait."


def _operator(calls: pd.DataFrame, who: tuple[int, ...], change_us: float) -> str:
    if who and len(calls):
        calls = calls[calls["rank"].isin(who)]
    if calls.empty:
        return ""
    table = operators.averaged(calls)
    top = table.iloc[int((table["change_us"] * change_us).argmax())]
    if top["change_us"] * change_us <= 0:
        return ""
    if not top["old_count"]:
        how = "it is new"
    elif not top["new_count"]:
        how = "it no longer runs"
    elif abs(top["by_count_us"]) > abs(top["change_us"] - top["by_count_us"]):
        how = f"{round(top['new_count'], 1):,g} calls a step against {round(top['old_count'], 1):,g}"
    else:
        how = f"{units.duration(top['new_call_us'])} a call against {units.duration(top['old_call_us'])}"
        if abs(top["by_work_us"]) > abs(top["by_call_us"]):
            how += f", as each is given {'more' if top['by_work_us'] > 0 else 'less'} work"
        elif abs(top["by_work_us"]) < abs(top["change_us"]) / 10:
            how += ", for the same work"
    name = top["name"] if len(top["name"]) <= LONGEST_NAME else top["name"][:LONGEST_NAME] + "…"
    share = (
        "Most of that is" if top["change_us"] / change_us > 0.5 else "That is spread over operators, led by"
    )
    return f" {share} {name} ({_signed(top['change_us'])}): {how}."


def _communication(waterfall: pd.DataFrame, sign: int, pair: Pair) -> str:
    roles = waterfall[waterfall["part"] == COMMUNICATION]
    top = roles.iloc[int((sign * roles["change_us"]).argmax())]
    where = f", led by {top['item']} ({_signed(top['change_us'])})" if top["item"] else ""
    text = f"Exposed communication takes {_more(roles['change_us'].sum())} a step{where}."
    if not pair.ranks_match:
        return f"{text} That includes waiting for slower ranks."
    return f"{text} No compared rank's computing or idle time explains it."


def _signed(change_us: float) -> str:
    return ("+" if change_us > 0 else "") + units.duration(round(change_us, 3) or 0)
