"""The host's events and the device's work, as arrays."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from reportgen.arrays import Mask, Rows, by_label, enclosing, innermost, is_among, labels_of, texts_of
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Intervals, Times
from reportgen.model.capture import Capture
from reportgen.model.causes import GRAPH_LAUNCH

NO_TIME = np.iinfo(np.int64).min
NEVER = np.iinfo(np.int64).max
BACKWARD = r"^autograd::engine::|\.backward$"
LOADS_A_MODULE_NS = 1_000_000


class StepBounds(NamedTuple):
    starts: Times
    ends: Times
    numbers: NDArray[np.int64]


@dataclass(frozen=True)
class Host:
    """The ops and frames of the threads that launch work. Texts are held once, and rows refer to them by number."""

    threads: NDArray[np.int64]
    starts: Times
    ends: Times
    names: pd.Categorical
    kinds: pd.Categorical
    activities: pd.Categorical

    @classmethod
    def of(cls, capture: Capture) -> Self:
        tables = [table for table in (capture.host_ops, capture.frames) if len(table)] or [capture.host_ops]
        threads, starts, ends = (
            np.concatenate([table[name] for table in tables])
            if len(tables) > 1
            else tables[0][name].to_numpy()
            for name in ("thread", "start_ns", "end_ns")
        )
        names, kinds, activities = (
            _joined([table[name] for table in tables]) for name in ("name", "kind", "activity")
        )
        launching = [
            each["launch_thread"].to_numpy(np.int64, na_value=NO_TIME)
            for each in (capture.kernels, capture.comm_ops, capture.copies)
        ]
        kept = np.isin(threads, np.unique(np.concatenate(launching))) | is_among(kinds, "pause")
        if len(capture.handovers):
            kept |= is_among(kinds, "runtime")  # another thread takes the launches from the queue
        rows = slice(None) if kept.all() else kept  # a slice copies nothing
        host = cls(threads[rows], starts[rows], ends[rows], names[rows], kinds[rows], activities[rows])
        return host._with_closures_outside_the_optimizer()

    def _with_closures_outside_the_optimizer(self) -> Self:
        """Lightning runs forward and backward inside Optimizer.step. The optimizer is what follows them."""
        rows, steps = np.flatnonzero(self.named(BACKWARD)), np.flatnonzero(self.doing("optimizer"))
        ends = np.sort(self.ends[rows])
        last_ends = np.append(NO_TIME, ends)[np.searchsorted(ends, self.ends[steps], side="right")]
        if (last_ends <= self.starts[steps]).all():
            return self
        starts = self.starts.copy()
        starts[steps] = np.maximum(starts[steps], last_ends)
        return replace(self, starts=starts)

    def of_kind(self, *kinds: str) -> Mask:
        return is_among(self.kinds, *kinds)

    def doing(self, activity: str) -> Mask:
        return is_among(self.activities, activity)

    def named(self, pattern: str) -> Mask:
        return by_label(self.names, re.compile(pattern).search)

    def during(self, rows: Mask) -> Intervals:
        return Intervals.union_of(self.starts[rows], self.ends[rows])

    def around(self, rows: Mask, threads: ArrayLike, times: ArrayLike) -> Rows:
        """For each instant, the innermost of these rows around it on its thread; -1 if there is none."""
        return innermost(self.threads, self.starts, self.ends, threads, times, among=rows)

    def name_codes(self, rows: Rows) -> NDArray[np.int64]:
        return np.append(self.names.codes, -1)[rows].astype(np.int64)

    def texts(self, codes: ArrayLike) -> NDArray[np.object_]:
        return texts_of(self.names, codes)

    @cached_property
    def outermost_ops(self) -> Mask:
        is_op = self.of_kind("op") & ~self.wrappers
        return is_op & (enclosing(self.threads, self.starts, self.ends, among=is_op) < 0)

    @cached_property
    def wrappers(self) -> Mask:
        """Annotations. Some formats record them as ops, and the usual ones are then told by their names."""
        is_named = self.named(r"^## |\.forward$")
        is_usual = is_named | self.doing("data-loading") | self.doing("optimizer")
        return np.asarray(self.of_kind("annotation") | (self.of_kind("op") & is_usual))


def _joined(columns: list["pd.Series[Any]"]) -> pd.Categorical:
    parts = list(map(labels_of, columns))
    if len(parts) == 1:
        return parts[0]
    no_texts = pd.Index([], dtype="str")
    return pd.api.types.union_categoricals(
        [each if len(each.categories) else each.set_categories(no_texts) for each in parts]
    )


class Work(NamedTuple):
    """Kernels and communication ops, by their start."""

    starts: Times
    ends: Times
    steps: NDArray[np.int64]
    names: NDArray[np.int64]  # a kernel's, as a number; -1 for an op
    threads: NDArray[np.int64]
    launches: Times  # NO_TIME where none is on record
    returns: Times  # when the host was done with the launch
    by_graph: Mask


def work_of(capture: SteppedCapture, host: Host) -> Work:
    """In a capture with nothing else, copies are the work."""
    tables = [capture.copies.assign(step=0)] if capture.only_copies else [capture.kernels, capture.comm_ops]
    columns = [
        np.concatenate([table[name].to_numpy(np.int64, na_value=NO_TIME) for table in tables])
        for name in ("start_ns", "end_ns", "step", "launch_thread", "launch_ns")
    ]
    names = np.full(len(columns[0]), -1)
    names[: len(capture.kernels)] = labels_of(capture.kernels["name"]).codes
    order = np.argsort(columns[0], kind="stable")
    starts, ends, steps, threads, launches = (column[order] for column in columns)
    launches, returns, by_graph = launch_calls(capture, host, starts, threads, launches)
    return Work(starts, ends, steps, names[order], threads, launches, returns, by_graph)


def launch_calls(
    capture: SteppedCapture, host: Host, starts: Times, threads: NDArray[np.int64], launches: Times
) -> tuple[Times, Times, Mask]:
    """For each piece of work: when its launch began, when the host was done with it, and if a graph launched it."""
    calls = host.around(host.of_kind("op", "runtime"), threads, launches)
    # Where the call itself is not on record, the span around the launch is some larger operator.
    calls[np.append(host.starts, 0)[calls] != launches] = -1
    returns = np.where(calls >= 0, np.append(host.ends, 0)[calls], launches)
    if len(capture.handovers):
        began, sent = (capture.handovers[name].to_numpy() for name in ("start_ns", "sent_ns"))
        order = np.lexsort((sent, began))
        latest = order[np.searchsorted(began[order], starts, side="right") - 1]
        sent = np.where(began[latest] == starts, sent[latest], NO_TIME)
        returns = np.where(sent != NO_TIME, sent, returns)
        launches = np.where(launches == NO_TIME, sent, launches)
    if capture.records.work_on_host:
        returns = np.full(len(starts), NEVER)
    return launches, returns, np.append(host.doing(GRAPH_LAUNCH), False)[calls]


def module_loads(
    capture: SteppedCapture, names: Rows, launches: Times, returns: Times, by_graph: Mask
) -> Intervals:
    """A kernel's first launch that takes milliseconds loads its module. `names` is -1 for other work."""
    if not capture.records.lagging_device:
        return Intervals.union_of([], [])
    firsts = np.unique(names, return_index=True)[1]
    firsts = firsts[(names[firsts] >= 0) & ~by_graph[firsts]]
    slow = firsts[returns[firsts] - launches[firsts] > LOADS_A_MODULE_NS]
    return Intervals.union_of(launches[slow], returns[slow])
