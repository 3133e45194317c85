"""The order of the findings, and the sentences that sum them up."""

from collections.abc import Iterable, Sequence

from reportgen import units
from reportgen.analysis.breakdown import as_measured
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.run import Check, Finding, Verdict, kind_of
from reportgen.model.tables import digested

DOMINATING_SHARE = 1 / 3
SMALL_SHARE = 0.05


def in_order(findings: Iterable[Finding], step_us: float | None) -> tuple[Finding, ...]:
    """What can be mended comes first, by its worth. Then come what every job pays, and doubts."""

    def dominates(finding: Finding) -> bool:
        return bool(step_us) and finding.worth_us > DOMINATING_SHARE * (step_us or 0)

    def place(finding: Finding) -> tuple[bool, bool, bool, float]:
        is_general = not _is_specific(finding)
        is_minor_doubt = kind_of(finding) is kinds.MISSING_RANKS and not dominates(finding)
        return finding.severity == "note", is_general, is_minor_doubt, -finding.worth_us

    ordered = sorted(findings, key=place)
    largest = max(ordered, key=lambda finding: finding.worth_us, default=None)
    if largest and dominates(largest) and _likely_gain_us(ordered[0]) < SMALL_SHARE * (step_us or 0):
        ordered.sort(key=lambda finding: finding is not largest)
    return tuple(ordered)


def _is_specific(finding: Finding) -> bool:
    """A small part of the idle time that all ranks share does not lead while larger parts follow."""
    is_small_part = finding.kind == kinds.HOST_BOUND.name and finding.severity != "high"
    return kind_of(finding).nature == "specific" and not is_small_part


def _likely_gain_us(finding: Finding) -> float:
    """Work can never be spread quite evenly, so like a bound that finding is weighed at half."""
    return finding.worth_us / (2 if kind_of(finding) is kinds.UNEVEN_WORK else 1)


def conclude(findings: Sequence[Finding], checks: Sequence[Check], job: Job) -> Verdict:
    verdict = _answer(findings, checks, job)
    caveats = [finding.title for finding in findings if kind_of(finding) is kinds.BACKLOG]
    if all(finding.severity == "note" for finding in findings):
        caveats += [
            f"How well the kernels use the device was not checked: {check.note}."
            for check in checks
            if kind_of(check) is kinds.INEFFICIENT_KERNEL and check.outcome == "not-checkable"
        ]
    return Verdict(verdict.title, _joined(verdict.detail, *caveats), verdict.link)


def _answer(findings: Sequence[Finding], checks: Sequence[Check], job: Job) -> Verdict:
    serious = [finding for finding in findings if finding.severity != "note"]
    specific = [finding for finding in serious if _is_specific(finding)]
    doubt = next((finding for finding in findings if kind_of(finding).nature == "doubt"), None)
    if specific:
        return _led_by(serious[0], specific[0], doubt)
    if not job.origins:
        return _without_ranks(findings, checks, job)
    if not (step_us := job.step_time_us):
        return Verdict(
            "The input does not show how long a step takes.", "The Inputs page says what is missing."
        )
    if not job[digested.BREAKDOWN]["computing_us"].count():
        return Verdict(
            "The input does not show how long the ranks compute.", "Add their step summaries or kernel lists."
        )
    return _without_culprit(serious, doubt, job, step_us)


def _led_by(lead: Finding, specific: Finding, doubt: Finding | None) -> Verdict:
    """`specific` is the first finding that can be mended, which is the lead unless it is small."""
    title, sentences = lead.title, [lead.detail]
    if specific is not lead:
        sentences.append(f"A smaller cost: {_within_sentence(specific.title)[:-1]} ({specific.worth()}).")
    if doubt and kind_of(doubt) is kinds.MISSING_RANKS:
        title = f"Among the captured ranks, {_within_sentence(title)}" if kind_of(lead).is_located else title
        sentences.append(_caveat(doubt, lead))
    return Verdict(title, " ".join(sentences), lead.link)


def _caveat(doubt: Finding, lead: Finding | None) -> str:
    if doubt is lead:
        return doubt.remedy
    if kind_of(doubt) is kinds.MISSING_RANKS:
        return f"Ranks that were not captured may hold the job back too. {doubt.remedy}"
    return f"{doubt.title} {doubt.detail}"


