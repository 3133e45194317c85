"""Which step each piece of device work belongs to."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.arrays import rows_by
from reportgen.grouping import Groups
from reportgen.intervals import EARLIEST, Intervals, Times
from reportgen.messages import Message
from reportgen.model.capture import KERNELS, UNMARKED_STEP, Capture, Loss, Notice, spans_of, steps_of

NO_LAUNCH = np.iinfo(np.int64).max


class Busy(NamedTuple):
    """The instants of a step at which the device works."""

    step: int
    computing: Intervals
    communicating: Intervals
    exposed: Intervals  # communicating, while no step computes
    either: Intervals


@dataclass(frozen=True, kw_only=True)
class SteppedCapture(Capture):
    """A capture with a step on every kernel and op."""

    waiting_kernels: pd.DataFrame = field(default_factory=KERNELS.empty)  # moved from the kernels to the ops
    backlog_end_ns: int | None = None  # until then the device worked off what was launched before the capture
    backlog: Capture | None = None  # that work, which only the timeline shows

    @cached_property
    def remarks(self) -> list[Notice]:
        """The warnings of the reductions."""
        return []

    def warn(self, message: Message, loss: Loss | None = None) -> None:
        self.remarks.append(Notice(self.origin.path, message, loss=loss))

    @property
    def only_copies(self) -> bool:
        """The copies then stand in for work, so that the steps have bounds."""
        return bool(len(self.copies)) and self.kernels.empty and self.comm_ops.empty

    @cached_property
    def busy(self) -> list[Busy]:
        computing, communicating = unions_by_step(self.kernels), unions_by_step(self.comm_ops)
        never, steps = Intervals.union_of([], []), []
        if self.backlog_end_ns is not None:
            before = Intervals(EARLIEST, np.array([self.backlog_end_ns]))
            computing, communicating = (
                {step: times - before for step, times in each.items()} for each in (computing, communicating)
            )
        if self.only_copies:
            copies = self.copies.assign(step=steps_at(spans_of(self.copies)[0], step_starts(self)))
            return [Busy(step, never, never, never, each) for step, each in unions_by_step(copies).items()]
        for step in sorted(computing.keys() | communicating.keys()):
            work, ops = computing.get(step, never), communicating.get(step, never)
            exposed = ops - work
            if self.records.overlapping_steps:
                # Time that two steps share counts once.
                work -= computing.get(step - 1, never)
                ops -= communicating.get(step - 1, never)
                exposed = (exposed & ops) - computing.get(step - 1, never) - computing.get(step + 1, never)
            steps.append(Busy(step, work, ops, exposed, work | communicating.get(step, never)))
        return steps


def assign_steps(capture: Capture) -> SteppedCapture:
    """Each kernel and op gets the recorded step, else that of its launch or start."""
    stepped, tables = SteppedCapture(**vars(capture)), (capture.kernels, capture.comm_ops)
    if not any(table["step"].hasnans for table in tables):
        return stepped
    began, launches = (
        np.concatenate([table[column].to_numpy(np.int64, na_value=NO_LAUNCH) for table in tables])
        for column in ("start_ns", "launch_ns")
    )
    issued = np.where(launches == NO_LAUNCH, began, launches)
    if capture.records.lagging_device:
        issued = np.where(launches == NO_LAUNCH, np.minimum(began, _next_launches(began, launches)), issued)
    found = steps_at(issued, step_starts(capture))
    kernels, comm_ops = (
        table.assign(step=table["step"].fillna(pd.Series(steps, table.index)))
        for table, steps in zip(tables, np.split(found, [len(capture.kernels)]), strict=True)
    )
    return replace(stepped, kernels=kernels, comm_ops=comm_ops)


def steps_at(times: Times, starts: pd.DataFrame) -> NDArray[np.int64]:
    """The device runs behind the host, so a step lasts until the next begins. The first takes all before it."""
    begins_ns = starts["start_ns"].to_numpy(np.int64)
    order = np.argsort(begins_ns, kind="stable")
    return steps_of(starts)[order][np.maximum(np.searchsorted(begins_ns[order], times, side="right") - 1, 0)]


def first_work(capture: Capture) -> pd.DataFrame:
    """The `start_ns` of each step on the device."""
    tables = [
        each.dropna(subset="step") if each["step"].hasnans else each
        for each in (capture.kernels, capture.comm_ops)
    ]
    steps, starts = np.concatenate([(steps_of(each), spans_of(each)[0]) for each in tables], axis=1)
    groups = Groups(steps)
    return pd.DataFrame({"step": steps[groups.firsts], "start_ns": groups.reduced(np.minimum, starts)})


def unions_by_step(table: pd.DataFrame) -> dict[int, Intervals]:
    if table.empty:
        return {}
    starts, ends = spans_of(table)
    return {
        step: Intervals.union_of(starts[rows], ends[rows]) for step, rows in rows_by(steps_of(table)).items()
    }


def step_starts(capture: Capture) -> pd.DataFrame:
    starts = capture.step_marks if len(capture.step_marks) else first_work(capture)
    if len(starts):
        return starts
    summarised = steps_of(capture.step_summary)
    return pd.DataFrame({"step": summarised if len(summarised) == 1 else [UNMARKED_STEP], "start_ns": 0})


def _next_launches(began: Times, launches: Times) -> Times:
    """When the next work with a known launch was issued. What the device ran before it was issued before."""
    order = np.argsort(began, kind="stable")
    known = np.flatnonzero(launches[order] != NO_LAUNCH)
    following = np.searchsorted(began[order][known], began)
    return np.append(launches[order][known], NO_LAUNCH)[following]
