"""A graph of events, each of which ends a duration after the latest of its inputs."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import Floats, Rows


@dataclass(frozen=True)
class Graph:
    """Edges sorted by level, then target. No edge joins two nodes of one level, so a level is one array step."""

    edges: Rows  # their numbers as given
    sources: Rows
    targets: Rows
    level_bounds: list[int]

    @classmethod
    def of(cls, sources: Rows, targets: Rows, recorded_ends: Floats) -> Self:
        """Edges that close a cycle are left out."""
        levels = _levels(sources, targets, recorded_ends)
        edges = np.flatnonzero(levels[sources] < levels[targets])
        edges = edges[np.lexsort((targets[edges], levels[targets[edges]]))]
        bounds = np.flatnonzero(np.diff(levels[targets[edges]], prepend=-1, append=-1))
        return cls(edges, sources[edges], targets[edges], bounds.tolist())

    def ends(self, durations: Floats, lags: Floats) -> Floats:
        """When each node ends. `durations` is node × scenario, and `lags` edge × scenario in this order."""
        ends = durations.copy()
        is_head = np.diff(self.targets, prepend=-1) != 0
        for first, last in pairwise(self.level_bounds):
            heads = np.flatnonzero(is_head[first:last])
            arrivals = ends[self.sources[first:last]] + lags[first:last]
            ends[self.targets[first:last][heads]] += np.maximum.reduceat(arrivals, heads)
        return ends

    def deciding_edges(self, ends: Floats, lags: Floats) -> Rows:
        """For each node of one scenario, the place of the edge that arrives last; -1 where there is none."""
        order = np.lexsort((ends[self.sources] + lags, self.targets))
        lasts = order[np.diff(self.targets[order], append=-1) != 0]
        deciding = np.full(len(ends), -1)
        deciding[self.targets[lasts]] = lasts
        return deciding


def _levels(sources: Rows, targets: Rows, recorded_ends: Floats) -> NDArray[np.int64]:
    """Kahn's algorithm, a level at a time. Where a cycle stops it, the node that really ended first goes on."""
    count = len(recorded_ends)
    outgoing = targets[np.argsort(sources, kind="stable")]
    degrees = np.bincount(sources, minlength=count)
    stops = np.cumsum(degrees)
    waiting, levels = np.bincount(targets, minlength=count), np.full(count, -1)
    earliest_first = iter(np.argsort(recorded_ends, kind="stable"))
    ready, level, left = np.flatnonzero(waiting == 0), 0, count
    while left:
        if not len(ready):
            ready = np.array([next(node for node in earliest_first if levels[node] < 0)])
        levels[ready], level, left = level, level + 1, left - len(ready)
        counts = degrees[ready]
        reached = outgoing[np.repeat(stops[ready] - np.cumsum(counts), counts) + np.arange(counts.sum())]
        np.subtract.at(waiting, reached, 1)
        ready = np.unique(reached[(waiting[reached] == 0) & (levels[reached] < 0)])
    return levels