def _within_sentence(title: str) -> str:
    """The title with a small first letter, unless it begins with a name such as DeepEP."""
    first = title.partition(" ")[0]
    return title if any(map(str.isupper, first[1:])) else title[0].lower() + title[1:]


def _without_ranks(findings: Sequence[Finding], checks: Sequence[Check], job: Job) -> Verdict:
    if findings:
        return Verdict(findings[0].title, findings[0].detail, findings[0].link)
    formats = ", ".join(dict.fromkeys(each.origin.format for each in job.job_data))
    clean = ", ".join(check.subject for check in checks if check.outcome == "clean")
    looked_at = (
        f"Checked and clean: {clean}." if clean else "It is shown as it is, and nothing in it was judged."
    )
    return Verdict(
        "The step was not diagnosed: the input holds no rank's capture.",
        f"Read: {formats}. {looked_at} Slow ranks, stages, links and communication were not looked at: "
        "add the ranks' captures for those.",
    )


def _without_culprit(serious: Sequence[Finding], doubt: Finding | None, job: Job, step_us: float) -> Verdict:
    """Only costs that every job pays are left, and doubts. Own times agree, and the waiting is accounted for."""
    lead = next((finding for finding in serious if finding.severity == "high"), None)
    if lead and kind_of(lead) is kinds.MISSING_RANKS and lead.worth_us <= DOMINATING_SHARE * step_us:
        lead = None
    can_compare = len(job.origins) > 1 and (doubt is None or kind_of(doubt) is kinds.MISSING_RANKS)
    who, scope = _scope(job)
    caveat = _caveat(doubt, lead) if doubt else scope
    agreement = (
        f"No rank, stage or link costs {units.percent(job.settings.thresholds.medium_share)} of the step."
    )
    if lead is None and doubt and kind_of(doubt) is kinds.LOST_EVENTS:
        return Verdict(doubt.title, _joined(doubt.detail, doubt.remedy), doubt.link)
    if lead is None and not as_measured(job)["computing_us"].mean() > step_us / 2:
        title = "Computing takes under half of the step, and no one cost stands out."
        return Verdict(title, _joined(_makeup(job, step_us), agreement * can_compare, caveat), "#breakdown")
    if lead is None:
        title = "Computing takes most of the step."
        if can_compare and doubt is None:
            title = f"{who} healthy: balanced, and compute-bound."
        elif doubt is None and not job.missing_ranks:
            title = "The job is healthy, and compute-bound."
        elif can_compare:
            title = f"{who} balanced, and computing takes most of the step."
        return Verdict(title, _joined(_makeup(job, step_us), agreement * can_compare, caveat), "#breakdown")
    if can_compare and doubt is None and lead.worth_us <= DOMINATING_SHARE * step_us:
        cost = f"The largest cost that remains: {_within_sentence(lead.title)} {lead.detail}"
        return Verdict(f"{who} balanced.", _joined(agreement, cost, caveat), lead.link)
    if can_compare and doubt is None:
        title = f"{who} balanced, but {_within_sentence(lead.title)}"
        return Verdict(title, _joined(lead.detail, agreement, caveat), lead.link)
    return Verdict(lead.title, _joined(lead.detail, caveat), lead.link)


def _scope(job: Job) -> tuple[str, str]:
    """Whom an all-clear can speak for, and a sentence on whom it cannot."""
    if len(job.origins) == 1:
        lone = "One rank cannot show whether the job is balanced: capture the others too."
        return "The job is", lone if job.missing_ranks else ""
    if job.missing_ranks:
        return "The captured ranks are", ""
    if job.resolution.layout or any(origin.world_size for origin in job.origins.values()):
        return "The job is", ""
    unknown = "The job's size is not recorded: if it had more ranks, a transfer may be a wait for them."
    return f"The {len(job.origins)} captured ranks are", unknown


def _makeup(job: Job, step_us: float) -> str:
    means = as_measured(job)[["computing_us", "overlapped_us", "communication_us"]].mean()
    who = "Operators compute" if job.records.work_on_host else "The device computes"
    sentence = f"{who} for {units.percent(means['computing_us'] / step_us)} of the step"
    if means["communication_us"] > 0:
        hidden = units.percent(means["overlapped_us"] / means["communication_us"])
        sentence += f", and {hidden} of communication is hidden"
    return f"{sentence}."


def _joined(*sentences: str) -> str:
    return " ".join(map(str, filter(None, sentences)))
