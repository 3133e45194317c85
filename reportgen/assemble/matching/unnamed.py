"""Collectives whose group is not recorded: the group is the largest one whose members' spans overlap."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

import numpy as np
import pandas as pd

from reportgen.arrays import Rows, rows_by
from reportgen.assemble.matching.alignment import Spans
from reportgen.assemble.matching.ops import UNMATCHED, Matches, comparable_bytes
from reportgen.intervals import Times
from reportgen.model.collectives import ROOTED_KINDS
from reportgen.model.job import Job, JobGroup, cohorts
from reportgen.model.tables import digested

WORLD_ID = "all ranks"
OVERLAPPING_SHARE, ROOTED_SHARE = 0.95, 0.5
FEWEST_FOR_OFFSETS = 3
CLASS_KEYS = (["kind", "bytes"], ["kind"])


def match_without_groups(
    ops: pd.DataFrame, matches: Matches, job: Job, offsets: pd.DataFrame
) -> dict[str, JobGroup]:
    """Matches among ops of one kind and size, then of one kind. Returns the group it made up, if it did."""
    pipelined = job.resolution.layout is not None and job.resolution.layout.pp > 1
    pairwise = ops["kind"].isin(("send", "recv", "send_recv") if pipelined else ("send", "recv"))
    loose = ops[ops["group"].isna() & ~pairwise]
    if loose.empty or len(job.origins) < 2:
        return {}
    loose = loose.assign(bytes=comparable_bytes(loose))
    spans = Spans.of(ops)
    everyone = tuple(range(job.world_size))
    world = JobGroup(id=WORLD_ID, role=None, ranks=everyone, size=len(everyone), complete=True)
    known = [group for group in job.groups.values() if group.complete]
    # Of groups with the same members, the first stands for all.
    candidates = {group.ranks: group for group in reversed([*known, world])}.values()
    largest_first = sorted(candidates, key=lambda group: (-group.size, group.id))
    # A rank that lacks a step, or lists no ops, is to that step as one that was not captured.
    held = job[digested.BREAKDOWN]
    for ranks, steps in cohorts(held[held["rank"].isin(ops["rank"])]):
        own, clocks = loose[loose["step"].isin(steps)], offsets.loc[list(ranks)]
        shifts = clocks["offset_ns"]
        if clocks["clock"].nunique() > 1:
            shifts = _shifts_if_skewed(own, spans, shifts)
        _match_overlapping(own, matches, largest_first, spans, shifts)
    return {WORLD_ID: world} if (matches.group == WORLD_ID).any() else {}


def _match_overlapping(
    loose: pd.DataFrame, matches: Matches, groups: list[JobGroup], spans: Spans, shifts: "pd.Series[int]"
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
    groups: Iterable[JobGroup],
    rows_by_rank: Mapping[int, Rows],
    spans: Spans,
    shifts: "pd.Series[int]",
    needed_share: float,
) -> list[tuple[JobGroup, Rows]]:
    """Long waits overlap across groups too, so the group whose members leave closest together comes first."""
    fits = []
    for group in groups:
        members = [rank for rank in group.ranks if rank in shifts.index]
        own = np.asarray(shifts.loc[members])
        for lined in _line_ups(spans, rows_by_rank, members, own):
            if spans.overlap(lined, own).mean() >= needed_share:
                fits.append((np.ptp(spans.ends[lined] - own[:, None], axis=0).mean(), group, lined))
                break
    return [(group, lined) for _, group, lined in sorted(fits, key=lambda fit: fit[0])]


def _line_ups(
    spans: Spans, rows_by_rank: Mapping[int, Rows], members: list[int], shifts: Times
) -> Iterator[Rows]:
    """The members' ops as member × k arrays: by counting if each has as many in each step, then by alignment."""
    sequences = [rows_by_rank[rank] for rank in members if rank in rows_by_rank]
    if len(sequences) < max(len(members), 2):
        return
    if len(set(map(len, sequences))) == 1:
        lined = np.stack(sequences)
        if (spans.steps[lined] == spans.steps[lined[0]]).all():
            yield lined
    if (aligned := spans.aligned(sequences, shifts)) is not None:
        yield aligned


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
    known_ns = np.asarray(known, np.int64)
    for keys in CLASS_KEYS:
        for _, rows_by_rank in _classes(loose, keys):
            for lined in _line_ups(spans, rows_by_rank, known.index.tolist(), known_ns):
                if spans.overlap(lined, known_ns).mean() >= OVERLAPPING_SHARE:
                    return known
                shifts = spans.offsets(lined)
                scatter = float(np.abs(spans.ends[lined] - spans.ends[lined[0]] - shifts[:, None]).mean())
                if (
                    lined.shape[1] >= FEWEST_FOR_OFFSETS
                    and spans.overlap(lined, shifts).all()
                    and scatter < best[0]
                ):
                    best = (scatter, pd.Series(shifts, known.index))
    return best[1]
