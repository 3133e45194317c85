"""Reasons why a replay of this capture cannot be believed, each with what to capture instead."""

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.program import OP
from reportgen.analysis.diagnosis.replay import Replay
from reportgen.model.cluster import Cluster
from reportgen.model.names import name_ranks
from reportgen.model.run import Finding, grade

LARGEST_MISFIT = 0.05
LARGEST_UNEXPLAINED = 0.02
USUAL_WITHIN = 1.25


def doubt(cluster: Cluster, replay: Replay, step_us: float) -> Finding | None:
    unexplained = _unexplained(replay)
    by_rank = unexplained.groupby(replay.rows["rank"]).sum() / len(cluster.steps)
    # Ops that run at the same time cost the rank no more than all its exposed communication.
    by_rank = by_rank.clip(
        upper=cluster.tables["breakdown"].groupby("rank")["exposed_communication_us"].mean()
    )
    if by_rank.max() > LARGEST_UNEXPLAINED * step_us and cluster.missing_ranks:
        return _absent_members(cluster, replay.rows, unexplained, by_rank)
    replayed_us = replay.step_times([replay.recorded])[0]
    if abs(replayed_us - replay.recorded_step_us) > LARGEST_MISFIT * replay.recorded_step_us:
        took = f"{units.duration(replayed_us)} a step, where the capture took {units.duration(replay.recorded_step_us)}"
        return _unknown_waits(f"Replayed as recorded, the job takes {took}.")
    if by_rank.max() > LARGEST_MISFIT * step_us:
        time = units.duration(by_rank.max())
        return _unknown_waits(
            f"Rank {by_rank.idxmax()} spends {time} a step in operators that match none of a peer."
        )
    return None


def no_replay(detail: str, *, remedy: str, link: str) -> Finding:
    title = "The step cannot be replayed, so no saving is estimated."
    return Finding(kind="no-replay", severity="note", title=title, detail=detail, remedy=remedy, link=link)


def _unexplained(replay: Replay) -> "pd.Series[float]":
    """The time of each op that may be waiting for a member that the replay does not know."""
    rows, transfer = replay.rows, pd.Series(replay.recorded.transfer)
    usual = transfer.where(rows["complete"]).groupby([rows["stage"], rows["label"]]).transform("median")
    unknown = (rows["place"] == OP) & ~rows["complete"] & ~rows["background"]
    return (transfer - USUAL_WITHIN * usual.fillna(0)).clip(lower=0).where(unknown, 0)


def _absent_members(
    cluster: Cluster, rows: pd.DataFrame, unexplained: "pd.Series[float]", by_rank: "pd.Series[float]"
) -> Finding:
    by_group = unexplained.groupby(rows["group"]).sum()
    groups = [cluster.groups[group] for group in by_group.index[by_group > by_group.max() / 10]]
    absent = sorted({rank for group in groups for rank in group.ranks} - set(cluster.origins))
    at_stake_us = float(by_rank.max())
    return Finding(
        kind="missing-ranks",
        severity=grade(at_stake_us, cluster.step_time_us, cluster.settings.thresholds),
        at_stake_us=at_stake_us,
        title="The cause may lie with ranks that were not captured.",
        detail=f"Rank {by_rank.idxmax()} spends {units.duration(at_stake_us)} a step in communication with absent "
        "members. That may be transfer, or waiting for one of them, so no saving is estimated.",
        remedy=f"Capture {name_ranks(absent or cluster.missing_ranks)} too, in the same run and steps.",
        link="#communication",
    )


def _unknown_waits(reason: str) -> Finding:
    return no_replay(
        f"{reason} Some of the ways in which the ranks wait for one another are unknown.",
        remedy="Capture the same steps on every rank, with group names: Level1 or above on Ascend, or PyTorch "
        "2.3 or later on GPUs.",
        link="#communication",
    )
