"""A quick build reads few ranks in depth, says which, and blames what a full build does."""

import shutil
from dataclasses import replace

import pytest

from reportgen import pipeline, quick, readers, report
from reportgen.compare import compare
from reportgen.model.names import name_ranks
from reportgen.model.settings import Settings, Thresholds
from reportgen.model.tables import results
from reportgen.simulate import HostStall, Job, SlowCompute, UnevenWork, write_captures

JOB = Job(tp=1, dp=8, pp=1, steps=2, microbatches=3, layers=1, detail="kernels")


def read(folder, **settings):
    return pipeline.analyse([folder], Settings(jobs=1, cache=False, **settings), lambda outcomes, _: outcomes)


def in_depth(run):
    return {origin.rank for origin in run.inputs if not origin.summary_only}


@pytest.fixture
def quickly(tmp_path):
    def run(**changes):
        write_captures(replace(JOB, **changes), tmp_path)
        return read(tmp_path, quick=True)

    return run


@pytest.mark.parametrize("form", ["text", "db"])
def test_the_culprit_and_a_few_peers_are_read_in_depth(quickly, form):
    run = quickly(form=form, detail="trace", faults=(HostStall(5, 20_000, "data-loading"),))
    first = run.findings[0]
    assert (first.kind, first.ranks, first.idle_cause) == ("slow-rank", (5,), "data-loading")
    assert 5 in in_depth(run)
    assert 2 <= len(in_depth(run)) <= 4
    assert set(run.tables["kernel_work"]["rank"]) == in_depth(run)
    assert not [warning for warning in run.warnings if warning.loss]


def test_the_report_says_which_ranks_were_read_in_depth(quickly):
    run = quickly(pp=2, dp=4)
    assert len(in_depth(run)) == 2
    assert f"memory only of {name_ranks(sorted(in_depth(run)))}. Of the other 6 ranks" in report.render(run)


def test_uneven_work_behind_an_unrecorded_barrier_is_found(quickly):
    run = quickly(microbatches=8, hidden_barrier=True, faults=(UnevenWork(0.2),))
    assert run.findings[0].kind == "uneven-work"
    assert len(in_depth(run)) < 8


def test_overlap_that_only_one_rank_shows_is_not_uneven_work(quickly, tmp_path):
    run = quickly(tp=2, dp=2, pp=2, layers=2, overlap=True)
    assert [each.kind for each in run.findings] == [each.kind for each in read(tmp_path).findings]


def test_a_rank_with_a_damaged_summary_is_read_whole(tmp_path):
    write_captures(replace(JOB, dp=4, faults=(SlowCompute(0, 1.3),)), tmp_path)
    for file in tmp_path.rglob("step_trace_time.csv"):
        file.write_text("Step,Comp")
    run = read(tmp_path, quick=True)
    assert in_depth(run) == {0, 1, 2, 3}
    assert run.findings[0].ranks == (0,)


def test_a_format_with_no_summaries_is_read_whole(samples, tmp_path):
    shutil.copytree(samples / "data/jobs/bert-h100", tmp_path / "job")
    run = read(tmp_path, quick=True)
    assert in_depth(run) == set(run.info.ranks)


def test_only_a_long_build_is_advised_to_be_quick(tmp_path):
    write_captures(replace(JOB, dp=2), tmp_path)
    with readers.unpacking() as unpacker:
        sources = list(readers.discover([tmp_path], unpacker).sources)
    assert not quick.is_advisable(sources * 10, Settings(jobs=2))
    assert quick.is_advisable(sources * 2000, Settings(jobs=2))
    assert not quick.is_advisable(sources * 2000, Settings(jobs=2, quick=True))


def test_a_quick_build_differs_in_nothing_from_a_full_one_of_the_same_captures(quickly, tmp_path):
    run = quickly(dp=4, detail="trace")
    compared = compare(read(tmp_path), run, Thresholds())
    assert compared[results.COMPARISON_WATERFALL]["change_us"].abs().max() < 1


def test_a_cause_of_idle_time_that_all_ranks_share_is_named_and_priced(quickly, tmp_path):
    run = quickly(detail="trace", faults=tuple(HostStall(rank, 20_000) for rank in range(8)))
    first, full = run.findings[0], read(tmp_path)
    assert (first.kind, first.cause) == ("host-bound", "data-loading")
    assert first.saving_us == pytest.approx(3 * 20_000, rel=0.1)
    assert [each.action for each in run.plan] == [each.action for each in full.plan]
    assert set(run.tables["idle"]["rank"]) == in_depth(run) != set(range(8))
