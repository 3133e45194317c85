"""Each rank's capture as a program: ops, what each waits for, and the gap before it.

A lane is one rank over consecutive steps. It opens with a row for its start and closes with one for its end,
so that the first and the last gap need no special case.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.analysis.peers import Floats, numbered
from reportgen.model.cluster import Cluster

START, OP, END = range(3)
ROUNDING_NS = 20_000
"""An op that ends this long after another starts still came before it: some formats are no more exact."""
QUEUED_NS = 50_000
WHOLE_LIST = 0.9
"""A kernel list that holds less than this share of the recorded Computing is of no use."""

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Program:
    rows: pd.DataFrame
    """By lane and start. Rows of peers with the same `slot` are the same gap of the same program."""
    before: Rows
    after: Rows
    takes_gap: NDArray[np.bool_]
    """Row `after` is ready no sooner than row `before` ends, plus the gap of `after` if it `takes_gap`."""


def program_of(cluster: Cluster, stages: "pd.Series[int]") -> Program:
    steps = _steps(cluster)
    rows = _rows(cluster, steps)
    rows["stage"] = rows["rank"].map(stages)
    before, after, takes_gap, anchor = _dependencies(rows)
    gap_us = (rows["start_ns"].to_numpy() - rows["end_ns"].to_numpy()[anchor]).clip(min=0) / 1e3
    work_us = (rows["work_at_start_ns"].to_numpy() - rows["work_at_end_ns"].to_numpy()[anchor]) / 1e3

    rows["ordinal"] = rows.groupby(
        ["lane", "step", "place", "role", "kind"], dropna=False, sort=False
    ).cumcount()
    rows["label"] = numbered(rows, ["step", "place", "role", "kind", "ordinal"])
    rows["slot"] = numbered(
        rows.assign(anchor=rows["label"].to_numpy()[anchor]), ["stage", "label", "anchor"]
    )
    rows = rows.assign(
        anchor=anchor, spine=_spine(rows, anchor), gap_us=gap_us, work_us=work_us.clip(0, gap_us)
    )
    if not rows["has_kernels"].all():
        rows = _without_kernels(rows, steps)
    return Program(rows.assign(idle_us=rows["gap_us"] - rows["work_us"]), before, after, takes_gap)


def _steps(cluster: Cluster) -> pd.DataFrame:
    """Each rank's steps on the aligned clock, with their lanes and the work done before them."""
    steps = cluster.tables["breakdown"].dropna(subset="start_ns").merge(cluster.tables["clocks"], on="rank")
    steps = steps.sort_values(["rank", "step"], ignore_index=True)
    numbers = np.unique(steps["step"])
    segments = np.cumsum(np.diff(numbers, prepend=numbers[:1]) > 1)
    steps["segment"] = segments[np.searchsorted(numbers, steps["step"])]
    steps["lane"] = numbered(steps, ["rank", "segment"])
    for column in ("start_ns", "end_ns"):
        steps[column] = (steps[column] - steps["offset_ns"]).astype(np.int64)
    listed_us = cluster.tables["operators"].groupby(["rank", "step"])["total_us"].sum()
    is_listed = (
        steps.join(listed_us, on=["rank", "step"])["total_us"].fillna(0) >= WHOLE_LIST * steps["computing_us"]
    )
    steps["has_kernels"] = is_listed.groupby(steps["rank"]).transform("all")
    steps["work_ns"] = steps["computing_us"].fillna(0) * 1e3
    steps["earlier_work_ns"] = steps.groupby("lane")["work_ns"].cumsum() - steps["work_ns"]
    return steps


def _rows(cluster: Cluster, steps: pd.DataFrame) -> pd.DataFrame:
    own = steps[["rank", "step", "lane", "segment", "clock", "has_kernels", "earlier_work_ns"]]
    ops = cluster.tables["comm_ops"]
    ops = ops[["rank", "step", "op", "kind", "group", "collective", "complete", "bytes"]].assign(
        start_ns=ops["aligned_start_ns"],
        end_ns=ops["aligned_end_ns"],
        role=ops["group"].map(cluster.roles),
        place=OP,
    )
    ops = ops.merge(own).merge(cluster.tables["progress"].drop(columns="step"), "left", ["rank", "op"])
    for column in ("work_at_start_ns", "work_at_end_ns"):
        ops[column] = ops[column].fillna(0) + ops["earlier_work_ns"]

    lanes = steps.groupby("lane")
    first, last = lanes.head(1), lanes.tail(1)
    begun_ns = lanes["start_ns"].min().to_numpy() - (
        first["preparing_us"].fillna(0).clip(lower=0) * 1e3
    ).astype(int)
    ended_ns = lanes["end_ns"].max().to_numpy() + 1
    work_ns = last["earlier_work_ns"] + last["work_ns"]
    starts = first[own.columns].assign(place=START, start_ns=begun_ns, end_ns=begun_ns, work_at_start_ns=0.0)
    ends = last[own.columns].assign(place=END, start_ns=ended_ns, end_ns=ended_ns, work_at_start_ns=work_ns)
    rows = pd.concat([starts.assign(work_at_end_ns=0.0), ops, ends]).drop(columns="earlier_work_ns")
    rows = rows.assign(background=rows["background"].eq(True), complete=rows["complete"].ne(False))
    return rows.sort_values(["lane", "place", "start_ns"], kind="stable", ignore_index=True)


