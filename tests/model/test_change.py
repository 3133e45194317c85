import pytest

from benchmarks.accuracy.gate import share_wrong
from reportgen.model.change import judge


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ([100, 101, 99, 100], [100, 750, 752, 101], "slower"),
        ([100, 101], [100, 750], "slower"),
        ([100], [100, 750], "slower"),
        ([100, 101, 99, 100], [100, 101, 99, 750], "slower"),
        ([100, 750, 752, 101], [100, 101, 99, 100], "faster"),
        ([100, 101, 99, 400], [100, 101, 99, 100], "faster"),
        ([100, 101, 99, 400], [110, 111, 109, 110], "slower"),
        ([100, 101, 99, 400], [100, 101, 99, 400], "within-noise"),
        ([100, 101, 99, 100, 100], [100, 101, 99, 100, 130], "within-noise"),
        ([90, 110, 95, 105], [94, 114, 99, 109], "within-noise"),
    ],
)
def test_slow_steps_neither_hide_a_change_nor_fake_one(old, new, verdict):
    assert judge(old, new).verdict == verdict


@pytest.mark.parametrize("steps", range(1, 21))
def test_the_gate_is_seldom_wrong_on_steady_jobs(steps):
    assert share_wrong("no change, 1% scatter", steps, 100) <= 0.05
    assert share_wrong("10% slower, 1% scatter", steps, 100) == 0
    assert share_wrong("up to two steps take 7 times as long", steps, 100) == 0
