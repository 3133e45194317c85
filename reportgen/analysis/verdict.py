"""The order of the findings, and the sentences that sum them up."""

from collections.abc import Iterable, Sequence

from reportgen import units
from reportgen.model.cluster import Cluster
from reportgen.model.run import LOCATED_KINDS, UPPER_BOUND_KINDS, Check, Finding, Verdict

SEVERITIES = ("high", "medium", "note")
DOUBTS = ("missing-ranks", "no-replay")


def in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """By severity, then worth. What can be mended comes before doubts and what every job pays."""

    def place(finding: Finding) -> tuple[bool, bool, int, float]:
        worth_us = finding.saving_us or finding.at_stake_us or 0
        after = (finding.severity == "note", finding.kind in (*UPPER_BOUND_KINDS, *DOUBTS))
        return *after, SEVERITIES.index(finding.severity), -worth_us

    ordered = sorted(findings, key=place)
    # A slow rank is the more definite answer, even where uneven work is worth more.
    slow = [
        index for index, each in enumerate(ordered) if each.kind == "slow-rank" and each.severity != "note"
    ]
    end = max(slow, default=-1) + 1
    return (*sorted(ordered[:end], key=lambda finding: finding.kind == "uneven-work"), *ordered[end:])


def conclude(findings: Sequence[Finding], checks: Sequence[Check], cluster: Cluster) -> Verdict:
    lead = next((finding for finding in findings if finding.severity != "note"), None)
    doubt = next((finding for finding in findings if finding.kind in DOUBTS), None)
    if lead and doubt and lead is not doubt and doubt.kind == "missing-ranks":
        title = lead.title
        if lead.kind in LOCATED_KINDS:
            title = f"Among the captured ranks, {title[0].lower()}{title[1:]}"
        return Verdict(
            title, f"{lead.detail} Other ranks may hold the job back too. {doubt.remedy}", lead.link
        )
    if lead and lead.kind not in (*UPPER_BOUND_KINDS, *DOUBTS):
        return Verdict(lead.title, lead.detail, lead.link)
    if doubt:
        return Verdict(doubt.title, f"{doubt.detail} {doubt.remedy}", doubt.link)
    if not cluster.origins:
        return _without_ranks(findings, checks, cluster)
    if not (step_us := cluster.step_time_us):
        return Verdict(
            "The input does not show how long a step takes.", "The Inputs page says what is missing."
        )
    if not cluster.tables["breakdown"]["computing_us"].count():
        return Verdict(
            "The input does not show how long the ranks compute.", "Add their step summaries or kernel lists."
        )
    return _without_culprit(lead, checks, cluster, step_us)


def _without_ranks(findings: Sequence[Finding], checks: Sequence[Check], cluster: Cluster) -> Verdict:
    if findings:
        return Verdict(findings[0].title, findings[0].detail, findings[0].link)
    formats = ", ".join(dict.fromkeys(each.origin.format for each in cluster.job_data))
    clean = ", ".join(check.subject for check in checks if check.outcome == "clean")
    looked_at = (
        f"Checked and clean: {clean}." if clean else "It is shown as it is, and nothing in it was judged."
    )
    return Verdict(
        "The step was not diagnosed: the input holds no rank's capture.",
        f"Read: {formats}. {looked_at} Slow ranks, stages, links and communication were not looked at: "
        "add the ranks' captures for those.",
    )


def _without_culprit(
    lead: Finding | None, checks: Sequence[Check], cluster: Cluster, step_us: float
) -> Verdict:
    """`lead` is the largest of the costs that every job pays, if any matters."""
    cost = (
        f"The largest cost that remains: {lead.title[0].lower()}{lead.title[1:]} {lead.detail}"
        if lead
        else ""
    )
    link = lead.link if lead else "#overall"
    if all(check.outcome == "not-checkable" for check in checks if check.kind in LOCATED_KINDS):
        lone = "One rank cannot show whether the job is balanced: capture the others too."
        lone = lone if cluster.missing_ranks else "There are no other ranks to compare with."
        if lead:
            return Verdict(lead.title, f"{lead.detail} {lone}", link)
        return Verdict(f"Computing fills the step of {units.duration(step_us)}.", lone, link)
    who = "The job is"
    if cluster.missing_ranks:
        who = "The captured ranks are"
    elif not cluster.resolution.layout and not any(origin.world_size for origin in cluster.origins.values()):
        who = f"The {len(cluster.origins)} captured ranks are"
        cost += " The job's size is not recorded: if it had more ranks, a transfer may be a wait for them."
    share = units.percent(cluster.settings.thresholds.medium_share)
    return Verdict(
        f"{who} balanced.", f"No rank, stage or link costs {share} of the step. {cost}".strip(), link
    )
