"""Reasons why a replay of this capture cannot be believed, each with what to capture instead."""

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.replay import Replay
from reportgen.arrays import largest
from reportgen.model import kinds
from reportgen.model.capture import P2P_KINDS, Notice
from reportgen.model.collectives import ROOTED_KINDS, UNEVEN_KINDS
from reportgen.model.job import Job
from reportgen.model.names import name_ranks
from reportgen.model.run import Finding, grade_bound
from reportgen.model.tables import assembled

LARGEST_MISFIT = 0.05
LARGEST_UNEXPLAINED = 0.02
LARGEST_LINGERING = 0.25
USUAL_WITHIN = 1.25
FEWEST_MATCHED = 0.5
"""Of a group's ops, by number."""
FEWEST_JUDGED = 2
"""On each rank. An op or two may be strays from before the capture."""
STANDS_OUT = 1.5
MOST_RANKS_ASKED_FOR = 8
FAR_SLOWER = 10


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
    named = ", ".join(f"group {name}" if name else "no known group" for name in poor.index[:3])
    message = (
        f"only {poor['matched'].sum():,} of {units.counted(poor['all'].sum(), 'operator')} in {named}"
        f"{' and others' * (len(poor) > 3)} match those of other ranks, so no saving rests on a replay"
    )
    return (Notice(".", message),)


def doubt(job: Job, replay: Replay, own_time: pd.DataFrame, step_us: float) -> Finding | None:
    listing = replay.ops["rank"].nunique()
    if len(job.origins) > 1 and listing <= len(job.origins) / 2:
        return _no_replay(
            "Most ranks list no communication operators, so only their own times were compared.",
            "Give the rank folders, with communication.json, kernel_details.csv or a database.",
        )
    unmatched_us = own_time.groupby("rank")["unmatched_us"].mean().fillna(0)
    if unmatched_us.max() > LARGEST_UNEXPLAINED * step_us and job.missing_ranks:
        return _absent_members(job, replay, unmatched_us, step_us)
    if reason := _unknown_overlap(replay, step_us):
        return _no_replay(reason, "Add the ranks' kernel lists: kernel_details.csv, a trace or a database.")
    if reason := _unknown_waits(job, replay, unmatched_us, step_us):
        return _no_replay(
            f"{reason} Some of the ways in which the ranks wait for one another are unknown.",
            "Capture the same steps on every rank, with group names and shapes: Level1 or above on Ascend, or "
            "PyTorch 2.3 or later with record_shapes.",
        )
    return None


def _no_replay(detail: str, remedy: str) -> Finding:
    title = "The step cannot be replayed."
    return Finding(
        kind=kinds.NO_REPLAY.name,
        severity="note",
        title=title,
        detail=detail,
        remedy=remedy,
        link="#breakdown",
    )


def _unknown_overlap(replay: Replay, step_us: float) -> str:
    steps = replay.program.steps
    hidden_us = steps["overlapped_us"][~steps["has_kernels"]].groupby(steps["rank"]).mean()
    if not hidden_us.max() > 2 * LARGEST_MISFIT * step_us:
        return ""
    return f"Rank {hidden_us.idxmax()} overlaps communication with computing, and lists no kernels that show where."


def _unknown_waits(job: Job, replay: Replay, unmatched_us: "pd.Series[float]", step_us: float) -> str:
    if unmatched_us.max() > LARGEST_MISFIT * step_us:
        time = units.duration(unmatched_us.max())
        return f"Rank {unmatched_us.idxmax()} spends {time} a step in operators that match none of a peer."
    if poor_matches(job):
        return "Few operators of some groups match those of other ranks."
    ops = replay.ops[~replay.ops["kind"].isin((*ROOTED_KINDS, *UNEVEN_KINDS, *P2P_KINDS))]
    lingering_us = ops["transfer_us"] - ops.groupby("meeting")["transfer_us"].transform("min")
    lingering_us = lingering_us.clip(upper=ops["stalled_us"]).groupby(ops["rank"]).sum()
    if lingering_us.max() > LARGEST_LINGERING * step_us * len(job.steps):
        return f"Rank {lingering_us.idxmax()} stays in collectives long after other members have left."
    if abs(replay.step_times([replay.recorded])[0] / max(replay.recorded_step_us, 1e-3) - 1) > LARGEST_MISFIT:
        return "Replayed as recorded, the job does not take the time that it took."
    return ""


def _absent_members(job: Job, replay: Replay, unmatched_us: "pd.Series[float]", step_us: float) -> Finding:
    rank = largest(unmatched_us)
    who = f"The captured ranks spend {units.duration_range(unmatched_us)}"
    if len(unmatched_us) == 1 or unmatched_us[rank] > STANDS_OUT * unmatched_us.median():
        who = f"Rank {rank} spends {units.duration(unmatched_us[rank])}"
    # The members of the group that holds a rank up longest show who is late, or that nobody is.
    by_group = unmatched_time(replay).groupby(replay.ops["group"]).sum()
    longest = by_group.index[STANDS_OUT * by_group > by_group.max()]
    members = min((job.groups[group].ranks for group in longest), default=())
    absent = sorted(set(members) - set(job.origins)) or list(job.missing_ranks)
    wanted = f"{name_ranks(absent)} too"
    if len(absent) > MOST_RANKS_ASKED_FOR:
        wanted = f"a few more members, such as {name_ranks(absent[:MOST_RANKS_ASKED_FOR])}"
    return Finding(
        kind=kinds.MISSING_RANKS.name,
        severity=grade_bound(unmatched_us[rank], step_us, job.settings.thresholds),
        at_stake_us=float(unmatched_us[rank]),
        title="The cause may lie with ranks that were not captured.",
        detail=f"{who} a step in exposed communication with absent members. That may be transfer, or waiting "
        "for one of them, so no saving is estimated.",
        evidence=_probable_waits(job),
        remedy=f"Capture {wanted}, in the same run and steps.",
        link="#breakdown",
    )


def _probable_waits(job: Job) -> tuple[str, ...]:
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
    return (
        f"On rank {op['rank']}, one {op['kind'].replace('_', '-')} of {units.size(op['bytes'])} takes "
        f"{units.duration(op['took_us'])}, where its group moves {units.size(other['bytes'])} in "
        f"{units.duration(other['took_us'])}. It was probably waiting.",
    )
