"""The longest events of a rank's slowest steps, for the timeline to open into lanes."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.digest.host.events import Host, StepBounds
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Times
from reportgen.model.capture import spans_of
from reportgen.model.causes import GRAPH_LAUNCH
from reportgen.model.tables import digested

FEWEST_STEPS = 3
LONGEST_NAME = 160


class Events(NamedTuple):
    lanes: NDArray[np.int64]
    lane_names: Mapping[int, str]
    names: pd.Categorical
    kinds: pd.Categorical
    starts: Times
    ends: Times


def detail(capture: SteppedCapture, host: Host | None, steps: StepBounds, room: int) -> pd.DataFrame:
    parts = [*(_of_host(host) if host else ()), *_of_device(capture)]
    if not (parts and len(steps.numbers)):
        return digested.DETAIL.empty()
    starts, ends = (np.concatenate([getattr(part, name) for part in parts]) for name in ("starts", "ends"))
    # A host event goes with the step in which it ends, as the work that it launches follows it.
    places = np.searchsorted(steps.ends, ends).clip(max=len(steps.ends) - 1)
    slowest = np.argsort(steps.starts - steps.ends, kind="stable")
    fitting = int((np.cumsum(np.bincount(places, minlength=len(slowest))[slowest]) <= room).sum())
    rows = np.flatnonzero(np.isin(places, slowest[: max(fitting, FEWEST_STEPS)]))
    rows = np.sort(rows[np.argsort(starts[rows] - ends[rows], kind="stable")[:room]])
    firsts = np.cumsum([0, *(len(part.starts) for part in parts)])
    texts: dict[str, list[Any]] = {"lane": [], "name": [], "kind": []}
    for part, (first, last) in zip(parts, pairwise(firsts), strict=True):
        own = rows[(rows >= first) & (rows < last)] - first
        texts["lane"] += [part.lane_names[lane] for lane in part.lanes[own].tolist()]
        texts["name"] += [str(name)[:LONGEST_NAME] for name in part.names[own].tolist()]
        texts["kind"] += part.kinds[own].tolist()
    times = {"step": steps.numbers[places[rows]], "start_ns": starts[rows], "end_ns": ends[rows]}
    return digested.DETAIL.table(texts | times)


def _of_host(host: Host) -> Iterator[Events]:
    has_activity = ~host.activities.isna()
    kinds = host.activities.add_categories(["annotation", "dispatch"])
    kinds[~has_activity | host.doing(GRAPH_LAUNCH)] = "dispatch"
    kinds[~has_activity & host.wrappers] = "annotation"
    lanes = {"Annotations": host.wrappers, "Operators": (host.outermost_ops | has_activity) & ~host.wrappers}
    for label, rows in lanes.items():
        threads = host.threads[rows]
        names = {
            thread: f"{label} {place}" if place > 1 else label
            for place, thread in enumerate(pd.unique(threads).tolist(), 1)
        }
        yield Events(threads, names, host.names[rows], kinds[rows], host.starts[rows], host.ends[rows])


def _of_device(capture: SteppedCapture) -> Iterator[Events]:
    kernels, copies = capture.kernels, capture.copies
    if not capture.records.work_on_host:  # there, the operators are the work
        streams = kernels["stream"].to_numpy(np.int64, na_value=-1)
        names = {each: f"Stream {each}" if each >= 0 else "Stream" for each in np.unique(streams).tolist()}
        yield Events(
            streams, names, pd.Categorical(kernels["name"]), _all(len(kernels), "kernel"), *spans_of(kernels)
        )
    if len(copies):
        lanes = np.zeros(len(copies), np.int64)
        yield Events(
            lanes, {0: "Copies"}, pd.Categorical(copies["name"]), _all(len(copies), "copy"), *spans_of(copies)
        )


def _all(count: int, kind: str) -> Any:
    return pd.Categorical.from_codes(np.zeros(count, np.int8), dtype=pd.CategoricalDtype([kind]))
