"""When the host is blocked on the device. That time is not its own work."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import Mask
from reportgen.digest.host.events import NO_TIME, Host
from reportgen.digest.program.tasks import Tasks
from reportgen.intervals import Intervals, Times
from reportgen.plan.rank import Row

CLOCK_ERROR_NS = 100_000
"""The device's clock and the host's can be this far apart."""
SHORTEST_WAIT_NS = 20_000
LONG_KERNEL_NS = 30_000
"""Only in a debug mode does a launch outlast such a kernel."""
MOSTLY = 0.9
FULL_QUEUE = 500
"""The queue holds about 1,024 entries, of which not all are kernels."""
SLOW_LAUNCH_NS = 100_000
SIZED_BY_VALUES = r"^aten::(nonzero|masked_select|_?unique\w*|repeat_interleave|bincount)$"


class Waits(NamedTuple):
    """The calls that return only once the queue is empty, and all time in which the host is blocked."""

    starts: Times
    ends: Times  # when the device was done
    kinds: NDArray[np.int8]  # each a Row
    blocked: Intervals


def waits_of(host: Host, tasks: Tasks) -> Waits:
    order = np.flatnonzero(tasks.launches != NO_TIME)
    order = order[np.argsort(tasks.launches[order], kind="stable")]
    launches, kinds, ends = tasks.launches[order], tasks.kinds[order], tasks.ends[order]
    is_runtime, syncs, frees = (
        host.of_kind("runtime"),
        host.doing("sync"),
        host.doing("allocation") & host.named("Free"),
    )
    # With no runtime call on record, the operator stands in. That of a host tensor's .item() is brief.
    syncs = syncs & (is_runtime if (syncs & is_runtime).any() else host.ends - host.starts > SHORTEST_WAIT_NS)
    calls = np.flatnonzero(syncs | frees | host.doing("copy"))
    began, returned, is_sync = host.starts[calls], host.ends[calls], syncs[calls]
    ahead = np.searchsorted(launches, np.where(is_runtime[calls], began, returned), side="right")

    def done_by(rows: Mask) -> Times:
        return np.append(NO_TIME // 2, np.maximum.accumulate(np.where(rows, ends, NO_TIME // 2)))[ahead]

    # Other streams may go on: a wait counts once the work that the host's next kernel follows is done.
    computed, copied = done_by(kinds == Row.KERNEL), done_by(kinds != Row.COMMUNICATION)
    # A call during which another thread launches holds up only its own.
    is_alone = np.searchsorted(launches, returned) <= ahead
    empties = is_alone & np.where(
        is_sync,
        computed <= returned + CLOCK_ERROR_NS,
        ((copied > began) | frees[calls]) & (copied <= returned + (returned - began) // 4),
    )
    until = np.where(empties, done_by(np.ones(len(ends), bool)).clip(began, returned), returned)
    causes = np.select(
        [
            frees[calls],
            host.during(host.named(SIZED_BY_VALUES)).holds(began),
            np.append(-1, kinds)[ahead] == Row.UPLOAD,
        ],
        [Row.WAIT_IN_ALLOCATOR, Row.WAIT_FOR_SHAPE, Row.WAIT_FOR_UPLOAD],
        Row.WAIT_FOR_RESULT,
    )
    blocks = empties | (is_sync & is_alone)
    blocked = Intervals.union_of(began[blocks], until[blocks]) | _on_a_full_queue(tasks, order)
    in_launch = _blocking_launches(tasks)
    return Waits(
        np.append(began[empties], tasks.launches[in_launch]),
        np.append(until[empties], np.minimum(tasks.ends, tasks.returns)[in_launch]),
        np.append(causes[empties], np.full(in_launch.sum(), Row.WAIT_IN_LAUNCH)).astype(np.int8),
        blocked
        | Intervals.union_of(tasks.issued[in_launch], np.minimum(tasks.ends, tasks.returns)[in_launch]),
    )


def _blocking_launches(tasks: Tasks) -> Mask:
    """All launches of kernels, if they return only after their kernel."""
    launched = (tasks.kinds == Row.KERNEL) & (tasks.launches != NO_TIME) & ~tasks.by_graph
    outlasts = (tasks.returns >= tasks.ends)[launched & (tasks.ends - tasks.starts > LONG_KERNEL_NS)]
    return np.asarray(launched & (len(outlasts) > 2 and outlasts.mean() > MOSTLY))


def _on_a_full_queue(tasks: Tasks, order: NDArray[np.intp]) -> Intervals:
    launches, returns = tasks.launches[order], tasks.returns[order]
    depths = np.arange(len(order)) - np.searchsorted(np.sort(tasks.ends[order]), launches)
    # With a queue on the host, the launching thread goes on while its launch is handed over.
    is_slow = (returns - launches > SLOW_LAUNCH_NS) & (returns <= np.append(launches[1:], returns[-1:]))
    is_full = is_slow & (depths > FULL_QUEUE)
    return Intervals.union_of(launches[is_full], returns[is_full])
