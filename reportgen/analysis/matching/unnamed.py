"""Collectives whose group is not recorded: the group is the largest one whose members' spans overlap."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.analysis.coverage import cohorts
from reportgen.analysis.matching.ops import ROOTED_KINDS, SLACK_NS, UNMATCHED, Matches, comparable_bytes
from reportgen.analysis.steps import rows_by
from reportgen.model.cluster import Cluster, ClusterGroup

WORLD_ID = "all ranks"
OVERLAPPING_SHARE, ROOTED_SHARE = 0.95, 0.5
FEWEST_FOR_OFFSETS = 3
CLASS_KEYS = (["kind", "bytes"], ["kind"])

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Spans:
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    steps: NDArray[np.int64]

    def lined_up(self, rows_by_rank: Mapping[int, Rows], members: list[int]) -> Rows | None:
        """The members' ops as a member × k array, if each has as many in each step."""
        rows = [rows_by_rank.get(rank, np.empty(0, np.intp)) for rank in members]
        if len(rows) < 2 or not len(rows[0]) or any(len(each) != len(rows[0]) for each in rows):
            return None
        lined = np.stack(rows)
        return lined if (self.steps[lined] == self.steps[lined[0]]).all() else None

    def overlapping_share(self, lined: Rows, shifts: NDArray[np.int64]) -> float:
        starts, ends = (times[lined] - shifts[:, None] for times in (self.starts, self.ends))
        return float(np.mean(starts.max(axis=0) <= ends.min(axis=0) + SLACK_NS))


def match_without_groups(
    ops: pd.DataFrame, matches: Matches, cluster: Cluster, offsets: pd.DataFrame
) -> dict[str, ClusterGroup]:
    """Matches among ops of one kind and size, then of one kind. Returns the group it made up, if it did."""
    pipelined = cluster.resolution.layout is not None and cluster.resolution.layout.pp > 1
    pairwise = ops["kind"].isin(("send", "recv", "send_recv") if pipelined else ("send", "recv"))
    loose = ops[ops["group"].isna() & ~pairwise]
    if loose.empty or len(cluster.origins) < 2:
        return {}
    loose = loose.assign(bytes=comparable_bytes(loose))
    spans = Spans(*(ops[column].to_numpy(np.int64) for column in ("start_ns", "end_ns", "step")))
    everyone = tuple(range(cluster.world_size))
    world = ClusterGroup(id=WORLD_ID, role=None, ranks=everyone, size=len(everyone), complete=True)
    known = [group for group in cluster.groups.values() if group.complete]
    # Of groups with the same members, the first stands for all.
    candidates = {group.ranks: group for group in reversed([*known, world])}.values()
    largest_first = sorted(candidates, key=lambda group: (-group.size, group.id))
    # A rank that lacks a step, or lists no ops, is to that step as one that was not captured.
    held = cluster.tables["breakdown"]
    for ranks, steps in cohorts(held[held["rank"].isin(ops["rank"])]):
        own, clocks = loose[loose["step"].isin(steps)], offsets.loc[list(ranks)]
        shifts = clocks["offset_ns"]
        if clocks["clock"].nunique() > 1:
            shifts = _shifts_if_skewed(own, spans, shifts)
        _match_overlapping(own, matches, largest_first, spans, shifts)
    return {WORLD_ID: world} if (matches.group == WORLD_ID).any() else {}


def _match_overlapping(
    loose: pd.DataFrame, matches: Matches, groups: list[ClusterGroup], spans: Spans, shifts: "pd.Series[int]"
) -> None:
    """Gives each class of ops to the largest groups whose members, of those that `shifts` lists, overlap."""
    for keys in CLASS_KEYS:
        for kind, rows_by_rank in _classes(loose[matches.open[loose.index]], keys):
            needed = ROOTED_SHARE if kind in ROOTED_KINDS else OVERLAPPING_SHARE
            for _, equally_large in groupby(groups, key=lambda group: group.size):
                for group, lined in _fitting(equally_large, rows_by_rank, spans, shifts, needed):
                    if (matches.collective[lined] == UNMATCHED).all():
                        matches.join(lined, lined[0], by_order=True)
                        matches.group[lined] = group.id


def _fitting(
    groups: Iterable[ClusterGroup],
    rows_by_rank: Mapping[int, Rows],
    spans: Spans,
    shifts: "pd.Series[int]",
    needed_share: float,
) -> list[tuple[ClusterGroup, Rows]]:
    """Long waits overlap across groups too, so the group whose members leave closest together comes first."""
    fits = []
    for group in groups:
        members = [rank for rank in group.ranks if rank in shifts.index]
        if (lined := spans.lined_up(rows_by_rank, members)) is not None:
            own = np.asarray(shifts.loc[members])
            if spans.overlapping_share(lined, own) >= needed_share:
                fits.append((np.ptp(spans.ends[lined] - own[:, None], axis=0).mean(), group, lined))
    return [(group, lined) for _, group, lined in sorted(fits, key=lambda fit: fit[0])]


def _classes(ops: pd.DataFrame, keys: list[str]) -> Iterator[tuple[str, dict[int, Rows]]]:
    for _, alike in ops.groupby(keys, dropna=False):
        rows = alike.index.to_numpy()
        yield (
            alike["kind"].iloc[0],
            {rank: rows[own] for rank, own in rows_by(alike["rank"].to_numpy()).items()},
        )


def _shifts_if_skewed(loose: pd.DataFrame, spans: Spans, known: "pd.Series[int]") -> "pd.Series[int]":
    """The known offsets if some ops of all ranks overlap under them; else those that best line up some."""
    best: tuple[float, pd.Series[int]] = (np.inf, known)
    for keys in CLASS_KEYS:
        for _, rows_by_rank in _classes(loose, keys):
            if (lined := spans.lined_up(rows_by_rank, known.index.tolist())) is None:
                continue
            if spans.overlapping_share(lined, np.asarray(known, np.int64)) >= OVERLAPPING_SHARE:
                return known
            differences = spans.ends[lined] - spans.ends[lined[0]]
            shifts = np.median(differences, axis=1).astype(np.int64)
            scatter = float(np.abs(differences - shifts[:, None]).mean())
            fits = lined.shape[1] >= FEWEST_FOR_OFFSETS and spans.overlapping_share(lined, shifts) == 1
            if fits and scatter < best[0]:
                best = (scatter, pd.Series(shifts, known.index))
    return best[1]
