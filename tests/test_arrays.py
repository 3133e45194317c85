import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from reportgen.arrays import enclosing, latest_in_set, median_of_others

PAIRS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), min_size=1, max_size=12)


@given(PAIRS)
def test_median_of_others_agrees_with_leaving_one_out(pairs):
    others = [
        [v for j, (v, s) in enumerate(pairs) if j != i and s == own] for i, (_, own) in enumerate(pairs)
    ]
    naive = [np.median(values) if values else np.nan for values in others]
    np.testing.assert_array_equal(median_of_others(*zip(*pairs, strict=True)), naive)


@given(PAIRS, PAIRS)
def test_latest_in_set_agrees_with_a_search(given_pairs, asked):
    naive = [
        max(((t, row) for row, (t, s) in enumerate(given_pairs) if s == own and t <= time), default=(0, -1))[
            1
        ]
        for time, own in asked
    ]
    (times, sets), (asked_times, asked_sets) = (zip(*pairs, strict=True) for pairs in (given_pairs, asked))
    assert latest_in_set(sets, times, asked_sets, asked_times).tolist() == naive


def test_spans_nest_within_their_own_thread():
    spans = [(1, 20, 30), (1, 0, 100), (2, 25, 26), (1, 22, 24), (1, 40, 50), (1, 100, 110)]
    assert enclosing(*zip(*spans, strict=True)).tolist() == [1, -1, -1, 0, 1, -1]
