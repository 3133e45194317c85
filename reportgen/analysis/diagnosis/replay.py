"""The capture as a dependency graph that can be run again with other gaps and transfers."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from reportgen.analysis.diagnosis.barriers import NO_BARRIER
from reportgen.analysis.diagnosis.graph import Graph, Indices
from reportgen.analysis.diagnosis.program import END, OP, START, Program
from reportgen.analysis.matching.ops import ROOTED_KINDS, SLACK_NS
from reportgen.analysis.peers import Floats
from reportgen.model.schema import Schema

BATCH_VALUES = 8_000_000
CRITICAL_PATH = Schema(rank="int64", step="int64", start_us="float64", end_us="float64")


@dataclass(frozen=True)
class Scenario:
    """The microseconds of each row of the program."""

    work: Floats
    idle: Floats
    transfer: Floats

    @property
    def gap(self) -> Floats:
        return self.work + self.idle


class Replay:
    """A collective is one node. It ends its transfer after the last of its members is ready."""

    def __init__(self, program: Program, barriers: Indices, step_count: int) -> None:
        self.rows = rows = program.rows
        self._node = node = _nodes(rows)
        self._leaders = np.unique(node, return_index=True)[1]
        self._steps = step_count
        at_barrier = np.flatnonzero(barriers != NO_BARRIER)
        entry = node.copy()
        entry[at_barrier] = len(self._leaders) + np.unique(barriers[at_barrier], return_inverse=True)[1]

        # Ranks whose clocks could not be aligned with the others' start together.
        origins = rows.groupby(["segment", "clock"])["start_ns"].transform("min")
        starts_us = (rows["start_ns"] - origins).to_numpy() / 1e3
        recorded_ends = np.zeros(max(entry.max(), node.max()) + 1)
        recorded_ends[entry], recorded_ends[node] = starts_us, (rows["end_ns"] - origins) / 1e3
        targets = np.append(entry[program.after], node[at_barrier])
        self._graph = Graph.of(np.append(node[program.before], entry[at_barrier]), targets, recorded_ends)
        self._edge_rows = np.append(program.after, at_barrier)[self._graph.edges]
        self._takes_gap = np.append(program.takes_gap, np.zeros(len(at_barrier), bool))[self._graph.edges]
        self._start_times = np.zeros_like(recorded_ends)
        self._start_times[node[rows["place"] == START]] = starts_us[rows["place"] == START]
        finishes = rows[rows["place"] == END]
        self._finishes = [node[lanes.index] for _, lanes in finishes.groupby("segment")]
        self.recorded_step_us = (
            float(sum(starts_us[self._leaders[n]].max() for n in self._finishes)) / self._steps
        )

        idle = rows["idle_us"]
        shortest = ((rows["end_ns"] - rows["start_ns"]) / 1e3).groupby(node).transform("min")
        idle = idle.where(barriers == NO_BARRIER, idle.groupby(barriers).transform("min"))
        self.recorded = Scenario(rows["work_us"].to_numpy(), idle.to_numpy(), shortest.to_numpy())

    @property
    def batch_size(self) -> int:
        return max(BATCH_VALUES // len(self.rows), 1)

    def step_times(self, scenarios: Iterable[Scenario]) -> Floats:
        """The time a step takes in each scenario. A batch of them goes through the graph at once."""
        times, remaining = [], iter(scenarios)
        while batch := list(islice(remaining, self.batch_size)):
            ends = self._graph.ends(*self._inputs(batch))
            times.append(np.sum([ends[nodes].max(axis=0) for nodes in self._finishes], axis=0) / self._steps)
        return np.concatenate(times)

    def savings(self, base: Scenario, changes: Iterable[Scenario]) -> Floats:
        times = self.step_times(each for group in ([base], changes) for each in group)
        won: Floats = np.maximum(times[0] - times[1:], 0)
        return won

    def critical_rows(self) -> Indices:
        """The rows that everything else waited for, in order: of each collective, the member ready last."""
        durations, lags = self._inputs([self.recorded])
        ends = self._graph.ends(durations, lags)[:, 0]
        deciding = self._graph.deciding_edges(ends, lags[:, 0])
        path = []
        for finishes in reversed(self._finishes):
            node = finishes[ends[finishes].argmax()]
            while (edge := deciding[node]) >= 0:
                if self._takes_gap[edge]:
                    path.append(self._edge_rows[edge])
                node = self._graph.sources[edge]
        return np.array(path[::-1], np.intp)

    def critical_path(self, critical_rows: Indices) -> pd.DataFrame:
        """The stretches of the recorded timeline that those rows cover."""
        rows = self.rows.iloc[critical_rows]
        begun_ns = self.rows["end_ns"].to_numpy()[rows["anchor"]]
        rows = rows.assign(start_us=begun_ns / 1e3, end_us=rows["end_ns"] / 1e3)
        stretches = (rows[["lane", "step"]].diff() != 0).any(axis=1).cumsum()
        joined = rows.groupby(stretches).agg(
            {"rank": "first", "step": "first", "start_us": "min", "end_us": "max"}
        )
        return CRITICAL_PATH.table(joined)

    def _inputs(self, batch: list[Scenario]) -> tuple[Floats, Floats]:
        durations = np.repeat(self._start_times[:, None], len(batch), axis=1)
        durations[: len(self._leaders)] += np.stack([each.transfer[self._leaders] for each in batch], axis=1)
        return durations, np.stack([each.gap[self._edge_rows] * self._takes_gap for each in batch], axis=1)


def _nodes(rows: pd.DataFrame) -> Indices:
    """One node for each collective, and one for each row that waits for nobody."""
    last_start_ns = rows.groupby("collective")["start_ns"].transform("max")
    # A buffered send or a broadcast's root can be over before the others arrive.
    left_early = rows["kind"].isin(ROOTED_KINDS) & (rows["end_ns"] + SLACK_NS < last_start_ns)
    shared = rows["collective"].where((rows["place"] == OP) & ~left_early)
    identities = np.where(shared.notna(), shared.fillna(0).to_numpy(np.int64), -1 - np.arange(len(rows)))
    return np.unique(identities, return_inverse=True)[1]
