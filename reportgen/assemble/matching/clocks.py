"""Clock offsets between ranks, from the ends of matched ops."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from heapq import heappop, heappush

import numpy as np
import pandas as pd

from reportgen.assemble.matching.ops import Matches
from reportgen.model.collectives import ROOTED_KINDS, UNEVEN_EXITS

NOISE_DEVIATIONS = 3
FEWEST_TRUSTED = 3


def estimator(ops: pd.DataFrame, matches: Matches, ranks: list[int]) -> Callable[[], pd.DataFrame]:
    """Gives the offsets under the matches so far. They are estimated anew only if the matches have changed."""
    estimated = lru_cache(maxsize=1)(lambda _: _estimate(ops, matches, ranks))
    return lambda: estimated(matches.collective.tobytes())


def _estimate(ops: pd.DataFrame, matches: Matches, ranks: list[int]) -> pd.DataFrame:
    """By rank: its `clock`, shared by ranks that matches connect, its `offset_ns` there and `error_ns`."""
    neighbours = defaultdict(list)
    for a, b, difference_ns, error_ns, doubt in _differences(ops, matches).itertuples(index=False):
        neighbours[a].append((doubt, b, difference_ns, error_ns))
        neighbours[b].append((doubt, a, -difference_ns, error_ns))
    found: dict[int, tuple[int, int, int]] = {}
    clock = 0
    for root in ranks:
        # Each clock spreads from its lowest rank along the surest differences: a minimum spanning tree.
        frontier = [] if root in found else [(0.0, root, 0, 0)]
        while frontier:
            _, rank, offset_ns, error_ns = heappop(frontier)
            if rank not in found:
                found[rank] = (clock, offset_ns, error_ns)
                for doubt, other, difference_ns, added_ns in neighbours[rank]:
                    heappush(frontier, (doubt, other, offset_ns + difference_ns, error_ns + added_ns))
        clock += found[root][0] == clock
    columns = ["clock", "offset_ns", "error_ns"]
    return pd.DataFrame([found[rank] for rank in ranks], pd.Index(ranks, name="rank"), columns, np.int64)


def from_common_origin(offsets: pd.DataFrame, ops: pd.DataFrame, breakdown: pd.DataFrame) -> pd.DataFrame:
    """Moves the offsets so that the job starts at 0. A clock that is far from the first starts at 0 too."""
    spans = pd.concat([table[["rank", "start_ns", "end_ns"]].dropna() for table in (ops, breakdown)])
    if spans.empty:
        return offsets
    own = offsets.reindex(spans["rank"])
    aligned = spans[["start_ns", "end_ns"]].astype(np.int64).sub(own["offset_ns"].to_numpy(), axis=0)
    bounds = aligned.groupby(own["clock"].to_numpy()).agg({"start_ns": "min", "end_ns": "max"})
    start_ns, end_ns = bounds.iloc[0]
    near = (bounds["start_ns"] < end_ns) & (bounds["end_ns"] > start_ns)
    origins = bounds["start_ns"].mask(near, bounds["start_ns"][near].min() if near.any() else start_ns)
    return offsets.assign(
        offset_ns=offsets["offset_ns"] + origins.reindex(offsets["clock"], fill_value=0).to_numpy()
    )


def _differences(ops: pd.DataFrame, matches: Matches) -> pd.DataFrame:
    """For pairs of ranks, how much later the second's clock shows the ends that they share."""
    rows = np.flatnonzero(~matches.open & (matches.collective != ops.index))
    leaders, ranks, ends = matches.collective[rows], ops["rank"].to_numpy(), ops["end_ns"].to_numpy()
    shared = pd.DataFrame(
        {
            "a": ranks[leaders],
            "b": ranks[rows],
            "rooted": ops["kind"].isin(ROOTED_KINDS).to_numpy()[rows],
            "unevenly": ops["kind"].isin(UNEVEN_EXITS).to_numpy()[rows],
            "pause": np.abs(np.diff(ends, prepend=ends[:1]))[rows],
            "difference": (ends[rows] - ends[leaders]).astype(float),
        }
    )
    keys = ["a", "b", "rooted", "unevenly"]
    shared["deviation"] = (
        shared["difference"] - shared.groupby(keys)["difference"].transform("median")
    ).abs()
    edges = shared.groupby(keys, as_index=False).agg(
        difference=("difference", "median"),
        deviation=("deviation", "median"),
        pause=("pause", "median"),
        count=("a", "size"),
    )
    error = NOISE_DEVIATIONS * edges["deviation"]
    # Members that leave one by one show only an offset that is well beyond the time between two ops.
    error = error.mask(edges["unevenly"], np.maximum(error, 2 * edges["pause"]))
    weak = edges["rooted"] | edges["unevenly"] | (edges["count"] < FEWEST_TRUSTED)
    return edges[["a", "b"]].assign(
        # A difference within its own noise is most likely none: ranks of one host share a clock.
        difference_ns=edges["difference"].where(edges["difference"].abs() > error, 0).astype(np.int64),
        error_ns=error.astype(np.int64),
        doubt=(edges["deviation"] + 1) / np.sqrt(edges["count"]) + weak * 1e15,
    )
