"""The order of the findings, and the sentences that sum them up."""

from collections.abc import Iterable, Sequence

from reportgen import units
from reportgen.analysis.breakdown import as_measured
from reportgen.messages import NOTHING, Message, listed, say, sentences
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.run import Check, Finding, Verdict
from reportgen.model.tables import digested

DOMINATING_SHARE = 1 / 3
"""Of the step. A cost of this size is the story of the job, even if it is only a bound or a doubt."""
SMALL_SHARE = 0.05
"""Of the step. A fix that saves less does not lead while a dominating cost follows."""


def in_order(findings: Iterable[Finding], step_us: float | None) -> tuple[Finding, ...]:
    """What can be fixed comes first, by its worth. Then come what every job pays, and doubts."""

    def dominates(finding: Finding) -> bool:
        return bool(step_us) and finding.worth_us > DOMINATING_SHARE * (step_us or 0)

    def place(finding: Finding) -> tuple[bool, bool, bool, float]:
        is_general = not is_specific(finding)
        is_minor_doubt = finding.kind == kinds.MISSING_RANKS and not dominates(finding)
        return finding.severity == "note", is_general, is_minor_doubt, -finding.worth_us

    ordered = sorted(findings, key=place)
    largest = max(ordered, key=lambda finding: finding.worth_us, default=None)
    if largest and dominates(largest) and _likely_gain_us(ordered[0]) < SMALL_SHARE * (step_us or 0):
        ordered.sort(key=lambda finding: finding is not largest)
    return tuple(ordered)


def is_specific(finding: Finding) -> bool:
    """A small part of the idle time that all ranks share does not lead while larger parts follow."""
    is_small_part = finding.kind == kinds.HOST_BOUND and finding.severity != "high"
    return finding.nature == "specific" and not is_small_part


def _likely_gain_us(finding: Finding) -> float:
    """Work can never be spread quite evenly, so like a bound that finding is weighed at half."""
    return finding.worth_us / (2 if finding.kind == kinds.UNEVEN_WORK else 1)


def conclude(
    findings: Sequence[Finding], checks: Sequence[Check], job: Job, *, is_unpriced: bool = False
) -> Verdict:
    """What the findings alone say. A job whose changes cannot be priced is not called healthy."""
    verdict = _answer(findings, checks, job, is_unpriced)
    caveats = [finding.title for finding in findings if finding.kind == kinds.BACKLOG]
    if all(finding.severity == "note" for finding in findings):
        caveats += [
            say("How well the kernels use the device was not checked: {reason}.", reason=check.note)
            for check in checks
            if check.kind == kinds.INEFFICIENT_KERNEL and check.outcome == "not-checkable"
        ]
    return Verdict(verdict.title, sentences(verdict.detail, *caveats), verdict.link)


def _answer(findings: Sequence[Finding], checks: Sequence[Check], job: Job, is_unpriced: bool) -> Verdict:
    serious = [finding for finding in findings if finding.severity != "note"]
    specific = [finding for finding in serious if is_specific(finding)]
    doubt = next((finding for finding in findings if finding.nature == "doubt"), None)
    if specific:
        return _led_by(serious[0], specific[0], doubt)
    if not job.origins:
        return _without_ranks(findings, checks, job)
    if not (step_us := job.step_time_us):
        return Verdict(
            say("The input does not show how long a step takes."),
            say("The Inputs page says what is missing."),
        )
    if not job[digested.BREAKDOWN]["computing_us"].count():
        return Verdict(
            say("The input does not show how long the ranks compute."),
            say("Add their step summaries or kernel lists."),
        )
    return _without_culprit(serious, doubt, job, step_us, is_unpriced)


def _led_by(lead: Finding, specific: Finding, doubt: Finding | None) -> Verdict:
    """`specific` is the first finding that can be fixed, which is the lead unless it is small."""
    title, parts = lead.title, [lead.detail]
    if specific is not lead:
        parts.append(
            say("A smaller cost ({worth}): {title}", worth=specific.worth_message(), title=specific.title)
        )
    if doubt and doubt.kind == kinds.MISSING_RANKS:
        title = sentences(title, say("That is among the profiled ranks.")) if lead.is_located else title
        parts.append(_caveat(doubt, lead))
    return Verdict(title, sentences(*parts), lead.link)


def _caveat(doubt: Finding, lead: Finding | None) -> Message:
    if doubt is lead:
        return doubt.remedy
    if doubt.kind == kinds.MISSING_RANKS:
        return sentences(say("Ranks that were not profiled may hold the job back too."), doubt.remedy)
    return sentences(doubt.title, doubt.detail)


