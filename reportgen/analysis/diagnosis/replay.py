"""The capture as a dependency graph that can be run again with other own times and transfers.

- A wait lasts until the last member has issued the op, plus the time that this member took after that arrival.
  So members need not leave together.
- A send or receive costs its exposed time, once both ends are ready.
- A straggler is given its peers' points, waits included, since a late rank never shows where it would have waited.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen.analysis.diagnosis.barriers import NO_BARRIER
from reportgen.analysis.diagnosis.graph import Graph
from reportgen.analysis.diagnosis.program import END, ISSUE, START, Program
from reportgen.arrays import Floats, Rows, latest_where
from reportgen.model.capture import P2P_KINDS
from reportgen.model.collectives import SLACK_NS, UNEVEN_EXITS
from reportgen.model.tables import results

BATCH_VALUES = 16_000_000
NONE = -1
HIDDEN_BELOW = 0.02
"""Of a transfer: this much is exposed by the gaps between kernels alone."""


@dataclass(frozen=True)
class Scenario:
    """In microseconds: where each point lies within its step, and each op's time after its last member came."""

    work: Floats
    idle: Floats
    transfer: Floats

    @property
    def own(self) -> Floats:
        return self.work + self.idle


class Edges(NamedTuple):
    """An edge takes the own time from point `since` to point `until`, and the transfer of `op` unless NONE."""

    source: Rows
    target: Rows
    since: Rows
    until: Rows
    op: Rows


