"""The one way to make a finding: a rule detects, and the runner prices, drops, grades and records.

    FEWEST_COPIES = 100  # fewer cost too little to matter

    @rule("many-copies", say("copies"), needs=[TRACE], gain_type="bound")
    def many_copies(context: Context) -> Detected:
        if len(copies := context.job[digested.COPIES]) >= FEWEST_COPIES:
            yield Detection(title=say("The job makes many copies."), worth_us=..., link="#timeline")

`run_rules([many_copies], Context(job))` gives its findings and its check. Rules that share more than the job,
such as a replay, take a subclass of Context.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar, get_args

import pandas as pd

from reportgen import units
from reportgen.messages import NOTHING, Message, say, sentences
from reportgen.model.job import Job
from reportgen.model.run import Check, Finding, GainType, Instance, Nature, Outcome, Result, Severity, grade
from reportgen.model.tables.table import Table

if TYPE_CHECKING:
    from reportgen.analysis.diagnosis.replay import Scenario

NEGLIGIBLE_STEP_SHARE = 0.015
"""A gain below this is within the noise of most jobs, and is not worth a finding."""
NO_ESTIMATE = say("The saving cannot be estimated from this capture.")


@dataclass
class Context:
    """What a list of rules looks at, and what the earlier ones leave to the later."""

    job: Job
    findings: list[Finding] = field(default_factory=list, kw_only=True)  # the runner adds to these
    tables: dict[Table, pd.DataFrame] = field(default_factory=dict, kw_only=True)  # and rules to these
    scope: Message = field(default=NOTHING, kw_only=True)  # the note of checks that have none of their own

    @cached_property
    def step_us(self) -> float:
        return self.job.step_time_us or 0.0

    def matters(self, worth_us: float) -> bool:
        return (
            worth_us >= min(NEGLIGIBLE_STEP_SHARE, self.job.settings.thresholds.medium_share) * self.step_us
        )

    def savings(self, changes: Sequence["Scenario"]) -> Sequence[float] | None:
        """What each change saves in a step, or None if there is no replay to trust."""
        return None


C = TypeVar("C", bound=Context)


@dataclass(frozen=True, kw_only=True)
class Detection:
    """What a rule saw. The words are those of a Finding, but the runner adds the sentence about the gain."""

    title: Message
    link: str
    instance: Instance | None = None  # where only the rule knows it: see instances.py
    detail: Message = NOTHING
    evidence: Sequence[Message] = ()
    remedy: Message = NOTHING
    fix: Message = NOTHING
    ranks: Sequence[int] = ()
    cause: str | None = None
    idle_cause: str | None = None
    action: str | None = None

    worth_us: float | None = None  # the time at stake in each step
    change: "Scenario | None" = None  # the step after the fix. If it can be replayed, its saving is the worth
    is_saving: bool = False  # the rule has worked out a saving by itself, and gives it as `worth_us`
    most_us: float = float("inf")  # what no fix can exceed, as when the host is the next limit
    caveat: Callable[[float], Message] | None = None  # from the final worth, what follows the sentence on it

    nature: Nature | None = None  # where it differs from the rule's
    severity: Severity | None = None  # where the worth does not decide it. Such a finding is never dropped
    least_severity: Severity = "note"  # below this, it is dropped
    out_of_us: float | None = None  # what the worth is graded against, if not the step


class NotCheckable(NamedTuple):
    """Yielded where finding nothing would mean nothing, for a reason that no Need can know beforehand."""

    reason: Message


class Scope(NamedTuple):
    """Yielded to give the check a note, such as the ranks that it could not cover."""

    note: Message


Detected = Iterator[Detection | NotCheckable | Scope]


@dataclass(frozen=True)
class Need(Generic[C]):
    is_met: Callable[[C], object]
    reason: Message | None = None
    """Why the rule is not checkable otherwise. With none, it does not apply to such a job, and leaves no check."""
    scope: Callable[[C], Message] | None = None
    """A note for the check, where only some ranks meet the need."""


@dataclass(frozen=True)
class Rule(Generic[C]):
    """Made by the decorator `rule`, which explains the fields."""

    detect: Callable[[C], Detected]
    kind: str
    subject: Message | None
    needs: Sequence[Need[C] | Need[Context]]
    nature: Nature
    gain_type: GainType
    is_located: bool
    keeps_small: bool


def rule(
    kind: str,
    subject: Message | None = None,
    *,
    needs: Sequence[Need[C] | Need[Context]] = (),
    nature: Nature = "specific",
    gain_type: GainType = "estimate",
    is_located: bool = False,
    keeps_small: bool = False,
) -> Callable[[Callable[[C], Detected]], Rule[C]]:
    """Declares the function as the rule for a kind of finding.

    `subject` names its check, as in "Checked and clean: stragglers". A rule without one records no check.
    `needs` are tried in order, and the first that is unmet ends the rule.
    `gain_type` says what its figures are. An estimate that cannot be made is a cost, and a general cost is a bound.
    `keeps_small` reports even a negligible worth. `nature` and `is_located` are as on a Finding.
    """
    return lambda detect: Rule(detect, kind, subject, needs, nature, gain_type, is_located, keeps_small)


def run_rules(rules: Iterable[Rule[C] | Rule[Context]], context: C) -> Result:
    checks = []
    for each in rules:
        unmet = next((need for need in each.needs if not need.is_met(context)), None)
        if unmet is None:
            outcome, note = _run(each, context)
        elif unmet.reason:
            outcome, note = "not-checkable", unmet.reason
        else:
            continue
        if each.subject:
            checks.append(Check(kind=each.kind, subject=each.subject, outcome=outcome, note=note))
    return Result(tables=context.tables, findings=tuple(context.findings), checks=tuple(checks))


def _run(rule: Rule[C] | Rule[Context], context: C) -> tuple[Outcome, Message]:
    """Adds the rule's findings to the context, and says how its check ended."""
    yielded = list(rule.detect(context))
    detections = [each for each in yielded if isinstance(each, Detection)]
    changes = [each.change for each in detections if each.change is not None]
    savings = iter((changes and context.savings(changes)) or ())
    priced = [(each, None if each.change is None else next(savings, None)) for each in detections]
    findings = [finding for each in priced if (finding := _finding(rule, context, *each))]
    context.findings += findings

    reasons = [each.reason for each in yielded if isinstance(each, NotCheckable) and each.reason]
    if reasons and not findings:
        return "not-checkable", reasons[0]
    notes = [each.note for each in yielded if isinstance(each, Scope)]
    notes += [need.scope(context) for need in rule.needs if need.scope]
    return "finding" if findings else "clean", next(filter(None, notes), context.scope)


