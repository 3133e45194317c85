"""What a rank computed and communicated, and the host events that issued it."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.arrays import enclosing
from reportgen.files.journal import Warn
from reportgen.files.values import UNKNOWN
from reportgen.messages import say_plural
from reportgen.readers.collectives import collective_in, is_fused
from reportgen.readers.kineto.events import DEVICE_ROLES, Role
from reportgen.readers.kineto.names import COMMUNICATION_OP, STEP_MARK
from reportgen.readers.kineto.spans import Integers, Spans

GLOO_SPAN = re.compile(r"gloo:")
DEVICE_CALL = re.compile(r"^(cuda|cu|hip)\w*Launch|^urEnqueueKernelLaunch|^nccl:")
SLIVER = 0.05
"""A last step with less than this share of a usual step's work, by both count and time, is not a step."""


class Work(NamedTuple):
    spans: Spans
    communicates: NDArray[np.bool_]
    launch_ns: Integers  # UNKNOWN, like the thread, where no launch was recorded
    launch_thread: Integers

    def take(self, rows: NDArray[np.bool_] | Integers) -> "Work":
        return Work(
            self.spans.take(rows), self.communicates[rows], self.launch_ns[rows], self.launch_thread[rows]
        )


class Steps(NamedTuple):
    step: Integers
    start_ns: Integers
    end_ns: Integers


def named(spans: Spans, names: list[str], pattern: re.Pattern[str]) -> NDArray[np.bool_]:
    """Which spans have a name that the pattern is found in."""
    return where_name(spans, names, pattern.search)


def where_name(spans: Spans, names: list[str], holds: Callable[[str], object]) -> NDArray[np.bool_]:
    found = np.zeros(len(names), bool)
    codes = spans.name
    for code in pd.unique(codes).tolist():
        found[code] = bool(holds(names[code]))
    return found[codes]


def devices_of(spans: Spans, warn: Warn) -> list[int]:
    """The devices that the process drove, the busiest first. Of several processes' devices, only that one."""
    work = spans.having(*DEVICE_ROLES)
    if not work.size:
        return []
    devices, codes = np.unique(work.place, return_inverse=True)
    is_kernel = work.role == Role.KERNEL
    busy_ns = np.bincount(codes, (work.end_ns - work.start_ns + 1.0) * (is_kernel if is_kernel.any() else 1))
    busiest, *others = devices[np.argsort(-busy_ns, kind="stable")].tolist()
    if len(np.unique(spans.having(Role.RUNTIME).process)) == 1:
        return [busiest, *others]
    if lost := int((is_kernel & ~np.isin(work.place, (busiest, UNKNOWN))).sum()):
        warn(
            say_plural(
                "drives several devices; device {device} was read, and not {count:,} kernel on others",
                "drives several devices; device {device} was read, and not {count:,} kernels on others",
                lost,
                device=int(busiest),
            )
        )
    return [busiest]


def drove_a_device(spans: Spans, names: list[str]) -> bool:
    return bool(named(spans.having(Role.RUNTIME, Role.ANNOTATION), names, DEVICE_CALL).any())


def device_work(spans: Spans, names: list[str], devices: list[int], role: Role = Role.KERNEL) -> Work:
    """The kernels, or with another role the copies."""
    kernels = spans.having(role)
    kernels = kernels.take(np.isin(kernels.place, (*devices, UNKNOWN)))
    launches = spans.having(Role.RUNTIME, Role.LAUNCH_FLOW)
    # A flow only repeats its runtime call, so it counts where that call is missing.
    launches = launches.take(np.lexsort((launches.start_ns, launches.role)))
    rows = first_match(kernels.link, launches.link)
    communicates = where_name(kernels, names, lambda name: collective_in(name) and not is_fused(name))
    return Work(kernels, communicates, pick(launches.start_ns, rows), pick(launches.place, rows))


