"""One digest for each rank of a recording."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count, pairwise

import numpy as np
import pandas as pd
from msgspec import structs

from reportgen.assemble.recordings.grouping import SAME_TIME_WITHIN_NS
from reportgen.assemble.recordings.processes import Process
from reportgen.assemble.recordings.window import Window
from reportgen.errors import ReportgenError
from reportgen.messages import say
from reportgen.model.capture import Notice
from reportgen.model.digest import Digest, pack, unpack
from reportgen.model.names import name_ranks, name_steps
from reportgen.model.tables import digested
from reportgen.model.tables.table import Table

Shifted = list[tuple[Window, int]]
"""A rank's windows, each with what to add to its step numbers."""


def by_rank(processes: Sequence[Process]) -> tuple[dict[int, list[Window]], list[Notice]]:
    """Each rank's windows. Processes that record no rank get the lowest free ones, by host or folder, then device."""
    ranks: dict[int, list[Window]] = defaultdict(list)
    seats: dict[tuple[str, int], list[list[Window]]] = defaultdict(list)
    for process in sorted(processes, key=lambda each: _in_natural_order(each[0].origin.path)):
        origin = process[0].origin
        if origin.rank is not None:
            ranks[origin.rank] += process
            continue
        seat = seats[origin.host or process[0].folder, origin.device or 0]
        # Processes that each see only their own GPU all call it device 0, but they run at the same time.
        if seat and all(each.gap_ns(process[0]) > SAME_TIME_WITHIN_NS for each in seat[-1]):
            seat[-1] += process
        else:
            seat.append(list(process))
    unranked = [
        own for seat in sorted(seats, key=lambda at: (_in_natural_order(at[0]), at[1])) for own in seats[seat]
    ]
    numbered = dict(zip((rank for rank in count() if rank not in ranks), unranked, strict=False))
    ordered = {
        rank: sorted(own, key=lambda each: each.start_ns) for rank, own in sorted((ranks | numbered).items())
    }
    return ordered, _numbering(numbered, len(ordered))


def _in_natural_order(name: str) -> list[tuple[int, str]]:
    """So that node2 comes before node10."""
    return [(len(part) if part.isdecimal() else 0, part) for part in re.split(r"(\d+)", name)]


def _numbering(numbered: Mapping[int, list[Window]], rank_count: int) -> list[Notice]:
    if not numbered:
        return []
    first = next(iter(numbered.values()))[0]
    if rank_count == 1:
        message = say("communicates, but records no rank or world size. It is shown as rank 0")
        return [Notice(first.origin.path, message)] if digested.OPS in first.digest else []
    message = say(
        "records no rank. Such captures became {ranks}, by host or folder and then by device. "
        "They cannot show that they are of one job: if they are not, name the files of one",
        ranks=name_ranks(list(numbered)),
    )
    return [Notice(first.origin.path, message)]


def step_shifts(ranks: Mapping[int, list[Window]]) -> dict[int, Shifted]:
    """Windows whose steps the job did not number are numbered on from 0, like the rank that has the most of them."""
    fullest = max(ranks.values(), key=len)
    if len(fullest) == 1 or any(window.is_numbered for window in fullest):
        return {rank: [(window, 0) for window in own] for rank, own in ranks.items()}
    firsts = np.cumsum([0, *(len(window.steps) for window in fullest)]).tolist()
    starts_ns = np.array([window.start_ns for window in fullest])

    def first_step(own: list[Window], place: int) -> int:
        nearest = int(np.abs(starts_ns - own[place].start_ns).argmin())
        return int(firsts[place if len(own) == len(fullest) else nearest])

    return {
        rank: [(each, first_step(own, place) - min(each.steps, default=0)) for place, each in enumerate(own)]
        for rank, own in ranks.items()
    }


def joined(ranks: Mapping[int, list[Window]]) -> dict[int, Digest]:
    digests = {}
    for rank, windows in step_shifts(ranks).items():
        digest = windows[0][0].digest if len(windows) == 1 and not windows[0][1] else _join(rank, windows)
        digests[rank] = structs.replace(digest, origin=structs.replace(digest.origin, rank=rank))
    return digests


def _join(rank: int, windows: Shifted) -> Digest:
    steps = sorted(step + shift for window, shift in windows for step in window.steps)
    if twice := [step for step, following in pairwise(steps) if step == following]:
        raise ReportgenError(
            f"those recordings cannot be joined: rank {rank} would have {name_steps(twice)} twice"
        )
    digests = [window.digest for window, _ in windows]
    files = tuple(digest.origin.path for digest in digests)
    unused = tuple(notice for digest in digests for notice in digest.origin.unused)
    return structs.replace(
        digests[0],
        origin=structs.replace(digests[0].origin, files=files, unused=unused),
        groups=tuple({group.id: group for digest in digests for group in digest.groups}.values()),
        warnings=tuple(warning for digest in digests for warning in digest.warnings),
        packed=pack({table: _joined_rows(windows, table) for table in digested.ALL.values()}),
    )


def _joined_rows(windows: Shifted, table: Table) -> pd.DataFrame:
    rows, counts = unpack((window.digest for window, _ in windows), table)
    place = np.repeat(np.arange(len(windows)), counts)
    if rows.empty:
        return rows
    if "window" in rows:
        rows["window"] = place
    if "step" in rows:
        rows["step"] += np.array([shift for _, shift in windows])[place]
    if table in (digested.PEAK_MEMORY, digested.OUTSIDE_MEMORY):
        return rows.iloc[np.flatnonzero(place == np.bincount(place, rows["bytes"]).argmax())]
    if table is digested.PROGRESS:
        # Each window counts its totals from 0, and the next goes on where it ended.
        totals = rows[["computing_ns", "exposed_ns"]]
        earlier = totals.groupby(place).last().cumsum().shift(fill_value=0)
        return rows.assign(**(totals + earlier.loc[place].to_numpy()))
    if "op" in rows:
        op_counts = np.array([len(window.op_ends_ns) for window, _ in windows])
        rows["op"] += (op_counts.cumsum() - op_counts)[place] * (rows["op"] >= 0)
    return rows
