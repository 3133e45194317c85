"""Each rank's capture as a program on its own clock: points where it issues an op, and points where it waits.

Own time passes between the points. They line up between peers however much communication is overlapped,
which the ends of ops do not. A lane is one rank over consecutive steps. It opens with a START point, and each
of its steps closes with an END point.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Rows, latest_in_set, latest_where, numbered
from reportgen.model.job import Job
from reportgen.model.own_clock import progress_at
from reportgen.model.step_parts import with_own_time
from reportgen.model.tables import assembled, digested

START, WAIT, ISSUE, END = range(4)
ROUNDING_NS = 20_000
"""An op that ends this long after another starts still came before it: some formats are no more exact."""
QUEUED_US = 200
WHOLE_LIST = 0.9
"""A kernel list that holds less than this share of the recorded Computing is of no use."""
LONGEST_LANE = 64
"""In steps. The lanes of a long capture are cut, so that the pieces can be replayed side by side."""


@dataclass(frozen=True)
class Program:
    steps: pd.DataFrame
    """A row for each rank and step."""
    ops: pd.DataFrame
    """Each has the points of its `issue` and its `wait`, the op `ahead` of it in its group, and `stalled_us`:
    the exposed communication since the rank's previous wait."""
    points: pd.DataFrame
    """In each lane's order. `work_us` and `idle_us` count from the start of the point's step, which is row
    `of_step` of the steps. Peers' points with the same `slot` are the same point of the same program."""

    def elapsed(self, positions: Floats) -> Floats:
        """Positions within steps as positions on one axis, on which the steps lie end to end."""
        totals = positions[self.steps["end"]]
        on_axis: Floats = positions + (np.cumsum(totals, axis=0) - totals)[self.points["of_step"]]
        return on_axis

    def gaps(self, positions: Floats) -> Floats:
        """What passes between each point and the one before."""
        return np.diff(self.elapsed(positions), prepend=0)


def program_of(job: Job, stages: "pd.Series[int]") -> Program:
    steps = _steps(job, stages)
    ops = _ops(job, steps)
    points = _points(job, steps, ops)
    if steps["has_kernels"].nunique() > 1:
        points = _with_overlap_of_peers(points, steps)
    ops = ops.assign(stalled_us=_stalls(points), ahead=_ahead(ops))
    points = _with_queued_ops_issued(points, ops, steps)
    points = points.sort_values(["lane", "order_us", "time_ns", "place"], kind="stable", ignore_index=True)
    steps = steps.assign(end=_rows_of(points, END, "of_step"))
    ops = ops.assign(issue=_rows_of(points, ISSUE, "of_op"), wait=_rows_of(points, WAIT, "of_op"))
    if not steps["has_kernels"].all():
        points = _with_unlisted_kernels(points, steps, ops)
    return Program(steps, ops, points.assign(idle_us=points["own_us"] - points["work_us"]))


def _steps(job: Job, stages: "pd.Series[int]") -> pd.DataFrame:
    """Each rank's steps with their lanes and their bounds on the aligned clock."""
    steps = with_own_time(job[digested.BREAKDOWN]).merge(job[assembled.CLOCKS], on="rank")
    steps = steps.sort_values(["rank", "step"], ignore_index=True)
    numbers = pd.Series(np.unique(steps["step"]), np.unique(steps["step"]))
    # A step that begins well after the one before has ended opens another window of the capture.
    pause_us = steps.groupby("rank")["end_ns"].diff().astype(float) / 1e3 - steps["step_time_us"]
    runs = ((numbers.diff() != 1) | (pause_us.groupby(steps["step"]).min() > 1)).cumsum()
    segments = (runs.groupby(runs).cumcount() % LONGEST_LANE == 0).cumsum()
    steps = steps.assign(stage=steps["rank"].map(stages), segment=steps["step"].map(segments))
    steps["lane"] = numbered(steps, ["rank", "segment"])
    listed_us = job[digested.OPERATORS].groupby(["rank", "step"])["total_us"].sum()
    is_listed = steps.join(listed_us, on=["rank", "step"])["total_us"] >= WHOLE_LIST * steps["computing_us"]

    length_ns = (
        (steps["step_time_us"] * 1e3).round().astype("Int64").fillna(steps["end_ns"] - steps["start_ns"])
    )
    end_ns = (steps["end_ns"] - steps["offset_ns"]).fillna(length_ns.groupby(steps["lane"]).cumsum())
    end_ns = end_ns.fillna(0).astype(np.int64).groupby(steps["lane"]).cummax()
    begin_ns = end_ns.astype("Int64").groupby(steps["lane"]).shift().fillna(end_ns - length_ns.fillna(0))
    return steps.assign(
        has_kernels=is_listed.groupby(steps["rank"]).transform("all"),
        begin_ns=begin_ns.astype(np.int64),
        end_ns=end_ns,
    )