def host_work(spans: Spans, names: list[str]) -> Work:
    """In a job with no device, gloo's spans communicate and the outermost other operators compute."""
    host = spans.having(Role.OP, Role.ANNOTATION)
    communicates = named(host, names, GLOO_SPAN)
    is_op = (host.role == Role.OP) & ~communicates & ~named(host, names, STEP_MARK)
    calls = host.take(named(host, names, COMMUNICATION_OP))
    # An operator that overlaps a call to communicate is part of that call, or a wrapper around it.
    for thread in np.unique(calls.place):
        mine, rows = calls.take(calls.place == thread), host.place == thread
        begun = np.searchsorted(np.sort(mine.start_ns), host.end_ns[rows])
        ended = np.searchsorted(np.sort(mine.end_ns), host.start_ns[rows], side="right")
        is_op[rows] &= begun <= ended
    ops = host.take(is_op)
    is_op[is_op] = enclosing(ops.place, ops.start_ns, ops.end_ns) < 0
    return Work(host, communicates, host.start_ns, host.place).take(is_op | communicates)


def step_marks(spans: Spans, names: list[str]) -> Steps:
    host = spans.having(Role.OP, Role.ANNOTATION)
    marks = host.take(named(host, names, STEP_MARK))
    marks = marks.take(np.argsort(marks.start_ns))
    numbers = np.array([int(names[code].rpartition("#")[2]) for code in marks.name], np.int64)
    firsts = np.sort(np.unique(numbers, return_index=True)[1])
    return Steps(numbers[firsts], marks.start_ns[firsts], marks.end_ns[firsts])


def within_marks(work: Work, steps: Steps) -> Work:
    """In a damaged file, work that follows the last mark is of a step whose mark is lost."""
    if not len(steps.step):
        return work
    return work.take((work.launch_ns == UNKNOWN) | (work.launch_ns < steps.end_ns.max()))


def without_stub(work: Work, steps: Steps, warn: Warn) -> tuple[Work, Steps]:
    """Leaves out the step that the profiler opens just before it stops, which would drag the mean down."""
    if len(steps.step) < 2:
        return work, steps
    launched = work.launch_ns != UNKNOWN
    issued_ns = np.where(launched, work.launch_ns, work.spans.start_ns)
    positions = np.searchsorted(steps.start_ns[1:], issued_ns, side="right")
    for weights in (None, work.spans.end_ns - work.spans.start_ns):
        amounts = np.bincount(positions, weights, minlength=len(steps.step))
        if amounts[-1] > SLIVER * np.median(amounts[:-1]):
            return work, steps
    # Kernels with no launch stay: they are the tail of the step before.
    lost = launched & (positions == len(steps.step) - 1)
    if lost.any():
        warn(
            say_plural(
                "ends just after step {step} begins; that step and its {count:,} operation were left out",
                "ends just after step {step} begins; that step and its {count:,} operations were left out",
                int(lost.sum()),
                step=int(steps.step[-1]),
            )
        )
    return work.take(~lost), Steps(*(column[:-1] for column in steps))


def around_launches(hosts: Spans, work: Work) -> Integers:
    """For each piece of work, the row of the innermost of these host spans around its launch."""
    return hosts.around(work.launch_thread, work.launch_ns)


def first_match(keys: Integers, among: Integers) -> Integers:
    """For each known key, the first row that holds it, else UNKNOWN."""
    distinct, firsts = np.unique(among, return_index=True)
    positions = np.searchsorted(distinct, keys)
    found = (keys != UNKNOWN) & (pick(distinct, positions) == keys)
    return np.where(found, pick(firsts, positions), UNKNOWN)


def pick(values: Integers, rows: Integers) -> Integers:
    """The values at these rows, and UNKNOWN for the row just outside either end."""
    picked = np.full(len(rows), UNKNOWN)
    inside = (rows >= 0) & (rows < len(values))
    picked[inside] = values[rows[inside]]
    return picked
