from hypothesis import given
from hypothesis import strategies as st

from reportgen.intervals import Intervals

EPOCH = 1_736_412_474_730_135_222
ranges = st.lists(st.tuples(st.integers(EPOCH, EPOCH + 40), st.integers(EPOCH, EPOCH + 40)), max_size=8)


def of(pairs):
    return Intervals.union_of([start for start, _ in pairs], [end for _, end in pairs])


def instants(pairs):
    return {instant for start, end in pairs for instant in range(start, end)}


@given(ranges, ranges)
def test_operations_agree_with_sets_of_instants(first, second):
    a, b = instants(first), instants(second)
    results = [
        (of(first) | of(second), a | b),
        (of(first) & of(second), a & b),
        (of(first) - of(second), a - b),
    ]
    for result, naive in results:
        assert instants(zip(result.starts, result.ends, strict=True)) == naive
        assert result.length == len(naive)
        assert (result.ends > result.starts).all()
        assert (result.starts[1:] > result.ends[:-1]).all()


@given(ranges, ranges)
def test_length_within_counts_the_instants_of_each_window(covered, windows):
    lengths = of(covered).length_within([start for start, _ in windows], [end for _, end in windows])
    assert lengths.tolist() == [len(instants(covered) & instants([window])) for window in windows]
