import json
import shutil
from datetime import UTC, datetime

import markdown
import msgspec
import pandas as pd
import pytest
from typer.testing import CliRunner

from reportgen import ReportgenError, load, pipeline
from reportgen.cli.commands import app
from reportgen.compare import batch, compare
from reportgen.model.recorded import Loader, Recorded
from reportgen.model.settings import Settings, Thresholds
from reportgen.report.markdown import escape
from reportgen.report.pages.compare import page
from reportgen.report.summary import comparison_summary
from reportgen.simulate import Job, parse_fault, write_captures
from reportgen.store import saved
from reportgen.store.languages import in_english
from tests.traces import window, write


def analysed(path):
    return in_english(pipeline.analyse([path], Settings(jobs=1, cache=False), lambda outcomes, _: outcomes))


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    def run(*faults, **options):
        folder = tmp_path_factory.mktemp("job")
        job = {"tp": 2, "dp": 2, "pp": 1, "steps": 3, "seed": 1} | options
        write_captures(Job(faults=tuple(map(parse_fault, faults)), **job), folder)
        return analysed(folder)

    return run


@pytest.fixture(scope="module")
def base(simulated):
    return simulated(seed=0)


@pytest.fixture(scope="module")
def slow(simulated):
    return simulated("slow-compute:rank=3,factor=1.08,kernel=MatMul")


def compared(base, run):
    result = in_english(compare(base, run, Thresholds()))
    sums = result.tables["comparison_waterfall"][["old_us", "new_us"]].sum()
    assert sums.tolist() == pytest.approx([base.info.step_time_us, run.info.step_time_us], abs=0.01)
    return result


def with_info(run, **changes):
    return msgspec.structs.replace(run, info=msgspec.structs.replace(run.info, **changes))


def stored(run, folder):
    folder.mkdir()
    saved.save(run, folder)
    return str(folder)


def test_a_rerun_with_other_noise_is_within_noise(base, simulated):
    run = compared(base, simulated())
    assert run.comparison.verdict == "within-noise"
    assert "regression" not in [finding.kind for finding in run.findings]


def test_a_regression_is_traced_to_its_operator_and_rank(base, slow):
    run = compared(base, slow)
    top, finding = run.tables["comparison_operators"].iloc[0], run.findings[0]
    assert (finding.kind, finding.ranks, finding.cause) == ("regression", (3,), "compute")
    assert (top["status"], top["peak_rank"], top["by_count_us"]) == ("slower", 3, 0)
    assert run.comparison.step_time_change == pytest.approx(0.05, abs=0.01)
    assert "MatMul" in top["name"]
    assert top["name"] in finding.detail
    assert "slow-rank" in [each.kind for each in run.comparison.new_findings]
    assert run.verdict == slow.verdict


def test_a_fixed_straggler_is_named_too(base, slow):
    comparison = compared(slow, base).comparison
    assert (comparison.verdict, comparison.ranks) == ("faster", (3,))
    assert "slow-rank" in [each.kind for each in comparison.gone_findings]


@pytest.mark.parametrize(
    ("fault", "cause", "ranks"),
    [
        ("host-stall:rank=1,duration_us=9000", "host", (1,)),
        ("slow-link:src=0,dst=1,factor=4", "communication", ()),
        ("slow-host:host=0,factor=1.1", "compute", ()),
    ],
)
def test_each_kind_of_regression_gets_its_cause(base, simulated, fault, cause, ranks):
    finding = compared(base, simulated(fault)).findings[0]
    assert (finding.kind, finding.cause, finding.ranks) == ("regression", cause, ranks)


def test_more_calls_are_kept_apart_from_slower_calls(base):
    table = base.tables["operators"].astype({"name": "str"})
    doubled, renamed = table["name"].unique()[:2]
    table = pd.concat([table, table[table["name"] == doubled]]).replace({"name": {renamed: "Fused"}})
    run = compared(base, msgspec.structs.replace(base, tables=base.tables | {"operators": table}))
    rows = run.tables["comparison_operators"].set_index("name")
    assert rows.loc[[doubled, renamed, "Fused"], "status"].tolist() == ["slower", "vanished", "appeared"]
    assert rows.loc[doubled, "by_count_us"] == pytest.approx(rows.loc[doubled, "old_us"])
    assert rows.loc[doubled, "by_call_us"] == pytest.approx(0, abs=1e-6)


