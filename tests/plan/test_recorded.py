"""What the plan makes of the facts that `reportgen record` saves."""

import numpy as np
import pytest

from reportgen.model.recorded import Loader, Recorded
from reportgen.plan.action import Setup
from reportgen.plan.actions import ACTIONS
from reportgen.plan.overhead import unprofiled
from reportgen.plan.rank import Row
from reportgen.plan.replay import step_times
from tests.plan.ranks import edits_of, kernel, rank_of, step_after, wait


def loading(workers, cores, **others):
    """A step of 1000, of which the loader takes 900."""
    recorded = Recorded(
        loader=Loader(num_workers=workers), host_cores=cores, busy_cores=1 - 0.9 * bool(workers)
    )
    return rank_of(kernel(100, host={"data-loading": 900}), wait(), recorded=recorded, **others)


@pytest.mark.parametrize(
    ("workers", "cores", "title", "step"),
    [
        (0, 16, "from 0 to 4", 900 / 4),
        (0, 2, "from 0 to 2", 1000 / 2),
        (0, 1, "from 0 to 1", 1000),
        (2, 16, "from 2 to 8", 2 * 1000 / 8),
        (2, 4, "from 2 to 4", (2 * 1000 + 100) / 4),
    ],
)
def test_workers_promise_no_more_than_the_cores_can_do(workers, cores, title, step):
    rank = loading(workers, cores, framework="trainer")
    [edit] = edits_of(rank, "loader-workers")
    advice = ACTIONS["loader-workers"].advice(edit.seen, Setup(rank.origin, True))
    assert str(advice.title) == f"Raise dataloader_num_workers {title}"
    assert step_after(rank, "loader-workers") == pytest.approx(step)


def test_no_more_workers_are_advised_than_there_are_cores():
    assert not edits_of(loading(4, 4), "loader-workers")


@pytest.mark.parametrize(("measured", "expected"), [(700, 700), (950, 950), (1200, 1000), (10, 300)])
def test_the_overhead_is_scaled_to_the_measured_step_within_its_limits(measured, expected):
    rank = rank_of(kernel(0, host={"rest": 1000}), recorded=Recorded(step_times_us=(measured,)))
    lighter = unprofiled(rank, np.array([100.0, 0])).of(rank.program)
    assert step_times(lighter).item() == pytest.approx(expected, abs=2)


def test_a_step_that_the_device_bounds_leaves_the_overhead_as_estimated():
    rank = rank_of(kernel(5000, host={"rest": 1000}), recorded=Recorded(step_times_us=(4900,)))
    assert unprofiled(rank, np.array([100.0, 0])).host[0] == pytest.approx(0.9)


def test_a_setting_that_was_seen_to_be_right_is_not_advised():
    rows = kernel(1000, "sgemm"), wait(Row.WAIT_IN_LAUNCH)
    for action in ("tf32", "no-debug-mode"):
        assert edits_of(rank_of(*rows), action)
        assert not edits_of(rank_of(*rows, recorded=Recorded(tf32=True)), action)