def _finding(
    rule: Rule[C] | Rule[Context], context: C, seen: Detection, replayed_us: float | None
) -> Finding | None:
    """None if it is too small to report."""
    worth_us = seen.worth_us if replayed_us is None else replayed_us
    is_saving = seen.is_saving or replayed_us is not None
    nature, detail, severity = seen.nature or rule.nature, seen.detail, seen.severity or "note"
    gain_type: GainType | None = None
    if worth_us is not None:
        worth_us = float(min(worth_us, seen.most_us))
        gain_type = "bound" if nature == "general" else rule.gain_type
        if not seen.severity:
            # A fix saves only part of a cost that every job pays, so such a bound is graded at half its size.
            weight = 0.5 if gain_type == "bound" and nature != "specific" else 1
            severity = grade(
                weight * worth_us, seen.out_of_us or context.step_us, context.job.settings.thresholds
            )
            is_minor = get_args(Severity).index(severity) > get_args(Severity).index(seen.least_severity)
            if is_minor or not (rule.keeps_small or context.matters(worth_us)):
                return None
        if nature != "doubt":
            detail = sentences(detail, _gain(gain_type, worth_us, context.step_us, is_saving=is_saving))
        detail = sentences(detail, seen.caveat(worth_us) if seen.caveat else None)
    return Finding(
        kind=rule.kind,
        severity=severity,
        ranks=tuple(map(int, seen.ranks)),
        cause=seen.cause,
        idle_cause=seen.idle_cause,
        saving_us=worth_us if is_saving else None,
        at_stake_us=None if is_saving else worth_us,
        gain_type="cost" if gain_type == "estimate" and not is_saving else gain_type,
        action=seen.action,
        nature=nature,
        is_located=rule.is_located,
        title=seen.title,
        detail=detail,
        evidence=tuple(seen.evidence),
        remedy=seen.remedy,
        fix=seen.fix,
        link=seen.link,
        instance=seen.instance,
    )


def _gain(gain_type: GainType, worth_us: float, step_us: float, *, is_saving: bool) -> Message:
    """A rule that reports a cost says in its own words what that is."""
    if gain_type == "cost":
        return NOTHING
    if gain_type == "bound":
        return say("The upper bound on the saving is {saving} per step.", saving=units.duration(worth_us))
    if not is_saving:
        return NO_ESTIMATE
    return say(
        "The estimated saving is {saving}: the step would fall from {before} to about {after}.",
        saving=units.duration(worth_us),
        before=units.duration(step_us),
        after=units.duration(max(step_us - worth_us, 0)),
    )
