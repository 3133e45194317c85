"""The verdict leads with the plan's first action, unless a culprit costs more."""

from collections.abc import Sequence

from reportgen import units
from reportgen.analysis.verdict import DOMINATING_SHARE, SMALL_SHARE, is_specific
from reportgen.messages import NOTHING, Message, say, say_plural, sentences
from reportgen.model import kinds
from reportgen.model.names import name_ranks
from reportgen.model.run import Finding, PlannedAction, RunInfo, Verdict

ABOUT_AS_MUCH = 0.8
"""A straggler that waits for its loader is the better headline than the loader, which saves the same."""


def lead_with_plan(
    verdict: Verdict, findings: Sequence[Finding], plan: Sequence[PlannedAction], info: RunInfo
) -> Verdict:
    """`verdict` is what the findings alone say."""
    if not plan or not (step_us := info.step_time_us):
        return verdict
    first, serious = plan[0], [finding for finding in findings if finding.severity != "note"]
    lead = serious[0] if serious else None
    # Every pipeline gains from more micro-batches, so a change of schedule never displaces what was found.
    if (first.action in kinds.SCHEDULE_ACTIONS and lead and lead.severity == "high") or (
        lead and _is_culprit(lead, step_us) and lead.worth_us >= ABOUT_AS_MUCH * first.saving_us
    ):
        if lead and lead.kind in (kinds.STAGE_IMBALANCE, kinds.PIPELINE_BUBBLE):
            return Verdict(verdict.title, sentences(verdict.detail, _outcome(plan, step_us)), verdict.link)
        return verdict
    if _largest_share(plan, info) < SMALL_SHARE and not (lead and lead.action and lead.nature == "specific"):
        return verdict
    doubts = [finding for finding in findings if finding.nature == "doubt" or finding.kind == kinds.BACKLOG]
    culprits = [each for each in serious if each.is_located and each.ranks]
    is_partial = 0 < len(first.ranks) < len(info.ranks)
    detail = sentences(
        first.evidence,
        say("That is on {ranks}.", ranks=name_ranks(first.ranks)) if is_partial else None,
        _outlook(plan, step_us),
        *(
            say("A smaller cost ({worth}): {title}", worth=each.worth_message(), title=each.title)
            for each in culprits[:1]
        ),
        *(finding.title for finding in doubts[:1]),
    )
    return Verdict(first.problem, detail, first.link)


def _is_culprit(finding: Finding, step_us: float) -> bool:
    """A rank, a stage, a link or a dominating cost, which no action inside a rank addresses."""
    if finding.is_located:
        return True
    is_addressed = finding.action and finding.action not in kinds.SCHEDULE_ACTIONS
    if is_addressed or finding.kind in (kinds.UNFUSED_CHAIN, kinds.INEFFICIENT_KERNEL):
        return False
    return is_specific(finding) or finding.worth_us > DOMINATING_SHARE * step_us


def _largest_share(plan: Sequence[PlannedAction], info: RunInfo) -> float:
    """Of the step, with or without the profiler."""
    first, unprofiled_us = plan[0], info.unprofiled_step_time_us
    share = max(each.saving_us for each in plan) / (info.step_time_us or 1)
    if unprofiled_us and first.unprofiled_step_time_us is not None:
        return max(share, 1 - first.unprofiled_step_time_us / unprofiled_us)
    return share


def _outcome(plan: Sequence[PlannedAction], step_us: float) -> Message:
    times = {"before": units.duration(step_us), "after": units.duration(plan[-1].step_time_us)}
    if any(each.action == kinds.MORE_MICRO_BATCHES for each in plan):
        return say(
            "After the plan, which enlarges the batch, today's samples would take about {after} instead of {before}.",
            **times,
        )
    return say("After the plan, the step would take about {after} instead of {before}.", **times)


def _outlook(plan: Sequence[PlannedAction], step_us: float) -> Message:
    first, last = plan[0], plan[-1]
    times = {
        "change": first.title,
        "before": units.duration(step_us),
        "after": units.duration(first.step_time_us),
    }
    return sentences(
        say("{change}: the step would fall from {before} to {after} at best.", **times)
        if first.gain_type == "bound"
        else say("{change}: the step would fall from {before} to about {after}.", **times),
        say_plural(
            "With {count} more change, it would take {time}.",
            "With {count} more changes, it would take {time}.",
            len(plan) - 1,
            time=units.duration(last.step_time_us),
        )
        if len(plan) > 1
        else NOTHING,
    )
