import pytest
from msgspec.structs import replace

from reportgen.compare.delivery import delivery
from tests.planned import GRAPHS, PRECISION, planned_run


@pytest.mark.parametrize("precision_left", [{}, {"mixed-precision": 45_000}])
def test_an_action_was_made_if_it_is_gone_or_has_little_left_to_save(precision_left):
    run = planned_run((GRAPHS,), {"cuda-graphs": 25_000} | precision_left, step_time_us=55_000)
    result = delivery(planned_run(), run)
    assert (result.made, result.next_action) == ((PRECISION,), GRAPHS)
    assert (result.predicted_step_time_us, result.measured_step_time_us) == (50_000, 55_000)


def test_the_prediction_is_that_of_the_set_that_was_made():
    run = planned_run((PRECISION,), {"mixed-precision": 20_000}, step_time_us=92_000)
    result = delivery(planned_run(), run)
    assert (result.made, result.predicted_step_time_us, result.gain_type) == ((GRAPHS,), 90_000, "bound")


def test_an_action_that_saves_only_after_another_is_not_taken_for_made():
    same = planned_run(alone_us={"mixed-precision": 50_000, "cuda-graphs": 100_000})
    assert delivery(same, same).made == ()


@pytest.mark.parametrize("unlike", [{"unprofiled_step_time_us": None}, {"devices": ("another card",)}])
def test_nothing_is_claimed_of_a_run_that_was_not_priced_or_ran_elsewhere(unlike):
    assert delivery(planned_run(), planned_run((), {"tf32": 1}, **unlike)) is None


def test_a_baseline_without_a_plan_promised_nothing():
    assert delivery(replace(planned_run(), plan=()), planned_run()) is None


def test_a_real_graph_is_recognised_and_the_optimizer_that_it_hides_is_not(built):
    result = delivery(built("fixes/graph-mlp/before"), built("fixes/graph-mlp/after"))
    assert [each.action for each in result.made] == ["cuda-graphs"]
    assert result.predicted_step_time_us == pytest.approx(920, rel=0.2)  # as its authors measured it
