"""Steps that a rank recorded only in part. Taken as whole, they would make it look fast and its peers slow.

A first or last step is partial if its time and its number of communication ops both differ from the peers', and that
number also differs from the rank's own other steps. The test is stricter for a rank whose file is cut off or has
lost events: its kernels count too, any thin step is partial, and with no peer it is held against its earlier steps.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen.arrays import gathered, numbered
from reportgen.messages import Message, say
from reportgen.model.capture import P2P_KINDS, UNMARKED_STEP, Notice
from reportgen.model.job import Job
from reportgen.model.names import name_steps
from reportgen.model.stages import stages_by_layout
from reportgen.model.tables import digested

KEYS = ["rank", "step"]
MEASURES = ["kernels", "ops", "step_time_us"]
SAME_WITHIN = 0.02
"""Peers wait for one another, so their steps take the same time to within this share."""
THIN_BELOW = 0.9
NEEDING_OPS = [
    *("communication_us", "overlapped_us", "exposed_communication_us"),
    *("free_us", "stage_us", "bubble_us"),
]


def without_fragments(job: Job) -> Job:
    """The job without those steps' rows. A step that the profiler summarised is always whole."""
    job = _with_cut_summaries(job)
    steps = _steps(job)
    job, has_hole = _with_holed_steps_set_aside(job, steps)
    reasons = {
        _recorded_in_part: _is_fragment(steps) | has_hole,
        _marks_no_steps: _is_unmarked(steps),
        _takes_no_time: _is_timeless(steps),
    }
    lost, warnings = pd.Series(False, steps.index), list(job.warnings)
    for reason, applies in reasons.items():
        warnings += [
            Notice(job.origins[rank].path, reason(rank, name_steps(numbers)), loss="steps")
            for rank, numbers in gathered(steps[applies & ~lost], "step", by="rank").items()
        ]
        lost |= applies
    tables = dict(job.tables)
    if lost.any():
        dropped = pd.MultiIndex.from_frame(steps.loc[lost, KEYS])
        for table, rows in job.tables.items():
            if "step" in rows and table is not digested.EVENTS:
                kept = ~pd.MultiIndex.from_frame(rows[KEYS]).isin(dropped)
                tables[table] = rows[kept].reset_index(drop=True)
    tables[digested.BREAKDOWN] = _with_unknown_communication(tables[digested.BREAKDOWN], steps)
    return replace(job, tables=tables, warnings=tuple(warnings))


def _recorded_in_part(rank: int, steps: Message) -> Message:
    return say(
        "rank {rank} recorded only part of {steps}. That is left out of its figures", rank=rank, steps=steps
    )


def _marks_no_steps(rank: int, steps: Message) -> Message:
    return say(
        "rank {rank} marks no steps, so {steps} cannot be set beside the others' steps. "
        "That is left out of its figures",
        rank=rank,
        steps=steps,
    )


def _takes_no_time(rank: int, steps: Message) -> Message:
    return say(
        "rank {rank} recorded no event that takes time in {steps}. That is left out of its figures",
        rank=rank,
        steps=steps,
    )


def _with_cut_summaries(job: Job) -> Job:
    """A rank whose summary lacks a step that most ranks' have was cut, though each of its files may look whole."""
    steps = job[digested.EVENTS]
    is_usual = steps.groupby("step")["summarised"].transform("mean") >= 0.5
    if not (lacking := gathered(steps[is_usual & ~steps["summarised"]], "step", by="rank")):
        return job
    with_summary = job.holders_of("summary")
    warnings = [
        Notice(
            job.origins[rank].path,
            say(
                "the step summary of rank {rank} lacks {steps}, which other ranks have, so its files seem cut off",
                rank=rank,
                steps=name_steps(numbers),
            ),
            loss="steps",
        )
        for rank, numbers in lacking.items()
        if rank in with_summary  # the lack of a whole summary has a warning of its own
    ]
    damage = pd.DataFrame({"rank": list(lacking), "content": digested.DAMAGE})
    tables = {**job.tables, digested.CONTENTS: pd.concat([job[digested.CONTENTS], damage], ignore_index=True)}
    return replace(job, tables=tables, warnings=(*job.warnings, *warnings))


def _steps(job: Job) -> pd.DataFrame:
    """Each rank's steps in order, with their measures and the number of their set of `peers`."""
    breakdown = job[digested.BREAKDOWN][[*KEYS, "step_time_us"]].assign(timed=True)
    steps = job[digested.EVENTS].merge(breakdown, "left", KEYS).sort_values(KEYS, ignore_index=True)
    ranks, ops = steps["rank"], job[digested.OPS]
    if (stages := stages_by_layout(job)) is not None:
        steps["stage"] = ranks.map(stages)
    else:
        # A rank that sends may be any stage of a pipeline, so it has no known peer.
        steps["stage"] = ranks.where(ranks.isin(ops["rank"][ops["kind"].isin(P2P_KINDS)]), -1)
    return steps.assign(
        timed=steps["timed"].eq(True),
        damaged=ranks.isin(job.holders_of(digested.DAMAGE)),
        peers=numbered(steps, ["stage", "step"]),
    )


def _is_fragment(steps: pd.DataFrame) -> "pd.Series[bool]":
    """Peers run the same ops in the same time, so a step is held against the same step of sound peers."""
    has_extra = _holds_part_of_a_neighbour(steps)
    usual = _usual_measures(steps, is_sound=~steps["damaged"] & ~has_extra)
    is_partial = has_extra | _is_cut_short(steps, usual) | _has_lost_events(steps, usual)
    return is_partial & steps["timed"] & ~steps["summarised"]


