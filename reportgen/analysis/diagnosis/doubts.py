"""Reasons why a replay of this capture cannot be believed, each with what to capture instead."""

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import REPLAY, Case
from reportgen.analysis.diagnosis.replay import Replay
from reportgen.analysis.rules import Detected, Detection, rule
from reportgen.arrays import largest
from reportgen.messages import NOTHING, Message, listed, say, sentences
from reportgen.model import kinds
from reportgen.model.capture import P2P_KINDS, Notice
from reportgen.model.collectives import ROOTED_KINDS, UNEVEN_KINDS
from reportgen.model.job import Job
from reportgen.model.names import name_ranks
from reportgen.model.tables import assembled

LARGEST_MISFIT = 0.05
"""Of the step. A replay that may be further off than this cannot price a finding of that size."""
LARGEST_UNEXPLAINED = 0.02
"""Of the step, spent with ranks that were not profiled. From this size on, it could be a finding."""
LARGEST_LINGERING = 0.25
"""Of the step. Members leave a collective about together, so more means that the wrong operators were matched."""
USUAL_WITHIN = 1.25
"""An operator that takes up to this multiple of its peers' time is transferring, and not waiting."""
FEWEST_MATCHED = 0.5
"""Of a group's ops, by number."""
FEWEST_JUDGED = 2
"""On each rank. An op or two may be strays from before the capture."""
STANDS_OUT = 1.5
"""A rank or a group is singled out at this multiple of the others' time."""
FAR_SLOWER = 10
"""No link varies this much, so an operator that takes this multiple of what its size needs was waiting."""
MOST_RANKS_ASKED_FOR = 8
MOST_GROUPS_NAMED = 3


def unmatched_time(replay: Replay) -> "pd.Series[float]":
    """The exposed time of each op that may be waiting for a member that the replay does not know."""
    ops = replay.ops
    exposed_us = ops["stalled_us"].clip(upper=ops["transfer_us"])
    usual_us = exposed_us.where(ops["complete"]).groupby([ops["stage"], ops["label"]]).transform("median")
    return (exposed_us - USUAL_WITHIN * usual_us.fillna(0)).clip(lower=0).where(~ops["complete"], 0)


def poor_matches(job: Job) -> tuple[Notice, ...]:
    """A warning if few ops match in groups of which several members were captured."""
    ops = job[assembled.OPS]
    if not ops["collective"].hasnans:
        return ()
    groups = ops["group"].fillna("")
    counts = ops.groupby(groups).agg(
        ranks=("rank", "nunique"), all=("rank", "size"), matched=("collective", "count")
    )
    # Ops with no group may be shared with nobody but the ranks that are missing.
    is_checkable = (counts["ranks"] > 1) & ((counts.index != "") | (not job.missing_ranks))
    is_checkable &= counts["all"] > FEWEST_JUDGED * counts["ranks"]
    poor = counts[is_checkable & (counts["matched"] < FEWEST_MATCHED * counts["all"])]
    if poor.empty:
        return ()
    named = [
        say("process group {name}", name=name) if name else say("no known process group")
        for name in poor.index[:MOST_GROUPS_NAMED]
    ]
    message = say(
        "only {matched:,} of {total:,} operators in {groups} match those of other ranks, "
        "so no saving rests on a replay",
        matched=int(poor["matched"].sum()),
        total=int(poor["all"].sum()),
        groups=listed([*named, "…"] if len(poor) > len(named) else named),
    )
    return (Notice(".", message),)


@rule(kinds.MISSING_RANKS, nature="doubt", gain_type="bound")
def missing_ranks(case: Case) -> Detected:
    unmatched_us = _unmatched_by_rank(case)
    is_large = unmatched_us.max() > LARGEST_UNEXPLAINED * case.step_us
    if is_large and case.job.missing_ranks and not _most_list_no_operators(case):
        case.trusted = False
        yield _absent_members(case.job, case.replay, unmatched_us)


@rule("no-replay", nature="doubt", needs=[REPLAY])
def no_replay(case: Case) -> Detected:
    if _most_list_no_operators(case):
        detail = say("Most ranks list no communication operators, so only their own times were compared.")
        remedy = say("Give the rank folders, with communication.json, kernel_details.csv or a database.")
    elif detail := _unknown_overlap(case.replay, case.step_us):
        remedy = say("Add the ranks' kernel lists: kernel_details.csv, a trace or a database.")
    elif reason := _unknown_waits(case.job, case.replay, _unmatched_by_rank(case), case.step_us):
        detail = sentences(
            reason, say("Some of the ways in which the ranks wait for one another are unknown.")
        )
        remedy = say(
            "Profile the same steps on every rank, with group names and shapes: Level1 or above on Ascend, or "
            "PyTorch 2.3 or later with record_shapes."
        )
    else:
        return
    case.trusted = False
    yield Detection(
        title=say("The step cannot be replayed."), detail=detail, remedy=remedy, link="#breakdown"
    )


def _most_list_no_operators(case: Case) -> bool:
    ranks = len(case.job.origins)
    return ranks > 1 and case.replay.ops["rank"].nunique() <= ranks / 2


