"""The program's rows in the host's order: each piece of device work, each wait, and each step's end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import Floats, Mask, Rows
from reportgen.digest.host.events import NO_TIME, Host, StepBounds
from reportgen.digest.program.tasks import Tasks, ends_before
from reportgen.digest.program.waits import Waits, waits_of
from reportgen.digest.step_bounds import host_spans
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Intervals, Times
from reportgen.plan.rank import Row

USUAL_GAP_US, USUAL_LATENCY_US = 1.0, 5.0
"""For a capture in which no kernel was queued, or none found the device idle."""
NEGLIGIBLE_SHARE = 0.05
NO_SPANS = Intervals.union_of([], [])
NO_WAITS = Waits(NO_SPANS.starts, NO_SPANS.ends, np.empty(0, np.int8), NO_SPANS)


class Lined(NamedTuple):
    """The columns of a Program, and where each of its rows lies in the capture."""

    step_starts: Rows
    runs_once: Mask
    tasks: Rows  # -1 for a wait or a step's end
    kinds: NDArray[np.int8]
    times: Times  # when the host reaches the row; ascending
    called: Times  # an instant within the call; NO_TIME if there is none
    latency: Floats
    gap: Floats
    duration: Floats
    waits: Mask
    replayed: Intervals  # the sampled steps, on the host
    own_time: Intervals  # the part of that in which the host works
    has_host: bool
    host_is_known: bool  # its own time can be told from waiting for other ranks


def rows_of(capture: SteppedCapture, host: Host, tasks: Tasks, steps: StepBounds, sampled: Rows) -> Lined:
    """A late task found the device idle because of its launch. Any other was queued, and shows the gap."""
    is_launched = tasks.launches != NO_TIME
    if capture.records.work_on_host or not len(host.starts) or is_launched.mean() < 0.5:
        return _in_turn(capture, tasks, steps, sampled)
    waits, windows = waits_of(host, tasks), _host_windows(capture, tasks, steps)
    idle_ns = (tasks.starts - np.maximum(ends_before(tasks.ends), steps.starts[0])).clip(min=0)
    is_late = is_launched & (idle_ns > 0) & (tasks.returns > tasks.starts - idle_ns)
    if _hides_its_waits(tasks, steps, waits, idle_ns * is_late):
        return _in_turn(capture, tasks, steps, sampled)

    tasks, outlasts = _after_the_waits_that_it_outlasts(tasks, waits)
    # Work with no launch on record follows the work that began before it.
    issued = np.where(is_launched, tasks.issued, np.maximum.accumulate(tasks.issued))
    issued = issued.clip(windows.starts[tasks.places], windows.ends[tasks.places])
    latency_us, gap_us = (tasks.starts - issued) / 1e3, idle_ns / 1e3
    usual_latency_us = np.median(latency_us[is_late]) if is_late.any() else USUAL_LATENCY_US
    is_queued = is_launched & ~is_late & (idle_ns > 0)
    usual_gap_us = min(np.median(gap_us[is_queued]), USUAL_LATENCY_US) if is_queued.any() else USUAL_GAP_US
    latency_us = np.select(
        [is_late, is_launched], [latency_us, latency_us.clip(max=usual_latency_us)], -np.inf
    )
    gap_us = np.where(is_late, gap_us.clip(max=usual_gap_us), gap_us)
    latency_us[outlasts], gap_us[outlasts] = 0, 0
    lined = _lined(tasks, issued, latency_us, gap_us, waits, windows, sampled)
    is_alone = not (tasks.kinds == Row.COMMUNICATION).any()
    return lined._replace(host_is_known=is_alone or bool(waits.blocked))


def _after_the_waits_that_it_outlasts(tasks: Tasks, waits: Waits) -> tuple[Tasks, Mask]:
    """Communication that the host did not wait for must not hold it up in the one queue, so only its rest counts."""
    ended = np.append(NO_TIME, np.sort(waits.ends))
    last_ns = ended[np.searchsorted(ended, tasks.ends) - 1]
    outlasts = (tasks.kinds == Row.COMMUNICATION) & (tasks.issued != NO_TIME) & (last_ns > tasks.issued)
    if not outlasts.any():
        return tasks, outlasts
    computes, since = tasks.kinds == Row.KERNEL, np.where(outlasts, last_ns, tasks.ends)
    computing = Intervals.union_of(tasks.starts[computes], tasks.ends[computes])
    rest_us = (tasks.ends - since - computing.length_within(since, tasks.ends)) / 1e3
    exposed_us = np.where(outlasts, np.minimum(tasks.exposed_us, rest_us), tasks.exposed_us)
    issued = np.where(outlasts, last_ns + 1, tasks.issued)
    return tasks._replace(issued=issued, exposed_us=exposed_us), outlasts


def _hides_its_waits(tasks: Tasks, steps: StepBounds, waits: Waits, starved_ns: Times) -> bool:
    """A host that keeps pace with a device that it never starves is held back by calls that were not recorded."""
    total_ns = (steps.ends - steps.starts).sum()
    leads_ns = (tasks.starts - tasks.launches)[(tasks.launches != NO_TIME) & (tasks.kinds == Row.KERNEL)]
    keeps_pace = len(leads_ns) and leads_ns.max() < NEGLIGIBLE_SHARE * total_ns / len(steps.ends)
    return bool(not waits.blocked and keeps_pace and starved_ns.sum() < NEGLIGIBLE_SHARE * total_ns)


def _in_turn(capture: SteppedCapture, tasks: Tasks, steps: StepBounds, sampled: Rows) -> Lined:
    """One piece of work after another, with the idle time between them: a CPU, or a device whose host is unknown."""
    issued = tasks.starts.clip(steps.starts[tasks.places], steps.ends[tasks.places])
    zeros, waits = (
        np.zeros(len(issued)),
        NO_WAITS._replace(blocked=Intervals.union_of(tasks.starts, tasks.ends)),
    )
    lined = _lined(tasks, issued, zeros, zeros, waits, steps, sampled)
    return lined._replace(waits=np.ones(len(lined.tasks), bool), has_host=capture.records.work_on_host)


def _host_windows(capture: SteppedCapture, tasks: Tasks, steps: StepBounds) -> StepBounds:
    """Each step on the host, from the end of the step before."""
    spans = host_spans(capture)
    ends = np.array([span.end_ns if (span := spans.get(step)) else 0 for step in steps.numbers.tolist()])
    np.maximum.at(ends, tasks.places, tasks.issued)
    ends = np.maximum.accumulate(ends.clip(min=steps.starts[0]))
    starts = np.where(_follows_a_step(steps), np.append(0, ends[:-1]), np.minimum(steps.starts, ends))
    return StepBounds(starts, ends, steps.numbers)


def _follows_a_step(steps: StepBounds) -> Mask:
    return np.append(False, steps.starts[1:] <= steps.ends[:-1] + 1)


def _lined(
    tasks: Tasks,
    issued: Times,
    latency_us: Floats,
    gap_us: Floats,
    waits: Waits,
    windows: StepBounds,
    sampled: Rows,
) -> Lined:
    places = np.searchsorted(windows.ends, waits.starts, side="right")
    places[waits.ends <= np.append(windows.starts, 0)[places]] = -1  # for work from before the capture
    places = np.concatenate([tasks.places, places, sampled])
    kinds = np.concatenate([tasks.kinds, waits.kinds, np.full(len(sampled), Row.STEP_END, np.int8)])
    times = np.concatenate([issued, waits.ends, windows.ends[sampled]])
    rows = np.flatnonzero(np.isin(places, sampled))
    times = np.minimum(times[rows], windows.ends[places[rows]])
    order = np.lexsort((times, places[rows]))
    rows, times = rows[order], np.maximum.accumulate(times[order])
    of_task = np.where(rows < len(issued), rows, -1)
    replayed = Intervals.union_of(windows.starts[sampled], windows.ends[sampled])
    return Lined(
        step_starts=np.searchsorted(places[rows], sampled),
        runs_once=~_follows_a_step(windows)[sampled],
        tasks=of_task,
        kinds=kinds[rows],
        times=times,
        called=np.concatenate([tasks.launches, waits.starts, np.full(len(sampled), NO_TIME)])[rows],
        latency=np.append(latency_us, -np.inf)[of_task],
        gap=np.append(gap_us, 0)[of_task],
        duration=np.append(tasks.exposed_us, 0)[of_task],
        waits=(of_task < 0) & (kinds[rows] != Row.STEP_END),
        replayed=replayed,
        own_time=replayed - waits.blocked,
        has_host=True,
        host_is_known=False,
    )
