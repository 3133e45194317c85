from dataclasses import replace

import pandas as pd
import pytest

from reportgen.errors import ReportgenError
from reportgen.model.capture import STEP_SUMMARY, UNMARKED_STEP
from reportgen.readers import discover
from tests.captures import analysed, capture, span

REFERENCE_COLUMNS = {
    "computing_us": ("Computing", "computing"),
    "exposed_communication_us": ("Communication(Not Overlapped)", "communication_not_overlapped"),
    "overlapped_us": ("Overlapped", "overlapped"),
    "communication_us": ("Communication", "communication"),
    "free_us": ("Free", "free"),
    "stage_us": ("Stage", "stage"),
    "bubble_us": ("Bubble", "bubble"),
    "preparing_us": ("Preparing", "preparing"),
}


def test_a_step_is_split_by_unions_of_its_events():
    kernels = [span(10, 30), span(20, 40), span(90, 100)]
    ops = [span(35, 60), span(70, 80, kind="recv")]
    run = analysed(capture(kernels=kernels, ops=ops, marks=[span(4, 50, step=7)]))
    assert run.tables["breakdown"].iloc[0].to_dict() == {
        "rank": 0,
        "step": 7,
        "computing_us": 40,
        "communication_us": 35,
        "overlapped_us": 5,
        "exposed_communication_us": 30,
        "free_us": 20,
        "stage_us": 80,
        "bubble_us": 10,
        "preparing_us": 6,
        "step_time_us": 96,
    }


def two_steps():
    kernels = [span(0, 10, launch=0), span(25, 30, launch=5), span(70, 80, launch=21)]
    return capture(kernels=kernels, marks=[span(0, 20, step=1), span(20, 40, step=2)])


def test_a_kernel_belongs_to_the_step_that_launched_it():
    assert analysed(two_steps()).tables["breakdown"]["computing_us"].tolist() == [15, 10]


def test_a_stall_between_steps_counts_even_when_the_step_before_is_left_out():
    assert analysed(two_steps()).tables["breakdown"]["step_time_us"].tolist() == [30, 50]
    assert analysed(two_steps(), steps="2").info.step_time_us == 50


def test_steps_that_were_not_captured_are_refused():
    with pytest.raises(ReportgenError, match=r"none of 5-6 was captured.*\(1,2\)"):
        analysed(two_steps(), steps="5-6")


def test_without_marks_there_is_one_step_and_no_preparing():
    row = analysed(capture(kernels=[span(5, 9)])).tables["breakdown"].iloc[0]
    assert row["step"] == UNMARKED_STEP
    assert pd.isna(row["preparing_us"])


def test_without_kernels_or_summary_computing_is_unknown():
    run = analysed(capture(ops=[span(0, 5)]))
    assert run.tables["breakdown"]["computing_us"].isna().all()
    assert run.info.step_time_us is None


def test_a_kernel_list_that_contradicts_the_summary_is_reported():
    summary = STEP_SUMMARY.table({"step": [1], "computing_us": 500.0})
    run = analysed(capture(kernels=[span(0, 100)], step_summary=summary))
    assert "100 µs, but the step summary says 500 µs" in run.warnings[0].message


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("four-rank", "text/cluster_step_trace_time.csv"),
        ("four-rank", "db/ClusterStepTraceTime.csv"),
        ("text-level2", "cluster_step_trace_time.csv"),
        ("db-level2", "ClusterStepTraceTime.csv"),
    ],
)
def test_step_times_agree_with_msprof_analyze(samples, built, name, file):
    reference = pd.read_csv(samples / "expected/cluster" / name / file)
    reference = reference[reference.iloc[:, 1] == "rank"]
    reference = reference.set_index(reference.iloc[:, 2].astype(int)).sort_index()
    ours = built(f"ascend/{name}").tables["breakdown"]
    assert ours["rank"].tolist() == reference.index.tolist()
    for column, names in REFERENCE_COLUMNS.items():
        theirs = reference[next(each for each in names if each in reference)]
        assert ours[column].tolist() == pytest.approx(theirs.tolist(), abs=0.5)


@pytest.mark.parametrize("name", ["text-level0", "text-level2", "db-level0", "db-level2"])
def test_raw_events_give_the_profilers_own_summary(samples, name):
    for source in discover([samples / "data/ascend" / name]).sources:
        (whole,) = source.read()
        derived = analysed(replace(whole, step_summary=STEP_SUMMARY.empty())).tables["breakdown"]
        for column in STEP_SUMMARY.dtypes:
            assert derived[column].tolist() == pytest.approx(whole.step_summary[column].tolist(), abs=0.5)
