"""The device's idle time, cut into pieces that each have one cause and one place on the host."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import Floats, Mask, Rows, innermost
from reportgen.digest.host.events import NEVER, NO_TIME, Host, StepBounds, Work, module_loads
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Intervals, Times
from reportgen.model.capture import spans_of
from reportgen.model.causes import CAUSES

CODES = {cause: code for code, cause in enumerate(CAUSES)}
BY_ACTIVITY = list(CAUSES)[: CODES["dispatch"]]
ALSO_IN_THE_QUEUE = ("profiler", "gc", "compile", "allocation")
"""Once a launch is in the host's queue, what the launching thread goes on to do delays it no more."""


class Pieces(NamedTuple):
    starts: Times
    ends: Times
    steps: NDArray[np.int64]
    gaps: Rows  # the number of the idle stretch that it is a part of
    causes: Rows  # a place in CAUSES
    threads: NDArray[np.int64]  # that of the call to blame, or else of the next launch
    calls: Rows  # the host's row that is the cause, if one is
    is_late: Mask  # the host is to blame

    @property
    def middles(self) -> Times:
        return self.starts + (self.ends - self.starts) // 2

    @property
    def lengths_us(self) -> Floats:
        return (self.ends - self.starts) / 1e3


def idle_pieces(capture: SteppedCapture, host: Host, work: Work, steps: StepBounds) -> Pieces:
    busy = Intervals.union_of([], []) if capture.only_copies else Intervals.union_of(work.starts, work.ends)
    idle = Intervals(steps.starts[steps.ends > steps.starts], steps.ends[steps.ends > steps.starts]) - busy
    copying = Intervals.union_of(*spans_of(capture.copies))
    lost = Intervals.union_of(*spans_of(capture.lost_work))
    cuts = [host.starts, host.ends, work.launches, work.returns]
    cuts += [copying.starts, copying.ends, lost.starts, lost.ends]
    edges = np.unique(np.concatenate([idle.starts, idle.ends, *(each[idle.holds(each)] for each in cuts)]))
    is_idle = idle.holds(edges[:-1])
    starts, ends = edges[:-1][is_idle], edges[1:][is_idle]

    following = np.searchsorted(work.starts, ends)
    # After the last work the device waits for the host, as if for a launch that never comes.
    launching = work.threads[work.launches != NO_TIME]
    never, last_thread = (NEVER, launching[-1]) if len(launching) else (NO_TIME, NO_TIME)
    launches, returns = (np.append(each, never)[following] for each in (work.launches, work.returns))
    threads = np.append(work.threads, last_thread)[following]
    in_queue = (starts >= launches) & bool(len(capture.handovers))
    causes, calls = _host_causes(host, starts, in_queue)
    loading = module_loads(capture, work.names, work.launches, work.returns, work.by_graph)
    causes[(causes >= CODES["sync"]) & loading.holds(starts)] = CODES["compile"]
    conditions = [copying.holds(starts), (launches == NO_TIME) | lost.holds(starts), starts >= returns]
    is_late = ~np.any(conditions, axis=0)
    calls[~is_late] = -1
    return Pieces(
        starts,
        ends,
        steps.numbers[np.searchsorted(steps.ends, ends)],
        np.searchsorted(idle.ends, ends),
        np.select(conditions, [CODES["copy"], CODES["unknown"], CODES["queued"]], causes),
        np.where(calls >= 0, np.append(host.threads, 0)[calls], threads),
        calls,
        is_late,
    )


def _host_causes(host: Host, times: Times, in_queue: Mask) -> tuple[Rows, Rows]:
    """What the host is doing at each instant, and in which of its rows."""
    is_in_op = in_queue | host.during(host.of_kind("op", "runtime") & ~host.wrappers).holds(times)
    causes, calls = np.where(is_in_op, CODES["dispatch"], CODES["python"]), np.full(len(times), -1)
    for cause in reversed(BY_ACTIVITY):
        is_doing = host.doing(cause)
        if cause == "profiler":
            is_doing |= host.of_kind("pause") & host.activities.isna()
        if not len(rows := np.flatnonzero(is_doing)):
            continue
        found = innermost(
            np.zeros(len(rows)), host.starts[rows], host.ends[rows], np.zeros(len(times)), times
        )
        applies = (found >= 0) & (~in_queue | (cause in ALSO_IN_THE_QUEUE))
        causes[applies], calls[applies] = CODES[cause], rows[found[applies]]
    return causes, calls