class Replay:
    """A node is a point at which a rank waits, or the arrival of a collective's last member."""

    def __init__(self, program: Program, barriers: pd.DataFrame, step_count: int) -> None:
        self.program, self._step_count = program, step_count
        points, steps = program.points, program.steps
        self.ops = ops = _with_dependencies(program)
        self.barrier_us = barriers["waited_us"].groupby(points["of_step"]).sum().to_numpy()
        waited_us = barriers["waited_us"].groupby(points["of_step"]).cumsum()
        self.recorded = Scenario(
            points["work_us"].to_numpy(),
            (points["idle_us"] - waited_us).to_numpy(),
            ops["transfer_us"].to_numpy(),
        )

        barrier = barriers["barrier"].to_numpy()
        node = np.where(barrier == NO_BARRIER, np.arange(len(points)), len(points) + barrier)
        arrival = node.max() + 1 + ops["meeting"].to_numpy()
        edges = _edges(
            program, ops, node, arrival, waits_here=(points["place"] != ISSUE) | (barrier != NO_BARRIER)
        )

        # Ranks whose clocks could not be aligned with the others' start together.
        origins_ns = steps.groupby(["segment", "clock"])["begin_ns"].transform("min").to_numpy()
        times_us = (points["time_ns"].to_numpy() - origins_ns[points["of_step"]]) / 1e3
        recorded_us = np.zeros(max(node.max(), arrival.max(initial=0)) + 1)
        recorded_us[node] = times_us
        np.maximum.at(recorded_us, arrival, times_us[ops["issue"]])
        self._graph = Graph.of(edges.source, edges.target, recorded_us)
        self._edges = Edges(*(column[self._graph.edges] for column in edges))
        self._start_times = np.zeros_like(recorded_us)
        self._start_times[: len(points)] = np.where(points["place"] == START, times_us, 0)
        lasts = points.assign(segment=steps["segment"].to_numpy()[points["of_step"]])[points["place"] == END]
        self._finishes = [
            lanes.index.to_numpy() for _, lanes in lasts.groupby("lane").tail(1).groupby("segment")
        ]
        self.recorded_step_us = float(sum(times_us[nodes].max() for nodes in self._finishes)) / step_count

    @property
    def batch_size(self) -> int:
        return max(BATCH_VALUES // len(self._edges.op), 1)

    def step_times(self, scenarios: Iterable[Scenario]) -> Floats:
        """The time a step takes in each scenario. A batch of them goes through the graph at once."""
        times, remaining = [], iter(scenarios)
        while batch := list(islice(remaining, self.batch_size)):
            ends = self._graph.ends(*self._inputs(batch))
            times.append(np.sum([ends[nodes].max(axis=0) for nodes in self._finishes], axis=0))
        return np.concatenate([each / self._step_count for each in times])

    def savings(self, base: Scenario, changes: Iterable[Scenario]) -> Floats:
        times = self.step_times(each for group in ([base], changes) for each in group)
        won: Floats = np.maximum(times[0] - times[1:], 0)
        return won

    def critical_edges(self) -> Edges:
        """The stretches of own time that everything else waited for, in order."""
        starts, lags = self._inputs([self.recorded])
        ends = self._graph.ends(starts, lags)[:, 0]
        deciding = self._graph.deciding_edges(ends, lags[:, 0])
        path = []
        for finishes in reversed(self._finishes):
            node = finishes[ends[finishes].argmax()]
            while (edge := deciding[node]) >= 0:
                path.append(edge)
                node = self._graph.sources[edge]
        rows = np.array(path[::-1], np.intp)
        rows = rows[self._edges.since[rows] != self._edges.until[rows]]
        return Edges(*(column[rows] for column in self._edges))

    def critical_path(self, edges: Edges) -> pd.DataFrame:
        """The stretches of the recorded timeline that those edges cover, each up to the end of its last op."""
        points = self.program.points
        until = points.iloc[edges.until]
        op_ends_ns = np.append(self.ops["end_ns"], 0)[until["of_op"]]
        until = until.assign(
            start_us=points["time_ns"].to_numpy()[edges.since] / 1e3,
            end_us=np.where(until["place"] == ISSUE, op_ends_ns, until["time_ns"]) / 1e3,
        )
        stretches = (until[["lane", "step"]].diff() != 0).any(axis=1).cumsum()
        joined = until.groupby(stretches).agg(
            {"rank": "first", "step": "first", "start_us": "min", "end_us": "max"}
        )
        return results.CRITICAL_PATH.table(joined)

    def _inputs(self, batch: list[Scenario]) -> tuple[Floats, Floats]:
        edges = self._edges
        lags = np.empty((len(batch), len(edges.op)))
        for own, scenario in zip(lags, batch, strict=True):
            elapsed = self.program.elapsed(scenario.own)
            own[:] = elapsed[edges.until] - elapsed[edges.since] + np.append(scenario.transfer, 0)[edges.op]
        return np.repeat(self._start_times[:, None], len(batch), axis=1), lags.T


def _with_dependencies(program: Program) -> pd.DataFrame:
    """Each op with its `meeting`, the op whose meeting it `awaits`, and its own time after that last arrival."""
    ops, rows = program.ops, np.arange(len(program.ops))
    identities = np.where(
        ops["collective"].notna(), ops["collective"].fillna(0).to_numpy(np.int64), -1 - rows
    )
    meeting = np.unique(identities, return_inverse=True)[1]
    last_ns = ops["start_ns"].groupby(meeting).transform("max").to_numpy(np.int64)
    starts_ns, ends_ns, ahead = (ops[column].to_numpy(np.int64) for column in ("start_ns", "end_ns", "ahead"))

    # A buffered send or a broadcast's root can be over before the others arrive. So can a DeepEP kernel that
    # only receives: it needs the kernels that sent, which came one earlier.
    left_early = ends_ns + SLACK_NS < last_ns
    needs_earlier = ops["kind"].isin(UNEVEN_EXITS) & (ahead >= 0) & (last_ns[ahead] <= ends_ns + SLACK_NS)
    awaits = np.where(left_early, np.where(needs_earlier, ahead, NONE), rows)
    transfer_us = (
        ends_ns - np.maximum(starts_ns, np.where(awaits == NONE, starts_ns, last_ns[awaits]))
    ) / 1e3

    # The span of a receive that was posted early says nothing of its transfer: only its exposed time counts.
    blocks = ops["kind"].isin(P2P_KINDS).to_numpy() | left_early
    transfer_us = np.where(blocks, np.minimum(transfer_us, ops["stalled_us"]), transfer_us).clip(min=0)
    # A late rank never shows where it would have waited, so a wait counts if any peer was held up in it.
    is_held_up = ops["stalled_us"] > HIDDEN_BELOW * transfer_us
    has_kernels = pd.Series(program.steps["has_kernels"].to_numpy()[ops["of_step"]])
    # A rank with no kernels on record seems held up in every op, so peers that have them know better.
    is_held_up &= has_kernels == has_kernels.groupby(ops["stage"]).transform("max")
    is_waited_for = is_held_up.groupby([ops["stage"], ops["label"]]).transform("any")
    return ops.assign(
        meeting=meeting,
        awaits=np.where(is_waited_for, awaits, NONE),
        blocks=blocks,
        transfer_us=transfer_us,
        waited_us=(ops["stalled_us"] - transfer_us).clip(lower=0).round(3),
    )


def _edges(
    program: Program, ops: pd.DataFrame, node: Rows, arrival: Rows, waits_here: "pd.Series[bool]"
) -> Edges:
    points, rows = program.points, np.arange(len(ops))
    issue, wait, awaits, ahead, blocks = (
        ops[column].to_numpy() for column in ("issue", "wait", "awaits", "ahead", "blocks")
    )
    latest_wait = latest_where(waits_here)
    blocked_by = np.full(len(points), NONE)
    blocked_by[wait[blocks]] = rows[blocks]

    follows = np.flatnonzero(waits_here & (points["place"] != START))
    since = latest_wait[follows - 1]
    along_lanes = Edges(node[since], node[follows], since, follows, blocked_by[follows])
    since = latest_wait[issue]
    to_meetings = Edges(node[since], arrival, since, issue, np.full(len(ops), NONE))
    own = np.flatnonzero(awaits != NONE)
    from_meetings = Edges(arrival[awaits[own]], node[wait[own]], wait[own], wait[own], own)
    own = np.flatnonzero((ahead >= 0) & ~blocks & ~blocks[ahead])
    along_queues = Edges(arrival[ahead[own]], arrival[own], issue[own], issue[own], ahead[own])
    return Edges(
        *map(np.concatenate, zip(along_lanes, to_meetings, from_meetings, along_queues, strict=True))
    )
