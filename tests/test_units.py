import pytest

from reportgen import units


@pytest.mark.parametrize(
    ("microseconds", "text"),
    [(0.4567, "0.457 µs"), (999.7, "1 ms"), (810_150.3, "810 ms"), (-2_500, "-2.5 ms"), (4_321e6, "4,320 s")],
)
def test_durations_have_three_digits_in_a_fitting_unit(microseconds, text):
    assert units.duration(microseconds) == text


def test_sizes_are_binary():
    assert units.size(1.5 * 2**30) == "1.5 GiB"
    assert units.size(1024) == "1 KiB"
