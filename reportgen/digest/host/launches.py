"""How far the host is ahead of the device, and what it loses when it waits for it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reportgen.arrays import Floats
from reportgen.digest.host.events import NO_TIME, Host, Work
from reportgen.digest.host.pieces import CODES, Pieces
from reportgen.digest.steps import SteppedCapture
from reportgen.grouping import Groups
from reportgen.intervals import Intervals, Times
from reportgen.model.schema import Columns
from reportgen.model.tables import digested
from reportgen.model.tables.table import Reduced

AHEAD_NS = 200_000
"""The host is ahead if a kernel waits this long between its launch and its start."""
LONG_GAP_US = 1000
MOST_SLICES = 120


def launch_tables(capture: SteppedCapture, host: Host, work: Work, pieces: Pieces, room: int) -> Reduced:
    if capture.records.work_on_host or not len(pieces.starts) or not (work.launches != NO_TIME).any():
        return {}
    steps = np.union1d(work.steps, pieces.steps)

    def by_step(of_steps: NDArray[np.int64], amounts: ArrayLike) -> Floats:
        return np.bincount(np.searchsorted(steps, of_steps), np.asarray(amounts, float), len(steps)).astype(
            float
        )

    is_kernel, syncs = (work.names >= 0) & (work.launches != NO_TIME), _waits_for_the_device(host)
    sync_steps = pieces.steps[np.searchsorted(pieces.ends, syncs.ends).clip(max=len(pieces.ends) - 1)]
    queued_us = pieces.lengths_us * (pieces.causes == CODES["queued"])
    columns = {
        "step": steps,
        "kernels": by_step(work.steps, is_kernel),
        "by_graph": by_step(work.steps, is_kernel & work.by_graph),
        "by_optimizer": by_step(
            work.steps, is_kernel & host.during(host.doing("optimizer")).holds(work.launches)
        ),
        "syncs": by_step(sync_steps, np.ones(len(syncs))),
        "after_sync_us": by_step(sync_steps, _after_syncs_ns(syncs, work, pieces) / 1e3),
        "stalled_us": by_step(
            pieces.steps, queued_us * (np.bincount(pieces.gaps, queued_us) > LONG_GAP_US)[pieces.gaps]
        ),
    }
    return {digested.LAUNCHES: columns, digested.QUEUE: _queue(work, room // 8)}


def _waits_for_the_device(host: Host) -> Intervals:
    """`.item()` of a host tensor, such as Adam's step count, is brief and makes no runtime call: it is no wait."""
    syncs, is_runtime = host.during(host.doing("sync")), host.of_kind("runtime")
    if not is_runtime.any():
        return syncs
    calls = host.during(is_runtime & (host.doing("sync") | host.doing("copy")))
    waits = (calls.length_within(syncs.starts, syncs.ends) > 0) | (syncs.ends - syncs.starts > AHEAD_NS)
    return Intervals(syncs.starts[waits], syncs.ends[waits])


def _after_syncs_ns(syncs: Intervals, work: Work, pieces: Pieces) -> Times:
    """A sync empties the queue, which exposes the host's next work. Without it, the host would have kept its lead."""
    late = Intervals.union_of(pieces.starts[pieces.is_late], pieces.ends[pieces.is_late])
    is_ahead = (work.launches != NO_TIME) & (work.starts - work.returns > AHEAD_NS)
    ahead = np.append(np.sort(work.returns[is_ahead]), work.ends.max())
    until = ahead[np.searchsorted(ahead, syncs.ends).clip(max=len(ahead) - 1)]
    until = np.minimum(until, np.append(syncs.starts, ahead[-1])[1:])
    lead = Intervals.union_of(work.starts, work.ends).length_within(syncs.starts, syncs.ends)
    exposed: Times = np.minimum(late.length_within(syncs.ends, until), lead) + late.length_within(
        syncs.starts, syncs.ends
    )
    return exposed


def _queue(work: Work, limit: int) -> Columns:
    rows = np.flatnonzero(work.launches != NO_TIME)
    starts, returns, steps = work.starts[rows], work.returns[rows], work.steps[rows]
    by_step = Groups(steps)
    first, last = (by_step.reduced(end, starts)[by_step.of_row] for end in (np.minimum, np.maximum))
    count = min(max(limit // len(by_step), 1), MOST_SLICES)
    slices = Groups(steps, ((starts - first) / (last - first + 1) * count).astype(int))
    depths = np.searchsorted(np.sort(returns), starts) - np.arange(len(rows)) - 1
    return {
        "step": steps[slices.firsts],
        "delay_us": slices.medians((starts - returns).clip(min=0) / 1e3),
        "depth": slices.medians(depths.clip(min=0)),
        "start_ns": slices.reduced(np.minimum, starts),
        "end_ns": slices.reduced(np.maximum, work.ends[rows]),
    }