def _ops(job: Job, steps: pd.DataFrame) -> pd.DataFrame:
    """The ops by rank and start, on the aligned clock. Peers' ops with the same `label` are the same op."""
    ops = job[assembled.OPS]
    ops = ops[
        ["rank", "step", "op", "kind", "group", "collective", "complete", "is_last", "bytes", "is_fused"]
    ].assign(start_ns=ops["aligned_start_ns"], end_ns=ops["aligned_end_ns"], role=ops["group"].map(job.roles))
    begun_ns = steps.groupby("lane")["begin_ns"].transform("min")
    ops = ops.merge(steps[["rank", "step", "lane", "stage"]].assign(of_step=steps.index, begun_ns=begun_ns))
    for column in ("start_ns", "end_ns"):
        ops[column] = np.maximum(ops[column], ops["begun_ns"])
    ops["ordinal"] = ops.groupby(["of_step", "role", "kind"], dropna=False, sort=False).cumcount()
    return ops.drop(columns="begun_ns").assign(label=numbered(ops, ["step", "role", "kind", "ordinal"]))


def _points(job: Job, steps: pd.DataFrame, ops: pd.DataFrame) -> pd.DataFrame:
    """The WAIT of every op, then the ISSUE of every op, then the bounds of steps."""
    firsts = steps.drop_duplicates("lane")
    of_ops = {"of_step": ops["of_step"], "of_op": ops.index, "label": ops["label"]}
    parts: dict[int, dict[str, Any]] = {
        WAIT: {**of_ops, "time_ns": ops["end_ns"]},
        ISSUE: {**of_ops, "time_ns": ops["start_ns"]},
        START: {"of_step": firsts.index, "of_op": -1, "label": firsts["step"], "time_ns": firsts["begin_ns"]},
        END: {"of_step": steps.index, "of_op": -1, "label": steps["step"], "time_ns": steps["end_ns"]},
    }
    points = pd.concat([pd.DataFrame(part).assign(place=place) for place, part in parts.items()]).astype(
        np.int64
    )
    of_step = points["of_step"].to_numpy()
    own = (
        steps[["rank", "step", "lane", "stage", "offset_ns", "begin_ns"]].iloc[of_step].reset_index(drop=True)
    )
    points = pd.concat([points.reset_index(drop=True), own], axis=1)

    progress = job[digested.PROGRESS]
    work_us, exposed_us = progress_at(progress, points["rank"], points["time_ns"] + points.pop("offset_ns"))
    work_before_us, exposed_before_us = progress_at(
        progress, steps["rank"], steps["begin_ns"] + steps["offset_ns"]
    )
    own_us = (points["time_ns"] - points.pop("begin_ns")) / 1e3 - (exposed_us - exposed_before_us[of_step])
    # Rounded to whole nanoseconds, all points of one exposed stretch are at the same place.
    order_us = (points["time_ns"] / 1e3 - exposed_us).round(3)
    return points.assign(
        slot=numbered(points, ["stage", "place", "label"]),
        work_us=work_us - work_before_us[of_step],
        own_us=own_us,
        exposed_us=exposed_us,
        order_us=order_us.mask(points["place"] == START, -np.inf),
    )


