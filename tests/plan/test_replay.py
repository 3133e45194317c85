"""The replay of a rank's host and device."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reportgen.plan.replay import Program, step_times

TIME = st.sampled_from([0, 1, 3, 10, 50])
ROW = st.tuples(TIME, TIME | st.just(-np.inf), TIME, TIME, st.sampled_from([False, False, True]))
STEP = st.tuples(st.lists(ROW, min_size=1, max_size=6), st.booleans())
CYCLES = 1000
"""Enough for the slower side to catch up on the longest head start of the other."""


def program_of(steps):
    host, latency, gap, duration, waits = np.array([row for rows, _ in steps for row in rows], float).T
    starts = np.cumsum([0, *(len(rows) for rows, _ in steps[:-1])])
    return Program(starts, np.array([once for _, once in steps]), host, latency, gap, duration, waits > 0)


def by_a_plain_loop(rows, runs_once):
    host = end = before = 0
    for _ in range(1 if runs_once else CYCLES):
        before = max(host, end)
        for work, latency, gap, duration, waits in rows:
            host += work
            end = max(host + latency, end + gap) + duration
            if waits:
                host = end = max(host, end)
    return max(host, end) - before


@settings(max_examples=150)
@given(st.lists(STEP, min_size=1, max_size=3))
def test_each_step_takes_as_long_as_in_a_plain_loop_run_in_a_cycle(steps):
    assert step_times(program_of(steps)) == pytest.approx([by_a_plain_loop(*step) for step in steps])


@pytest.mark.parametrize(("waits", "step_us"), [(False, 100), (True, 130)])
def test_the_host_hides_its_work_behind_the_device_unless_it_waits(waits, step_us):
    rows = [(30, 0, 0, 100, waits), (0, -np.inf, 0, 0, False)]
    assert step_times(program_of([(rows, False)])) == [step_us]