def _dependencies(rows: pd.DataFrame) -> tuple[Rows, Rows, NDArray[np.bool_], Rows]:
    """The edges, and each row's anchor: the row from whose end its gap is measured."""
    # With lanes laid end to end on one axis, a single search serves them all.
    origins = rows.groupby("lane")["start_ns"].transform("min").to_numpy()
    shifts = rows["lane"].to_numpy() * (int((rows["end_ns"] - origins).max()) + 4) - origins
    starts, ends = rows["start_ns"].to_numpy() + shifts, rows["end_ns"].to_numpy() + shifts
    is_start = rows["place"].to_numpy() == START
    done = np.where(is_start, starts, np.maximum(ends - ROUNDING_NS, starts + 1))

    previous, queue_head = _queues(rows)
    queued = queue_head != np.arange(len(rows))
    # An op that ends while the device computes, or with another queued behind it, holds up only its own group.
    background = rows["background"].to_numpy(copy=True)
    background[previous[queued]] = True
    blocking = np.flatnonzero(~background)
    blocking = blocking[np.argsort(done[blocking], kind="stable")]
    ended = np.searchsorted(done[blocking], starts, side="right")
    anchor = np.where(queued, previous, blocking[ended - 1])
    # What had ended before the anchor was issued is waited for through the anchor.
    counts = np.where(is_start | queued, 0, ended - ended[queue_head[anchor]] + is_start[anchor])
    after = np.repeat(np.arange(len(rows)), counts)
    before = blocking[np.repeat(ended - np.cumsum(counts), counts) + np.arange(len(after))]

    behind = np.flatnonzero((previous >= 0) & background[previous] & (done[previous] <= starts))
    takes_gap = np.append(np.ones(len(after), bool), queued[behind])
    return np.append(before, previous[behind]), np.append(after, behind), takes_gap, anchor


def _queues(rows: pd.DataFrame) -> tuple[Rows, Rows]:
    """For each op, the one before it in its group, and the overlapped op that heads the queue it stood in.

    A queued op starts when the one before it ends, which says nothing of when it was issued.
    """
    numbers = pd.Series(rows.index)
    streams = [rows["lane"], rows["group"]]
    previous = numbers.groupby(streams).shift().fillna(-1).to_numpy(np.intp)
    starts, ends = rows["start_ns"].to_numpy(), rows["end_ns"].to_numpy()
    pause_ns = starts - ends[previous]
    follows = (
        (previous >= 0) & (pause_ns >= -ROUNDING_NS) & (pause_ns < QUEUED_NS) & (starts > starts[previous])
    )
    overlapped = rows["work_at_end_ns"] - rows["work_at_start_ns"] > QUEUED_NS
    runs = numbers.mask(follows).groupby(streams).ffill()
    heads = numbers.where(overlapped).groupby(runs).transform("min")
    return previous, np.fmin(heads.to_numpy(), rows.index).astype(np.intp)


def _spine(rows: pd.DataFrame, anchor: Rows) -> NDArray[np.bool_]:
    """The chain of anchors back from each lane's end. Other rows' gaps run beside these, and do not add to them."""
    on_spine, jump = (rows["place"] == END).to_numpy(copy=True), anchor
    for _ in range(len(rows).bit_length()):
        on_spine[jump[on_spine]] = True
        jump = jump[jump]
    return on_spine


def _without_kernels(rows: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    """Fills in ranks that list no kernels. Read as all idle or all work, they would look like culprits."""
    bare = ~rows["has_kernels"].to_numpy()
    is_first = (rows["place"].to_numpy()[rows["anchor"]] == START) & (rows["place"] != START).to_numpy()
    is_last = (rows["place"] == END).to_numpy()
    lanes = rows["lane"].to_numpy()

    def of_peers(values: Floats) -> Floats:
        return pd.Series(values).mask(bare).groupby(rows["slot"]).transform("median").to_numpy()

    gap_us = rows["gap_us"].to_numpy(copy=True)
    tail_us = np.where(bare & is_last, np.nan_to_num(of_peers(gap_us)), 0)
    # The ops cover only part of the recorded span; the rest, but for the peers' last gap, came before them.
    ends = steps.groupby("lane").head(1).set_index("lane")
    span_us = ends[["computing_us", "exposed_communication_us", "free_us"]].sum(axis=1)
    uncovered_us = (span_us - (ends["end_ns"] - ends["start_ns"]) / 1e3).to_numpy()[lanes]
    head_us = np.where(bare, uncovered_us - np.bincount(lanes, tail_us)[lanes], 0).clip(min=0)
    computing_us = steps.groupby("lane")["computing_us"].sum(min_count=1).to_numpy()
    # With no summary either, the peers' first gap stands in, and below their work does.
    first_us = np.bincount(lanes, np.nan_to_num(of_peers(gap_us)) * (is_first & rows["spine"].to_numpy()))
    head_us = np.where(np.isnan(computing_us[lanes]), first_us[lanes], head_us)
    gap_us += tail_us + head_us * is_first
    moves = np.select([rows["place"] == START, is_last], [-head_us * 1e3, tail_us * 1e3]).astype(np.int64)

    # Work follows the peers' gap by gap, or else the gaps themselves, and adds up to the rank's Computing.
    shape = of_peers(rows["work_us"].to_numpy())
    shape = np.where(np.isnan(shape), gap_us, shape)
    scale = np.nan_to_num(computing_us / np.bincount(lanes, shape).clip(min=1), nan=1)
    return rows.assign(
        gap_us=gap_us,
        work_us=np.where(bare, np.minimum(shape * scale[lanes], gap_us), rows["work_us"]),
        start_ns=rows["start_ns"] + moves,
        end_ns=rows["end_ns"] + moves,
    )
