"""Jobs whose authors went on to fix them. The measured steps are from the README of `fixes`."""

import pytest

from tests.plan.loops import planned, what_if


@pytest.mark.parametrize(
    ("job", "action", "measured_ms"),
    [
        ("fixes/sam-fp32/before", "mixed-precision", 483),
        ("fixes/graph-mlp/before", "cuda-graphs", 0.92),
        ("jobs/resnet-no-workers", "loader-workers", 125),
    ],
)
def test_the_real_fix_is_planned_early_and_predicted_within_a_fifth(built, job, action, measured_ms):
    assert action in planned(built(job))[:2]
    assert what_if(built(job), action) == pytest.approx(measured_ms * 1000, rel=0.2)


def test_a_graph_that_won_nothing_is_not_planned(built):
    assert "cuda-graphs" not in planned(built("fixes/graph-gpu-bound/before"))


@pytest.mark.parametrize(
    ("job", "action", "factor"),
    [
        ("small-batch", "larger-batch", 8),
        ("sync-sum", "remove-sync", 1),
        ("nonblocking-streams", "pin-memory", 1),
    ],
)
def test_the_real_fix_is_priced_with_a_gain(built, job, action, factor):
    run = built(f"fixes/{job}/before")
    assert what_if(run, action, str(factor) if factor > 1 else None) / factor < 0.9 * run.info.step_time_us
