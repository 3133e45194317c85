"""Sends and receives. Neighbours number theirs differently, so names do not pair them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen import layout
from reportgen.arrays import rows_by
from reportgen.assemble.matching.ops import UNMATCHED, Matches, leaders_of
from reportgen.intervals import Times
from reportgen.model.capture import P2P_KINDS
from reportgen.model.collectives import SLACK_NS
from reportgen.model.job import Job

SAMPLED_ENDS = 128
TRIED_ENDS = 4


def with_pipeline_groups(ops: pd.DataFrame, job: Job) -> pd.DataFrame:
    """Gives a send or receive with no group, as all of gloo's are, its rank's pipeline group or else its only one."""
    is_loose = ops["kind"].isin(("send", "recv")) & ops["group"].isna()
    if not is_loose.any():
        return ops
    shared = [group for group in job.groups.values() if group.complete and group.size > 1]
    pipelines = [group for group in shared if group.role == "pp"]
    if not pipelines and len({group.ranks for group in shared}) == 1:
        pipelines = shared[:1]
    ids = {rank: group.id for group in reversed(pipelines) for rank in group.ranks}
    return ops.assign(group=ops["group"].mask(is_loose, ops["rank"].map(ids)).astype("str"))


def match_pairs(ops: pd.DataFrame, matches: Matches, job: Job, offsets: pd.DataFrame) -> None:
    """By a shared id, by counting where the peer is known, or else by the nearest end on the next stage."""
    pairwise_ops = ops[ops["kind"].isin(P2P_KINDS) & matches.open]
    if pairwise_ops.empty:
        return
    _match_with_keys(pairwise_ops, matches)
    _match_with_peers(pairwise_ops[matches.open[pairwise_ops.index]], matches, job)
    ends = ops["end_ns"].to_numpy()
    direction = ops["kind"].map({"send": 1, "recv": -1}).fillna(0).to_numpy()
    clocks, offsets_ns = offsets["clock"].to_dict(), offsets["offset_ns"].to_dict()
    for chain, rows_by_rank in _chains(pairwise_ops[matches.open[pairwise_ops.index]], job):
        # The last stage talks to the first in interleaved schedules and rings.
        for a, b in pairwise([*chain, chain[0]] if len(chain) > 2 else chain):
            if a not in rows_by_rank or b not in rows_by_rank:
                continue
            ours, theirs = (
                rows[matches.collective[rows] == UNMATCHED] for rows in (rows_by_rank[a], rows_by_rank[b])
            )
            if not (len(ours) and len(theirs)):
                continue
            ours, theirs = ours[np.argsort(ends[ours])], theirs[np.argsort(ends[theirs])]
            known = offsets_ns[b] - offsets_ns[a] if clocks[a] == clocks[b] else None
            if (shift := _shift(ends[ours], ends[theirs], known)) is None:
                continue
            for sign in set(direction[ours].tolist()):
                mine, other = ours[direction[ours] == sign], theirs[direction[theirs] == -sign]
                near = _mutually_nearest(ends[mine] + shift, ends[other])
                for side in (mine[near[0]], other[near[1]]):
                    matches.join(side, mine[near[0]], pair=True)


def _match_with_keys(ops: pd.DataFrame, matches: Matches) -> None:
    """Some databases give both ends one id. An op's own name is no such id."""
    keyed = ops[ops["key"].notna() & (ops["key"] != ops["name"])]
    leaders = pd.Series(leaders_of(keyed, ["step", "key"]), keyed.index)
    paired = leaders[leaders.groupby(leaders).transform("size") == 2]
    matches.join(paired.index, paired, pair=True)


def _match_with_peers(ops: pd.DataFrame, matches: Matches, job: Job) -> None:
    """The k-th send from a to b is the k-th receive at b from a. In a group of two, the peer is the other."""
    used = set(ops["group"].dropna())
    places = [
        (group.id, position, rank, sum(group.ranks) - rank if group.size == 2 else None)
        for group in job.groups.values()
        if group.id in used and len(group.ranks) == group.size
        for position, rank in enumerate(group.ranks)
    ]
    if not places:
        return
    members = pd.DataFrame(places, columns=["group", "position", "rank", "other"]).astype({"other": float})
    by_position = members.set_index(["group", "position"])["rank"]
    recorded = by_position.reindex(pd.MultiIndex.from_frame(ops[["group", "peer"]].fillna({"peer": -1})))
    implied = members.set_index(["group", "rank"])["other"].reindex(
        pd.MultiIndex.from_frame(ops[["group", "rank"]])
    )
    ops = ops.assign(other=np.where(implied.notna(), implied, recorded)).dropna(subset="other")
    ops = ops.assign(
        low=np.minimum(ops["rank"], ops["other"]),
        high=np.maximum(ops["rank"], ops["other"]),
        sender=np.select([ops["kind"] == "send", ops["kind"] == "recv"], [ops["rank"], ops["other"]], -1),
    )
    lane = ["step", "group", "low", "high", "sender"]
    own = ops.groupby([*lane, "rank"], sort=False)
    ops = ops.assign(k=own.cumcount(), count=own["rank"].transform("size"))
    ops = ops.assign(leader=leaders_of(ops, [*lane, "count", "k"]))
    paired = ops[ops.duplicated("leader", keep=False)]
    matches.join(paired.index, paired["leader"], pair=True, by_order=True)


def _chains(ops: pd.DataFrame, job: Job) -> Iterator[tuple[list[int], dict[int, NDArray[np.intp]]]]:
    """Ranks in pipeline order, with the rows of their ops. Without a recorded group, the layout's is used."""
    rows, ranks = ops.index.to_numpy(), ops["rank"].to_numpy()
    codes, ids = pd.factorize(ops["group"])
    for code, among in rows_by(codes.astype(np.int64)).items():
        by_rank = {rank: rows[among[own]] for rank, own in rows_by(ranks[among]).items()}
        if code >= 0:
            yield list(job.groups[ids[code]].ranks), by_rank
        elif job.resolution.layout:
            yield from ((chain, by_rank) for chain in layout.groups(job.resolution.layout)["pp"].tolist())


def _shift(ours: Times, theirs: Times, known: int | None) -> int | None:
    """The clock difference under which most of our ends meet one of theirs."""
    if known is not None:
        return known
    sample = ours[:SAMPLED_ENDS]
    candidates = (theirs[: 2 * SAMPLED_ENDS, None] - sample[:TRIED_ENDS]).ravel()
    shifted = sample + candidates[:, None]
    distances = np.abs(theirs[_nearest(shifted, theirs)] - shifted)
    best = np.lexsort((np.abs(candidates), np.minimum(distances, SLACK_NS).sum(axis=1)))[0]
    met = distances[best] <= SLACK_NS
    # Any one end can be made to meet another, so one meeting proves nothing.
    return int(candidates[best]) if met.sum() >= max(2, len(sample) // 3) else None


def _nearest(times: Times, ascending: Times) -> NDArray[np.intp]:
    midpoints = ascending[:-1] + np.diff(ascending) // 2
    return np.searchsorted(midpoints, times)


def _mutually_nearest(ours: Times, theirs: Times) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    if not len(theirs):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    nearest = _nearest(ours, theirs)
    mutual = _nearest(theirs[nearest], ours) == np.arange(len(ours))
    kept = np.flatnonzero(mutual & (np.abs(theirs[nearest] - ours) <= SLACK_NS))
    return kept, nearest[kept]
