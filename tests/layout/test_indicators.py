import numpy as np
from numpy import nan
from numpy.testing import assert_array_equal

from reportgen.layout import (
    Layout,
    coverage,
    difference,
    fold_communication,
    imbalance,
    rank_indicators,
    view,
    view_indicators,
)


def indicators(computing, **others):
    computing = np.array(computing, dtype=float)
    return rank_indicators(
        {"computing": computing, "notOverlapped": computing * 0, "free": computing * 0} | others
    )


def test_unknown_preparing_is_zero_only_for_ranks_with_data():
    found = indicators([90, 90, 0, nan], preparing=np.array([10, -1, nan, nan]))
    assert_array_equal(found["preparing"], [10, 0, 0, nan])
    assert_array_equal(found["computingRatio"], [90, 100, 0, nan])


def test_folding_skips_ranks_without_data():
    layout = Layout.of(tp=2, dp=2, pp=2)
    per_rank = indicators([90, 70, nan, nan, 85, nan, nan, nan])
    stages = view(layout, "ep-dp-pp")
    assert_array_equal(view_indicators(layout, stages, per_rank)["computingRange"], [20, nan, 0, nan])
    assert_array_equal(
        view_indicators(layout, view(layout, "ep-dp"), per_rank)["computingSumOfMax"], [175, nan]
    )
    assert_array_equal(coverage(stages, ~np.isnan(per_rank["computing"])), [2, 0, 1, 0])


def test_communication_folds_to_the_mean_of_ranks_that_have_it():
    folded = fold_communication(
        view(Layout.of(tp=2, dp=3), "ep-dp"), {"tp": np.array([10, 12, 13, nan, nan, nan])}
    )
    assert_array_equal(folded["tp"], [11, 13, nan])


def test_a_difference_needs_both_sides():
    found = difference({"free": np.array([5.0, 5.0]), "tp": np.ones(2)}, {"free": np.array([2, nan])})
    assert_array_equal([found["free"], found["tp"]], [[3, nan], [nan, nan]])


def test_imbalance_needs_a_spread_above_five_percent():
    assert imbalance(indicators([97, 103, nan])) == {"computing": 6}
    assert imbalance(indicators([97.5, 102.5])) == imbalance(indicators([nan])) == {}
