"""The plan in words, as the first screen, the terminal and summary.md give it."""

from collections.abc import Iterator

import pandas as pd

from reportgen import units
from reportgen.messages import NOTHING, Message, say, sentences, verbatim
from reportgen.model import kinds
from reportgen.model.names import name_ranks
from reportgen.model.run import LARGER_BATCH, Finding, PlannedAction, Run, RunInfo
from reportgen.model.tables import results

NOTABLE_OVERHEAD = 0.1
NEGLIGIBLE_SHARE = 0.005


def headline(run: Run) -> Message:
    times = {
        "before": units.duration(run.info.step_time_us or 0),
        "after": units.duration(run.plan[-1].step_time_us),
    }
    if any(each.gain_type == "bound" for each in run.plan):
        return say("The plan: from {before} to {after} per step, at best", **times)
    return say("The plan: from {before} to about {after} per step", **times)


def outcome(planned: PlannedAction) -> Message:
    times = {"saving": units.duration(planned.saving_us), "step": units.duration(planned.step_time_us)}
    if planned.gain_type == "bound":
        return say("saves at most {saving}, for a step of {step}", **times)
    return say("saves {saving}, for a step of {step}", **times)


def scope(planned: PlannedAction, run: Run) -> Message:
    """The ranks that the action is for, if those are only some."""
    is_partial = 0 < len(planned.ranks) < len(run.info.ranks)
    return say("That is on {ranks}.", ranks=name_ranks(planned.ranks)) if is_partial else NOTHING


def has_notable_overhead(run: Run) -> bool:
    """Whether the profiler changes today's step, or the plan's last, enough to give both."""
    steps: list[RunInfo | PlannedAction] = [run.info, *run.plan[-1:]]
    return any(
        each.step_time_us
        and each.unprofiled_step_time_us
        and abs(each.step_time_us - each.unprofiled_step_time_us)
        > NOTABLE_OVERHEAD * each.unprofiled_step_time_us
        for each in steps
    )


def unprofiled_today(run: Run) -> Message:
    if not has_notable_overhead(run):
        return NOTHING
    time = units.duration(run.info.unprofiled_step_time_us or 0)
    if run.info.unprofiled_is_measured:
        return say("Profiling slows the host: without it, today's step was measured at {time}.", time=time)
    return say("Profiling slows the host: without it, today's step is estimated at {time}.", time=time)


def notes(run: Run) -> Message:
    """What follows the plan where it is only text."""
    after_us = run.plan[-1].unprofiled_step_time_us if run.plan and has_notable_overhead(run) else None
    after = after_us and say("After the plan, it is estimated at {time}.", time=units.duration(after_us))
    return sentences(unprofiled_today(run), after or None, run.plan_note)


def place_of(finding: Finding, run: Run) -> int | None:
    """The number, from 1, of the plan's action that addresses the finding."""
    is_alone = (run[results.WHAT_IF]["action"] == finding.action).sum() <= 1
    is_alone |= finding.action in kinds.SCHEDULE_ACTIONS  # their settings are alternatives
    for place, planned in enumerate(run.plan, 1):
        if planned.action == finding.action and (is_alone or planned.setting in (None, finding.cause)):
            return place
    return None


def unplanned(run: Run) -> list[Finding]:
    """The findings that matter, and that the plan does not address."""
    serious = [each for each in run.findings if each.severity != "note" and each.kind != kinds.REGRESSION]
    return [each for each in serious if not place_of(each, run)]


def culprit(run: Run) -> Finding | None:
    """A fault that no action addresses, and that comes before the plan: a rank, a link or a larger cost."""
    first_us = run.plan[0].saving_us if run.plan else 0
    return next(
        (
            each
            for each in unplanned(run)
            if each.is_located or (not each.action and each.worth_us > first_us)
        ),
        None,
    )


def left_out(run: Run) -> Iterator[tuple[Message, Message]]:
    """Each action that applies and is not in the plan, with what it would do alone."""
    planned, step_us = {(each.action, each.setting) for each in run.plan}, run.info.step_time_us or 0
    for row in run[results.WHAT_IF].sort_values("step_time_us").to_dict("records"):
        if (row["action"], row["setting"] if pd.notna(row["setting"]) else None) in planned:
            continue
        saving_us = step_us - row["step_time_us"]
        if row["action"] in (LARGER_BATCH, kinds.MORE_MICRO_BATCHES):
            effect = say("the larger step takes {time}", time=units.duration(row["step_time_us"]))
        elif saving_us < NEGLIGIBLE_SHARE * step_us:
            effect = say("saves nothing")
        elif row["gain_type"] == "bound":
            effect = say("saves at most {time}", time=units.duration(saving_us))
        else:
            effect = say("saves {time}", time=units.duration(saving_us))
        yield verbatim(row["title"]), effect