def _without_ranks(findings: Sequence[Finding], checks: Sequence[Check], job: Job) -> Verdict:
    if findings:
        return Verdict(findings[0].title, findings[0].detail, findings[0].link)
    clean = listed(check.subject for check in checks if check.outcome == "clean")
    detail = sentences(
        say("Read: {formats}.", formats=listed(dict.fromkeys(each.origin.format for each in job.job_data))),
        say("Checked and clean: {subjects}.", subjects=clean)
        if clean
        else say("It is shown as it is, and nothing in it was judged."),
        say(
            "Stragglers, stages, links and communication were not looked at: add the ranks' captures for those."
        ),
    )
    return Verdict(say("The step was not diagnosed: the input holds no rank's capture."), detail)


def _without_culprit(
    serious: Sequence[Finding], doubt: Finding | None, job: Job, step_us: float, is_unpriced: bool
) -> Verdict:
    """Only costs that every job pays are left, and doubts. Own times agree, and the waiting is accounted for."""
    lead = next((finding for finding in serious if finding.severity == "high"), None)
    if lead and lead.kind == kinds.MISSING_RANKS and lead.worth_us <= DOMINATING_SHARE * step_us:
        lead = None
    can_compare = len(job.origins) > 1 and (doubt is None or doubt.kind == kinds.MISSING_RANKS)
    who, scope = _scope(job)
    caveat = _caveat(doubt, lead) if doubt else scope
    share = units.percent(job.settings.thresholds.medium_share)
    agreement = (
        say("No rank, stage or link costs {share} of the step.", share=share) if can_compare else NOTHING
    )
    if lead is None:
        if doubt and doubt.kind == kinds.LOST_EVENTS:
            return Verdict(doubt.title, sentences(doubt.detail, doubt.remedy), doubt.link)
        title = _all_clear(
            job, step_us, who, can_compare=can_compare, has_doubt=doubt is not None or is_unpriced
        )
        return Verdict(title, sentences(_makeup(job, step_us), agreement, caveat), "#breakdown")
    if doubt or not can_compare:
        return Verdict(lead.title, sentences(lead.detail, caveat), lead.link)
    balanced = say("{ranks} are balanced.", ranks=who) if who else say("The job is balanced.")
    if lead.worth_us > DOMINATING_SHARE * step_us:
        return Verdict(sentences(balanced, lead.title), sentences(lead.detail, agreement, caveat), lead.link)
    cost = say("The largest cost that remains: {title}", title=lead.title)
    return Verdict(balanced, sentences(agreement, cost, lead.detail, caveat), lead.link)


def _all_clear(
    job: Job, step_us: float, who: Message | None, *, can_compare: bool, has_doubt: bool
) -> Message:
    if not as_measured(job)["computing_us"].mean() > step_us / 2:
        return say("Compute takes under half of the step, and no one cost stands out.")
    if can_compare and has_doubt:
        if who:
            return say("{ranks} are balanced, and compute takes most of the step.", ranks=who)
        return say("The job is balanced, and compute takes most of the step.")
    if can_compare:
        if who:
            return say("{ranks} are healthy: balanced, and busy computing.", ranks=who)
        return say("The job is healthy: balanced, and busy computing.")
    if has_doubt or job.missing_ranks:
        return say("Compute takes most of the step.")
    return say("The job is healthy: compute takes most of the step.")


def _scope(job: Job) -> tuple[Message | None, Message]:
    """The ranks that an all-clear can speak for, unless that is the whole job, and a sentence on the rest."""
    if len(job.origins) == 1:
        lone = say("One rank cannot show whether the job is balanced: profile the others too.")
        return None, lone if job.missing_ranks else NOTHING
    if job.missing_ranks:
        return say("The profiled ranks"), NOTHING
    if job.resolution.layout or any(origin.world_size for origin in job.origins.values()):
        return None, NOTHING
    unknown = say("The job's size is not recorded: if it had more ranks, a transfer may be a wait for them.")
    return say("The {count:,} profiled ranks", count=len(job.origins)), unknown


def _makeup(job: Job, step_us: float) -> Message:
    means = as_measured(job)[["computing_us", "overlapped_us", "communication_us"]].mean()
    share = units.percent(means["computing_us"] / step_us)
    compute = say("The device computes for {share} of the step.", share=share)
    if job.records.work_on_host:
        compute = say("Operators compute for {share} of the step.", share=share)
    if not means["communication_us"] > 0:
        return compute
    overlapped = units.percent(means["overlapped_us"] / means["communication_us"])
    return sentences(compute, say("{share} of communication is overlapped.", share=overlapped))
