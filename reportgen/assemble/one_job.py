"""Makes one job of the digests found: what belongs to it, and one digest for each rank."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from reportgen.assemble.other_jobs import Rivals, steps_in
from reportgen.errors import ReportgenError
from reportgen.model.capture import UNMARKED_STEP, Notice
from reportgen.model.digest import Digest, pack, unpack
from reportgen.model.tables import digested
from reportgen.model.tables.table import Table

SAME_RUN_WITHIN_US = 3600e6
"""How far two captures of one run may lie from where their step numbers put them, at the least."""


def without_bystanders(digests: Sequence[Digest]) -> tuple[list[Digest], list[Notice]]:
    """Leaves out processes with no device, steps or communication, such as a server's front end."""
    has_devices = any(not digest.records.work_on_host for digest in digests)
    ranks, idle, warnings = [], [], []
    for digest in digests:
        origin = digest.origin
        if not digest.records.work_on_host or digested.OPS in digest:
            ranks.append(digest)
        elif origin.rank is None and steps_in(digest) <= {UNMARKED_STEP}:
            idle.append(digest)
        elif has_devices:
            skipped = Notice(origin.path, "skipped: it recorded no device work, unlike the other ranks")
            warnings += [*digest.warnings, skipped]
        else:
            ranks.append(digest)
    if not ranks:
        if working := [digest for digest in idle if steps_in(digest)]:
            ranks, idle = working, [digest for digest in idle if not steps_in(digest)]
        else:
            raise ReportgenError(f"{idle[0].origin.path}: holds no kernels, operators or communication")
    if idle:
        reason = "has no rank, steps or device work, like the front end of a server"
        first = ranks[0].origin
        unused = (*first.unused, *(Notice(digest.origin.path, reason) for digest in idle))
        ranks[0] = replace(ranks[0], origin=replace(first, unused=unused))
    return ranks, warnings


def without_strays(digests: Sequence[Digest]) -> tuple[list[Digest], list[Notice]]:
    """Leaves out a capture with no rank, such as a copied table, that cannot be a further rank of the job."""
    ranked = [digest for digest in digests if digest.origin.rank is not None]
    if not ranked or len(ranked) == len(digests):
        return list(digests), []
    world = max(digest.origin.world_size or 0 for digest in ranked)
    is_complete = 0 < world <= len({digest.origin.rank for digest in ranked})
    owners = {start: digest for digest in ranked for start in _starts_us(digest)[:1].tolist()}
    kept, notices = [], []
    for digest in digests:
        if digest.origin.rank is not None:
            kept.append(digest)
        elif (owner := owners.get(next(iter(_starts_us(digest)), None))) and _same_recording(digest, owner):
            message = f"skipped: it records no rank, and repeats what {owner.origin.path} holds"
            notices.append(Notice(digest.origin.path, message))
        elif is_complete:
            message = f"skipped: it records no rank, and all {world:,} ranks of the job have their captures"
            notices.append(Notice(digest.origin.path, message))
        else:
            kept.append(digest)
    return kept, notices


def one_per_rank(digests: Sequence[Digest]) -> tuple[dict[int, Digest], list[Notice], Rivals]:
    """The best capture of each rank, joined with those that hold other steps of the same run."""
    captures = defaultdict(list)
    for digest in digests:
        captures[digest.origin.rank or 0].append(digest)
    chosen, notices, rivals = {}, [], []
    for rank in sorted(captures):
        best, windows, passed_over = _choose(captures[rank])
        chosen[rank] = _join(windows)
        for digest in passed_over:
            is_rival = not _same_recording(digest, best)
            rivals += [(digest, best)] if is_rival else []
            is_older = (digest.origin.captured_at_ns or 0) < (best.origin.captured_at_ns or 0)
            why = "the newest" if is_rival or is_older else "the same recording, and no less full"
            message = f"skipped: rank {rank} has several captures, and {best.origin.path} is {why}"
            notices.append(Notice(digest.origin.path, message))
    return chosen, notices, rivals