def _unmatched_by_rank(case: Case) -> "pd.Series[float]":
    return case.own_time.groupby("rank")["unmatched_us"].mean().fillna(0)


def _unknown_overlap(replay: Replay, step_us: float) -> Message:
    steps = replay.program.steps
    overlapped_us = steps["overlapped_us"][~steps["has_kernels"]].groupby(steps["rank"]).mean()
    if not overlapped_us.max() > 2 * LARGEST_MISFIT * step_us:
        return NOTHING
    return say(
        "Rank {rank} overlaps communication with compute, and lists no kernels that show where.",
        rank=largest(overlapped_us),
    )


def _unknown_waits(job: Job, replay: Replay, unmatched_us: "pd.Series[float]", step_us: float) -> Message:
    if unmatched_us.max() > LARGEST_MISFIT * step_us:
        time = units.duration(unmatched_us.max())
        return say(
            "Rank {rank} spends {time} per step in operators that match none of a peer.",
            rank=largest(unmatched_us),
            time=time,
        )
    if poor_matches(job):
        return say("Few operators of some process groups match those of other ranks.")
    ops = replay.ops[~replay.ops["kind"].isin((*ROOTED_KINDS, *UNEVEN_KINDS, *P2P_KINDS))]
    lingering_us = ops["transfer_us"] - ops.groupby("meeting")["transfer_us"].transform("min")
    lingering_us = lingering_us.clip(upper=ops["stalled_us"]).groupby(ops["rank"]).sum()
    if lingering_us.max() > LARGEST_LINGERING * step_us * len(job.steps):
        return say(
            "Rank {rank} stays in collectives long after other members have left.", rank=largest(lingering_us)
        )
    if abs(replay.step_times([replay.recorded])[0] / max(replay.recorded_step_us, 1e-3) - 1) > LARGEST_MISFIT:
        return say("A replay without any change does not reproduce the recorded step time.")
    return NOTHING


def _absent_members(job: Job, replay: Replay, unmatched_us: "pd.Series[float]") -> Detection:
    rank = largest(unmatched_us)
    if len(unmatched_us) == 1 or unmatched_us[rank] > STANDS_OUT * unmatched_us.median():
        spent = say(
            "Rank {rank} spends {time} per step in exposed communication with ranks that were not profiled.",
            rank=rank,
            time=units.duration(unmatched_us[rank]),
        )
    else:
        spent = say(
            "The profiled ranks spend {time} per step in exposed communication with ranks that were not profiled.",
            time=units.duration_range(unmatched_us),
        )
    # The members of the group that holds a rank up longest show who is late, or that nobody is.
    by_group = unmatched_time(replay).groupby(replay.ops["group"]).sum()
    longest = by_group.index[STANDS_OUT * by_group > by_group.max()]
    members = min((job.groups[group].ranks for group in longest), default=())
    absent = sorted(set(members) - set(job.origins)) or list(job.missing_ranks)
    remedy = say("Profile {ranks} too, in the same run and steps.", ranks=name_ranks(absent))
    if len(absent) > MOST_RANKS_ASKED_FOR:
        remedy = say(
            "Profile a few more ranks, such as {ranks}, in the same run and steps.",
            ranks=name_ranks(absent[:MOST_RANKS_ASKED_FOR]),
        )
    return Detection(
        worth_us=unmatched_us[rank],
        title=say("The cause may lie with ranks that were not profiled."),
        detail=sentences(
            spent, say("That may be transfer, or a wait for one of them, so no saving is estimated.")
        ),
        evidence=_probable_waits(job),
        remedy=remedy,
        link="#breakdown",
    )


def _probable_waits(job: Job) -> tuple[Message, ...]:
    """The op that takes most beyond what its size needs, at the best rate seen in its group."""
    ops = job[assembled.OPS]
    ops = ops[~ops["complete"] & (ops["bytes"].fillna(0) > 0) & (ops["end_ns"] > ops["start_ns"])]
    ops = ops.assign(took_us=(ops["end_ns"] - ops["start_ns"]) / 1e3, bytes=ops["bytes"].astype(float))
    best = (ops["bytes"] / ops["took_us"]).groupby(ops["group"].fillna("")).transform("idxmax")
    quickest = ops.loc[best, ["bytes", "took_us"]].set_axis(ops.index)
    # A small message is no quicker than latency allows, for which the quickest op's whole time stands in.
    needed_us = quickest["took_us"] * (ops["bytes"] / quickest["bytes"]).clip(lower=1)
    excess_us = (ops["took_us"] - needed_us)[ops["took_us"] > FAR_SLOWER * needed_us]
    if excess_us.empty:
        return ()
    op, other = (table.loc[[largest(excess_us)]].iloc[0] for table in (ops, quickest))
    sentence = say(
        "On rank {rank}, one {kind} of {size} takes {time}, where its process group moves {other_size} in "
        "{other_time}. It was probably waiting.",
        rank=int(op["rank"]),
        kind=op["kind"].replace("_", "-"),
        size=units.size(op["bytes"]),
        time=units.duration(op["took_us"]),
        other_size=units.size(other["bytes"]),
        other_time=units.duration(other["took_us"]),
    )
    return (sentence,)
