import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.accuracy.gate import CASES, share_wrong
from reportgen.model.change import judge

STEP = st.one_of(st.floats(98, 102), st.sampled_from([100, 111, 130, 150, 400]), st.floats(1, 1000))
DELAY = st.one_of(st.just(0), st.floats(0, 50), st.floats(0, 1000))
PERIOD = [100, 100, 100, 400]


def fails(old, new, percent=3):
    return judge(old, new).is_slower_by(percent)


@settings(max_examples=300)
@given(
    old=st.builds(
        lambda steps, times: steps * times, st.lists(STEP, min_size=1, max_size=8), st.integers(1, 3)
    ),
    delayed=st.lists(st.tuples(STEP, DELAY), min_size=1, max_size=12),
)
@example(old=[683] * 5, delayed=[(683, 0), (758, 0), (684, 0), (758, 266), (683, 0)])
def test_a_worse_run_never_passes(old, delayed):
    new, worse = [step for step, _ in delayed], [step + delay for step, delay in delayed]
    for percent in (0, 3, 10, 50):
        assert fails(old, worse, percent) or not fails(old, new, percent)


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ([683] * 5, [683, 758, 684, 758, 683], 0.044),
        ([683] * 5, [683, 758, 684, 1024, 683], 0.122),
        (PERIOD * 5, [1.5 * step for step in PERIOD * 5], 0.5),
        (PERIOD * 5, [1.05 * step for step in PERIOD * 5], 0.05),
        ([100] * 5, [100, 101, 99, 100, 700], 1.2),
        ([100, 100, 400, 100, 400, 100, 100], [150, 150, 600, 150, 600, 150, 150], 0.5),
    ],
)
def test_a_slower_run_fails_by_its_whole_change(old, new, change):
    assert fails(old, new)
    assert judge(old, new).judged_change == pytest.approx(change, abs=0.001)


@pytest.mark.parametrize("start", range(4))
@pytest.mark.parametrize("steps", range(4, 21))
def test_another_window_of_a_periodic_job_is_no_change(start, steps):
    assert judge(PERIOD * 5, (PERIOD * 6)[start : start + steps]).verdict == "within-noise"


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
    assert share_wrong("10% slower, 1% scatter", steps, 100) <= (0.01 if steps == 2 else 0)
    assert share_wrong("up to two steps take 7 times as long", steps, 100) == 0


@pytest.mark.parametrize("case", [name for name, case in CASES.items() if not case.should_fail])
def test_false_alarms_are_rare_with_five_steps(case):
    assert share_wrong(case, 5) <= 0.05