def _choose(captures: list[Digest]) -> tuple[Digest, list[Digest], list[Digest]]:
    """The best capture, all the windows on its run in their order, and the rest."""
    if len(captures) == 1:
        return captures[0], captures, []
    # Of equals the shortest path wins, as a copy's name is the original's with something added.
    captures = sorted(
        captures,
        key=lambda d: (d.origin.captured_at_ns or 0, _fullness(d), -len(d.origin.path), d.origin.path),
    )
    best = captures[-1]
    if best.records.dated_by_events:  # a fuller export then seems older
        best = max((digest for digest in reversed(captures) if _same_recording(digest, best)), key=_fullness)
    kept, taken, rest = [best], steps_in(best), []
    for digest in reversed(captures):
        if digest is best:
            continue
        if taken.isdisjoint(steps_in(digest)) and _same_run(digest, best):
            kept.append(digest)
            taken |= steps_in(digest)
        else:
            rest.append(digest)
    return best, sorted(kept, key=lambda digest: min(steps_in(digest), default=0)), rest[::-1]


def _fullness(digest: Digest) -> int:
    return int(digest.column(digested.OPERATORS, "count").sum()) + len(_starts_us(digest))


def _starts_us(digest: Digest) -> NDArray[np.int64]:
    return digest.column(digested.OPS, "start_ns").astype(np.int64) // 1000


def _same_recording(one: Digest, other: Digest) -> bool:
    """Copies and exports of one recording have ops that start in the same microsecond, or else one stamp."""
    ours, theirs = _starts_us(one), _starts_us(other)
    if len(ours) and len(theirs):
        return bool(2 * np.isin(ours, theirs).sum() >= min(len(ours), len(theirs)))
    return one.origin.captured_at_ns == other.origin.captured_at_ns


def _same_run(one: Digest, other: Digest) -> bool:
    """Whether two traces can be windows on one process, with their steps in the order of their times."""
    ours, theirs = one.origin, other.origin
    steps = [min(steps_in(digest), default=UNMARKED_STEP) for digest in (one, other)]
    if not one.records.dated_by_events or UNMARKED_STEP in steps:
        return False
    if (ours.host, ours.device, ours.device_name) != (theirs.host, theirs.device, theirs.device_name):
        return False
    if not (ours.captured_at_ns and theirs.captured_at_ns):
        return True
    later_us = (theirs.captured_at_ns - ours.captured_at_ns) / 1e3 * np.sign(steps[1] - steps[0])
    expected_us = abs(steps[1] - steps[0]) * np.fmax.reduce(
        one.column(digested.BREAKDOWN, "step_time_us"), initial=0
    )
    return bool(0 <= later_us <= SAME_RUN_WITHIN_US + 10 * expected_us)


def _join(digests: Sequence[Digest]) -> Digest:
    first = digests[0]
    if len(digests) == 1:
        return first
    tables = {table: _joined_rows(digests, table) for table in digested.ALL.values()}
    files = tuple(digest.origin.path for digest in digests)
    unused = tuple(notice for digest in digests for notice in digest.origin.unused)
    return replace(
        first,
        origin=replace(first.origin, files=files, unused=unused),
        groups=tuple({group.id: group for digest in digests for group in digest.groups}.values()),
        warnings=tuple(warning for digest in digests for warning in digest.warnings),
        packed=pack(tables),
    )


def _joined_rows(windows: Sequence[Digest], table: Table) -> pd.DataFrame:
    rows, counts = unpack(windows, table)
    window = np.repeat(np.arange(len(windows)), counts)
    if rows.empty:
        return rows
    if table is digested.MEMORY:
        # Each curve has its own time axis, so the one that holds the peak stands for all.
        return rows.iloc[np.flatnonzero(window == window[rows["allocated_bytes"].fillna(0).argmax()])]
    if table is digested.PROGRESS:
        # Each window counts its totals from 0, and the next goes on where it ended.
        totals = rows[["computing_ns", "exposed_ns"]]
        earlier = totals.groupby(window).last().cumsum().shift(fill_value=0)
        return rows.assign(**(totals + earlier.loc[window].to_numpy()))
    if "op" in rows:
        op_counts = np.array([len(_starts_us(each)) for each in windows])
        return rows.assign(op=rows["op"] + (op_counts.cumsum() - op_counts)[window])
    return rows