def test_other_sizes_and_platforms_compare_by_category_and_role_only(base, simulated):
    for other in (simulated(dp=1), with_info(base, platform="gpu")):
        run = compared(base, other)
        assert not {"comparison_ranks", "comparison_operators"} & set(run.tables)
        assert "by category and role only" in comparison_summary(run)


def test_another_layout_compares_operators_but_not_ranks(base, simulated):
    run = compared(base, simulated(dp=1, pp=2))
    assert "comparison_ranks" not in run.tables
    assert "peak_rank" not in run.tables["comparison_operators"]
    assert "Layout" in [setting.name for setting in run.comparison.settings]


def test_a_side_with_no_kernel_list_compares_computing_as_a_whole(base, simulated):
    run = compared(base, simulated(detail="summary"))
    assert run.tables["comparison_waterfall"]["part"].tolist().count("Computing") == 1
    assert "no kernel list for ranks 0-3" in run.comparison.caveats[0]


def test_comparing_again_replaces_the_comparison(base, slow):
    run = compared(with_info(slow, platform="gpu"), compared(base, slow))
    assert run.findings == slow.findings
    assert set(run.tables) == {*slow.tables, "comparison_waterfall"}


def test_the_gate_fails_and_the_report_outlives_its_baseline(base, slow, tmp_path):
    sides, out = [stored(base, tmp_path / "base"), stored(slow, tmp_path / "slow")], tmp_path / "out"
    assert "comparison" not in json.loads((tmp_path / "base" / "summary.json").read_text())
    for percent, status in (("50", 0), ("3", 1)):
        arguments = ["compare", *sides, "-o", str(out), "--fail-above", percent]
        assert CliRunner().invoke(app, arguments).exit_code == status
    summary = (out / "comparison.md").read_text()
    shutil.rmtree(sides[0])
    assert CliRunner().invoke(app, ["build", str(out), "-o", str(out)]).exit_code == 0
    assert (out / "comparison.md").read_text() == summary
    assert load(out).comparison.verdict == "slower"


def test_a_side_with_no_step_time_is_refused(base, tmp_path):
    untimed = stored(with_info(base, step_time_us=None, step_times_us=()), tmp_path / "untimed")
    result = CliRunner().invoke(app, ["build", untimed, "--baseline", untimed, "-o", str(tmp_path / "out")])
    assert isinstance(result.exception, ReportgenError)
    assert "untimed: does not show how long a step takes" in str(result.exception)


@pytest.mark.parametrize(
    "name", ["a|b", "<b>x</b>", "[a](b)", "*a* _b_ `c`", "1. a", "- a", "# a", "a\n\n> b"]
)
def test_names_stay_text_in_markdown(base, name):
    assert markdown.markdown(escape(name)) == f"<p>{escape(name)}</p>"
    run = compared(base, with_info(base, name=name, tuning={name: name}))
    assert comparison_summary(run).count(escape(name)) == 3


def test_a_real_host_stall_is_traced_to_its_rank(samples):
    run = compared(
        *(analysed(samples / "data" / "kineto" / name) for name in ("gloo-no-fault", "gloo-host-rank2"))
    )
    assert (run.findings[0].cause, run.findings[0].ranks) == ("host", (2,))


def test_two_captures_of_one_job_are_within_noise(samples):
    run = compared(*(analysed(samples / "data" / "ascend" / name) for name in ("text-level2", "db-level2")))
    assert run.comparison.verdict == "within-noise"
    assert "noise is unknown" in run.comparison.significance


def test_a_few_very_slow_steps_fail_the_gate(cli, few_pages, base, simulated, tmp_path):
    slow = simulated("slow-compute:rank=3,factor=10,steps=2+3")
    sides = stored(base, tmp_path / "base"), stored(slow, tmp_path / "slow")
    result = cli("compare", *sides, "--fail-above", 3, "--name", "nightly", "--tag", "commit=abc")
    run = load("report")
    assert (result.status, run.info.name, run.info.tags) == (1, "nightly", {"commit": "abc"})
    assert run.findings[1].remedy in result.out


