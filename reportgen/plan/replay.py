"""A rank's steps as a program: the host works, puts work in the device's queue, and sometimes waits for it.

For each row in turn:

    host += the host's own work before the row
    end = max(host + latency, end + gap) + duration
    host = end = max(host, end)        # only if the row waits

All streams share one queue. Where kernels run side by side, each instant belongs to one of them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import Floats, Rows

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Program:
    """Times are in microseconds. Each step's last row holds what its host does after its last launch."""

    step_starts: Rows  # each step's first row
    runs_once: Mask  # by step: it began on an idle device, with no captured step before it
    host: Floats
    latency: Floats  # from the launch until an idle device starts; -inf for a row that launches nothing
    gap: Floats  # after the work ahead of it in the queue
    duration: Floats
    waits: Mask

    def by_step(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.step_starts)


def step_times(program: Program) -> Floats:
    """How long each step takes when it is repeated in a cycle, so that no backlog counts.

    A wait leaves the queue empty, so the stretches between waits can be timed apart and added up.
    """
    is_first = np.append(True, program.waits[:-1])
    is_first[program.step_starts] = True
    starts = np.flatnonzero(is_first)
    ends = np.append(starts[1:], len(is_first)) - 1
    host, device, launched = _stretches(program, starts, ends)
    drained = np.maximum(launched, device)
    times = np.maximum(host, drained)

    firsts = np.searchsorted(starts, program.step_starts)
    lasts = np.append(firsts[1:], len(starts)) - 1
    totals = np.add.reduceat(times, firsts)
    # The stretch after a step's last wait goes on into the next step, up to its first wait.
    wrapped = np.maximum(drained[lasts] + device[firsts], host[lasts] + np.maximum(host, launched)[firsts])
    in_a_cycle = np.where(
        firsts == lasts,
        np.maximum(host[lasts], device[lasts]),
        totals - times[firsts] - times[lasts] + wrapped,
    )
    return np.where(program.runs_once | program.waits[ends[lasts]], totals, in_a_cycle)


def _stretches(program: Program, starts: Rows, ends: Rows) -> tuple[Floats, Floats, Floats]:
    """For each stretch: the host's work, the device's, and the earliest end that its launches allow."""
    queued = program.gap + program.duration
    host, device = program.host.cumsum(), queued.cumsum()
    host_before, device_before = host[starts] - program.host[starts], device[starts] - queued[starts]
    # The device ends with all work from the last launch that found it idle.
    latest = np.maximum.reduceat(host + program.latency + program.duration - device, starts)
    return host[ends] - host_before, device[ends] - device_before, latest + device[ends] - host_before
