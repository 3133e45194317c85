"""The gate on whole captures: periodic jobs, serving phases, and what either side lost."""

from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reportgen import load
from reportgen.compare import compare
from reportgen.model.settings import Thresholds
from reportgen.report.coverage import gaps
from reportgen.store.languages import in_english
from tests.traces import analysed, event, kernel, launch, write

pytestmark = pytest.mark.usefixtures("findings_only")

PREFILL, DECODE = "step[EXTEND bs=1 toks=4096]", "step[DECODE bs=64]"


def trace(path, steps):
    """Each step is its annotation and its milliseconds."""
    events, at = [], 1000
    for link, (name, time_ms) in enumerate(steps, 1):
        time = time_ms * 1000
        events += [
            event("user_annotation", name, at, time - 1),
            launch(at + 2, link),
            kernel(at + 10, time - 11, "gemm", link),
        ]
        at += time
    write(Path(path), events)
    return Path(path)


def training(path, times_ms):
    return trace(path, [(f"ProfilerStep#{step}", time) for step, time in enumerate(times_ms, 1)])


def serving(path, prefill_ms, decode_ms):
    return trace(path, [(PREFILL, time) for time in prefill_ms] + [(DECODE, time) for time in decode_ms])


def compared(base, run):
    return in_english(compare(analysed(base), analysed(run), Thresholds()))


def test_the_printed_change_is_that_of_the_times_beside_it(tmp_path):
    base, run = (
        training(tmp_path / "a.json", [683] * 5),
        training(tmp_path / "b.json", [683, 758, 684, 1024, 683]),
    )
    comparison = compared(base, run).comparison
    assert comparison.title == "A step takes 12% longer than in the baseline: 766 ms against 683 ms."
    assert comparison.is_slower_by(12)


def test_a_periodic_job_that_is_slower_in_every_step_fails(tmp_path):
    base = training(tmp_path / "a.json", [100, 100, 100, 400] * 5)
    comparison = compared(base, training(tmp_path / "b.json", [150, 150, 150, 600] * 5)).comparison
    assert comparison.step_time_change == pytest.approx(0.5, abs=0.001)
    assert comparison.is_slower_by(49)


def test_slower_decoding_fails_where_prefill_takes_most_of_the_time(cli, few_pages):
    base, run = serving("a.json", [300] * 5, [10] * 40), serving("b.json", [300] * 5, [30] * 40)
    result = cli("compare", base, run, "--fail-above", 3)
    assert result.status == 1
    assert "A decode step takes 200% longer than in the baseline: 30 ms against 10 ms." in result.out
    assert "A prefill step is within noise: 300 ms against 300 ms" in result.out
    assert load("report").tables["comparison_waterfall"]["change_us"].sum() == pytest.approx(20_000, abs=1)


def test_a_phase_that_one_run_lacks_is_named_and_the_shared_one_judged(tmp_path):
    base, run = serving(tmp_path / "a.json", [], [10] * 5), serving(tmp_path / "b.json", [300] * 5, [30] * 5)
    comparison = compared(base, run).comparison
    assert comparison.is_slower_by(100)
    assert "Only this run has prefill steps, so they are not judged." in comparison.caveats


def test_a_step_that_was_set_aside_counts_in_no_phase(tmp_path):
    base = analysed(serving(tmp_path / "a.json", [30] * 5, [100] * 5))
    run = analysed(serving(tmp_path / "b.json", [90, 30, 30, 30, 30], [100] * 5))
    marked = msgspec.structs.replace(run, info=msgspec.structs.replace(run.info, set_aside_steps=(0,)))
    assert [compare(base, each, Thresholds()).comparison.verdict for each in (run, marked)] == [
        "slower",
        "within-noise",
    ]


@settings(max_examples=4)
@given(prefill_ms=st.sampled_from([30, 33, 900]), decode_ms=st.sampled_from([11, 30, 900]))
def test_a_slower_phase_fails_whichever_phase_takes_most_time(tmp_path_factory, prefill_ms, decode_ms):
    folder = tmp_path_factory.mktemp("phases")
    base = serving(folder / "a.json", [30] * 5, [10] * 5)
    assert compared(
        base, serving(folder / "b.json", [prefill_ms] * 5, [decode_ms] * 5)
    ).comparison.is_slower_by(9)


def test_the_baselines_warnings_are_the_comparisons(cli, few_pages):
    base, run = training("a/t.json", [100] * 8), training("b/t.json", [100] * 8)
    base.write_bytes(base.read_bytes()[:-400])
    result = cli("build", run.parent, "--baseline", base.parent, "--strict")
    assert (result.status, "warning: In the baseline, t.json" in result.err) == (1, True)
    assert "In the baseline" in Path("report/comparison.md").read_text()
    assert gaps(load("report")) == []
    assert compare(analysed(run), load("report"), Thresholds()).warnings == ()


def test_a_baseline_of_two_recordings_says_so(tmp_path):
    steps = [event("user_annotation", "ProfilerStep#1", 0, 1000), launch(1, 1), kernel(10, 900, link=1)]
    for day in (1, 2):
        write(tmp_path / f"base/{day}/t.json", steps, base=(1_700_000_000 + day * 86_400) * 10**9)
    warnings = compared(tmp_path / "base", tmp_path / "base/1").warnings
    assert [
        each
        for each in warnings
        if each.message.startswith("In the baseline") and "recording" in each.message
    ]