def test_a_lone_slow_step_in_the_baseline_covers_no_regression(base):
    old, new = with_info(base, step_times_us=(100, 101, 99, 400)), with_info(base, step_times_us=(110,) * 4)
    comparison = in_english(compare(old, new, Thresholds())).comparison
    assert "longer than in the baseline once the slowest steps are capped" in comparison.title
    assert "The change is -37.1%. The gate judges +9.2%" in comparison.significance  # 110 against 100.75
    assert comparison.is_slower_by(9)


def test_a_finding_is_not_gone_because_its_rank_was_not_captured(slow, simulated):
    gone = compare(slow, simulated(missing_ranks=(3,)), Thresholds()).comparison.gone_findings
    assert slow.findings[0].ranks == (3,)
    assert not [finding for finding in gone if 3 in finding.ranks]


def test_a_capture_with_no_marks_is_not_compared_with_a_marked_one(tmp_path):
    for marked in (False, True):
        write(tmp_path / f"{marked}.json", window(0, [1, 2, 3, 4], marked=marked))
    with pytest.raises(ReportgenError, match="no step marks"):
        compare(analysed(tmp_path / "True.json"), analysed(tmp_path / "False.json"), Thresholds())


def test_the_summary_tells_two_runs_of_one_job_apart(base):
    old, new = (
        with_info(
            base, name="job", simulated=False, tags=tags, captured_at=datetime(2026, 3, day, tzinfo=UTC)
        )
        for day, tags in ((1, {"commit": "abc"}), (2, {"commit": "<b>"}))
    )
    assert (
        f"Run job ({escape('commit=<b>')}, captured 2026-03-02 00:00 UTC) "
        f"against job ({escape('commit=abc')}, captured 2026-03-01 00:00 UTC). The change"
    ) in comparison_summary(compared(old, new))


@pytest.mark.parametrize(("smaller", "had_the_rank"), [({"dp": 1}, False), ({"missing_ranks": (3,)}, True)])
def test_a_slow_rank_that_the_baseline_lacks_is_listed(slow, simulated, smaller, had_the_rank):
    comparison = compared(simulated(**smaller), slow).comparison
    assert [each.ranks for each in comparison.new_findings if each.kind == "slow-rank"] == [(3,)]
    assert (
        any("rank 3, so a finding there may not be new" in each for each in comparison.caveats)
        == had_the_rank
    )


def with_batch_size(run, size):
    recorded = Recorded(loader=Loader(batch_size=size))
    inputs = tuple(msgspec.structs.replace(origin, recorded=recorded) for origin in run.inputs)
    return msgspec.structs.replace(run, inputs=inputs)


def test_a_changed_batch_size_is_named(base):
    summary = comparison_summary(compared(with_batch_size(base, 16), with_batch_size(base, 32)))
    assert "Batch size of the data loader, from 16 to 32" in summary
    assert "The batch has changed" in summary
    assert batch.changes(base, with_batch_size(base, 32)) == ()


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ((4096, True), (8192, True), True),
        ((4096, False), (4000, False), True),
        ((4096, True), (4000, True), False),  # other padding
        ((4096, True), (8192, False), False),
        ((None, False), (8192, False), False),
    ],
)
def test_tokens_count_as_changed_only_where_that_is_sure(base, old, new, is_changed):
    runs = (
        with_info(base, tokens_per_step=count, tokens_are_inferred=inferred) for count, inferred in (old, new)
    )
    assert bool(batch.changes(*runs)) == is_changed


def test_a_real_larger_batch_shows_in_its_convolutions(samples):
    runs = (analysed(samples / "data/fixes/small-batch" / side) for side in ("before", "after"))
    assert [(each.old, each.new) for each in batch.changes(*runs)] == [("16", "128")]


@pytest.mark.parametrize(
    ("fault", "metric"),
    [
        ("host-stall:rank=2,duration_us=9000", "change_idle_us"),
        ("slow-compute:rank=3,factor=1.3", "change_computing_us"),
        ("slow-link:src=0,dst=2,factor=5", "change_exposed_communication_us"),
    ],
)
def test_the_rank_grid_opens_on_the_part_that_changed(base, simulated, fault, metric):
    faulty = simulated(fault)
    for old, new in ((faulty, base), (base, faulty)):
        assert page(compare(old, new, Thresholds())).context["first_metric"] == metric