def _with_holed_steps_set_aside(job: Job, steps: pd.DataFrame) -> tuple[Job, "pd.Series[bool]"]:
    """Steps in which the profiler lost kernels. Where each step has a hole on some rank, gives those to drop.

    If no rank has a whole step at all, the holed ones are still the best there is.
    """
    has_hole = steps["lost_us"] > digested.HOLE_SHARE * steps["step_time_us"]
    holed, nothing = set(steps["step"][has_hole].tolist()), has_hole & False
    if not holed or holed >= set(steps["step"][steps["timed"]].tolist()):
        return job, has_hole if (steps["timed"] & ~has_hole).any() else nothing
    message = say(
        "the report leaves out {steps}, in which the profiler lost kernels", steps=name_steps(sorted(holed))
    )
    return replace(
        job, set_aside=tuple(sorted(holed)), warnings=(*job.warnings, Notice(".", message))
    ), nothing


def _holds_part_of_a_neighbour(steps: pd.DataFrame) -> "pd.Series[bool]":
    """Where a step's mark is lost, what was recorded of that step falls to the step beside it."""
    usual = _median_of_peers(steps, ~steps["damaged"])
    # Peers in other groups may run other ops, so the step must also stand out from the rank's own others.
    has_more_ops = steps["damaged"] | (steps["ops"] > steps.groupby("rank")["ops"].transform("min"))
    return (
        _borders_a_lost_step(steps)
        & has_more_ops
        & _differs(steps[MEASURES] - usual, usual, steps["damaged"])
    )


def _is_cut_short(steps: pd.DataFrame, usual: pd.DataFrame) -> "pd.Series[bool]":
    """The rank's capture began or ended within the step."""
    is_first, is_last = _is_first_and_last(steps)
    has_fewer_ops = steps["damaged"] | (steps["ops"] < steps.groupby("rank")["ops"].transform("max"))
    is_only_step = is_first & is_last & _borders_a_lost_step(steps) & (steps["ops"] > 0)
    is_short = _differs(usual - steps[MEASURES], usual, steps["damaged"])
    return (is_first | is_last) & (has_fewer_ops | is_only_step) & is_short


def _has_lost_events(steps: pd.DataFrame, usual: pd.DataFrame) -> "pd.Series[bool]":
    """The step has far fewer events than usual beside damage, or none of a kind that the rank lists elsewhere."""
    lost = pd.Series(False, steps.index)
    for events in ("ops", "kernels"):
        is_thin = steps[events] + 1 < THIN_BELOW * usual[events]  # one bad event costs only that event
        is_listed = steps.groupby("rank")[events].transform("any")
        is_damaged = steps["damaged"] & (is_listed | (events == "ops"))
        lost |= is_thin & (is_damaged | (is_listed & (steps[events] == 0)))
    return lost


def _usual_measures(steps: pd.DataFrame, is_sound: "pd.Series[bool]") -> pd.DataFrame:
    """Those of sound peers. With no such peer, the fullest peer's stand in, or the rank's own earlier steps'."""
    own, is_last = steps[MEASURES], _is_first_and_last(steps)[1]
    earlier = own.groupby(steps["rank"]).cummin().groupby(steps["rank"]).shift().where(is_last, axis=0)
    fullest = np.fmax(own.groupby(steps["peers"]).transform("max"), earlier)
    return _median_of_peers(steps, is_sound).fillna(pd.DataFrame(fullest))


def _median_of_peers(steps: pd.DataFrame, counts: "pd.Series[bool]") -> pd.DataFrame:
    return steps[MEASURES].where(counts, axis=0).groupby(steps["peers"]).transform("median")


def _is_first_and_last(steps: pd.DataFrame) -> tuple["pd.Series[bool]", "pd.Series[bool]"]:
    """Whether each step is its rank's first, and whether it is its last."""
    return ~steps["rank"].duplicated(keep="first"), ~steps["rank"].duplicated(keep="last")


def _borders_a_lost_step(steps: pd.DataFrame) -> "pd.Series[bool]":
    """Whether the rank's steps begin or end here, while other ranks' go further."""
    (is_first, is_last), numbers = _is_first_and_last(steps), steps["step"]
    return (is_first & numbers.gt(numbers.min())) | (is_last & numbers.lt(numbers.max()))


def _differs(excess: pd.DataFrame, usual: pd.DataFrame, damaged: "pd.Series[bool]") -> "pd.Series[bool]":
    """Whether the time is off, and the number of events is off in the same direction.

    Peers' kernels may differ, so those count only beside damage.
    """
    beyond = excess > SAME_WITHIN * usual
    return beyond["step_time_us"] & (beyond["ops"] | (damaged & beyond["kernels"]))


def _is_unmarked(steps: pd.DataFrame) -> "pd.Series[bool]":
    """A capture with no marks would pass for one long step beside ranks that hold several."""
    unmarked = steps["step"] == UNMARKED_STEP
    return unmarked & steps["timed"] & (steps["step"][~unmarked].nunique() > 1)


def _is_timeless(steps: pd.DataFrame) -> "pd.Series[bool]":
    """An op of no duration would pass for the transfer of its whole collective."""
    return ~steps.groupby("rank")["timed"].transform("any")


def _with_unknown_communication(breakdown: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    """Where others communicate, a rank that lists no op has not recorded its own, which is no idle time."""
    listing = steps["rank"][steps["ops"] > 0]
    blind = steps["rank"][~steps["summarised"] & ~steps["rank"].isin(listing)]
    if listing.empty or blind.empty:
        return breakdown
    unknown = breakdown["rank"].isin(blind)
    return breakdown.assign(**{column: breakdown[column].mask(unknown) for column in NEEDING_OPS})