def _with_overlap_of_peers(points: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    """With no kernels on record, all communication looks exposed.

    The summary tells how much of it was overlapped, and peers that list their kernels tell where.
    """
    timed = points.sort_values(["lane", "time_ns", "place"], kind="stable")
    of_step, place = timed["of_step"], timed["place"]
    is_bare = ~steps["has_kernels"].to_numpy()[of_step]

    def growth(values: "pd.Series[float]") -> "pd.Series[float]":
        return values - values.groupby(of_step).shift(fill_value=0)

    in_an_op = place.map({ISSUE: 1, WAIT: -1}).fillna(0).cumsum().shift(fill_value=0) > 0
    overlapped_us = (growth(timed["work_us"]) * in_an_op).groupby(of_step).cumsum().mask(is_bare)
    usual_us = overlapped_us.groupby(timed["slot"]).transform("median").fillna(0).groupby(of_step).cummax()
    share = growth(usual_us) / usual_us.groupby(of_step).transform("max").clip(lower=1)
    hidden_us = (share * steps["overlapped_us"].to_numpy(float)[of_step] * is_bare).fillna(0)
    hidden_us = hidden_us.clip(upper=timed.groupby("lane")["exposed_us"].diff().fillna(0))
    in_lane_us = hidden_us.groupby(timed["lane"]).cumsum()
    return points.assign(
        own_us=points["own_us"] + hidden_us.groupby(of_step).cumsum(),
        exposed_us=points["exposed_us"] - in_lane_us,
        order_us=(points["order_us"] + in_lane_us).round(3),
    )


def _stalls(points: pd.DataFrame) -> Floats:
    """Gives each exposed instant to the next op that ends."""
    ends = points[points["place"].isin((START, WAIT))].sort_values(
        ["lane", "time_ns", "place"], kind="stable"
    )
    stalled_us = ends.groupby("lane")["exposed_us"].diff()[ends["place"] == WAIT]
    return np.asarray(stalled_us.sort_index().clip(lower=0).round(3))


def _ahead(ops: pd.DataFrame) -> Rows:
    """For each op, the last op of its rank and group that had ended when it began; -1 if none had."""
    streams = numbered(ops, ["lane", "group"])
    done_ns = np.maximum(ops["end_ns"] - ROUNDING_NS, ops["start_ns"] + 1)
    return latest_in_set(streams, done_ns, streams, ops["start_ns"])


def _with_queued_ops_issued(points: pd.DataFrame, ops: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    """Moves the ISSUE of an op that stood in a queue back to where a peer issued it.

    A queued op starts when the one ahead of it ends, which says nothing of when it was issued. The late rank
    has no queue, so it shows the true point. Peers are compared by the share of the step's work that is done.
    """
    ahead, count = ops["ahead"].to_numpy(), len(ops)
    waits, issues = points.iloc[:count], points.iloc[count : 2 * count]
    work_us = steps["computing_us"].to_numpy()[ops["of_step"]].clip(min=1)
    share = issues["work_us"] / work_us
    earliest = (
        share.where(steps["has_kernels"].to_numpy()[ops["of_step"]]).groupby(issues["slot"]).transform("min")
    )
    is_queued = (
        (ahead >= 0)
        & (issues["order_us"].to_numpy() - waits["order_us"].to_numpy()[ahead] < QUEUED_US)
        & (ops["of_step"].to_numpy()[ahead] == ops["of_step"].to_numpy())
    )
    head = np.where(is_queued, ahead, np.arange(count))
    for _ in range(count.bit_length()):
        head = head[head]
    back_us = np.nan_to_num((share - earliest).to_numpy() * work_us)
    since_head_us = issues["work_us"].to_numpy() - issues["work_us"].to_numpy()[head]
    back = np.where(since_head_us > 0, back_us / since_head_us.clip(min=1e-3), 0).clip(0, 1)
    for column in ("work_us", "own_us", "order_us"):
        own = issues[column].to_numpy()
        points.loc[issues.index, column] = own - back * (own - own[head])
    return points


def _rows_of(points: pd.DataFrame, place: int, owner: str) -> Rows:
    """The row of each op's or step's point of this kind."""
    rows = np.flatnonzero(points["place"] == place)
    return rows[np.argsort(points[owner].to_numpy()[rows])]


def _with_unlisted_kernels(points: pd.DataFrame, steps: pd.DataFrame, ops: pd.DataFrame) -> pd.DataFrame:
    """Fills in ranks that list no kernels. Read as all idle or all work, they would look like culprits."""
    of_step, place = points["of_step"].to_numpy(), points["place"].to_numpy()
    is_bare = ~steps["has_kernels"].to_numpy()[of_step]
    ends = steps["end"].to_numpy()
    own_us = points["own_us"].to_numpy(copy=True)

    def of_peers(values: Floats) -> Floats:
        return pd.Series(values).mask(is_bare).groupby(points["slot"]).transform("median").to_numpy()

    # Such a step seems to end with its last op. What peers do after theirs has been counted before its first.
    since_wait_us = own_us - own_us[latest_where(place != END)]
    tail_us = np.nan_to_num(of_peers(since_wait_us))[ends]
    is_between = is_bare & np.isin(place, (WAIT, ISSUE))
    own_us[is_between] = (own_us - tail_us[of_step]).clip(min=0)[is_between]

    # With no summary either, the time before the first op is unknown, and is taken to be the peers'.
    first_issues = ops.groupby("of_step")["issue"].min()
    head_us = pd.Series(of_peers(own_us)[first_issues], first_issues.index).reindex(steps.index) + tail_us
    unknown_us = head_us.where(steps["step_time_us"].isna(), 0).fillna(0).to_numpy()[of_step]
    own_us += np.where(place == END, unknown_us, 0) + np.where(
        is_between, (unknown_us - tail_us[of_step]).clip(min=0), 0
    )
    has_no_ops = ~steps.index.isin(ops["of_step"]) & ~steps["has_kernels"]
    own_us[ends[has_no_ops]] = steps["own_us"][has_no_ops].fillna(0)

    pattern_us = of_peers(points["work_us"].to_numpy())
    pattern_us = np.where(np.isnan(pattern_us), own_us, pattern_us)
    total_us = pattern_us[ends].clip(min=1e-3)
    scale = (steps["computing_us"] / total_us).fillna(1).to_numpy()
    return points.assign(
        own_us=own_us, work_us=np.where(is_bare, pattern_us * scale[of_step], points["work_us"])
    )
