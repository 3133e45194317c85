"""The runner, and that one declaration is all that a new finding needs."""

import json

import pytest

import reportgen
from reportgen import analysis
from reportgen.analysis.rules import Context, Detection, Need, NotCheckable, rule, run_rules
from reportgen.messages import say
from reportgen.model.run import Finding, Run, RunInfo
from reportgen.model.tables import digested
from reportgen.report.fixes import fixes_of
from reportgen.store.old_findings import with_gain_types
from reportgen.store.saved import save
from tests.captures import assembled, capture, span

STEP_US = 1000
MOST_KERNELS = 1


@rule("many-kernels", say("kernel counts"), is_located=True)
def many_kernels(context):
    if context.job[digested.OPERATORS]["count"].sum() > MOST_KERNELS:
        title, fix = say("The job runs many kernels."), say("Run fewer kernels")
        yield Detection(title=title, fix=fix, ranks=[0], worth_us=400, is_saving=True, link="#kernels")


@pytest.fixture(scope="module")
def job():
    kernels = [span(0, STEP_US // 2, step=1), span(STEP_US // 2, STEP_US, step=1)]
    return assembled(capture(kernels=kernels, marks=[span(0, STEP_US, step=1)]))


def result_of(context, *yielded, **declared):
    return run_rules([rule("test", say("tests"), **declared)(lambda _: iter(yielded))], context)


def seen(**fields):
    return Detection(title=say("Seen."), link="#verdict", **fields)


def test_one_declaration_reaches_the_verdict_the_checks_the_fixes_and_the_saved_run(
    job, monkeypatch, tmp_path
):
    registered = (*analysis.OF_RANKS, lambda job: run_rules([many_kernels], Context(job)))
    monkeypatch.setattr(analysis, "OF_RANKS", registered)
    save(analysis.analyse(job, "throwaway"), tmp_path)
    run = reportgen.load(tmp_path)
    finding = run.findings[0]
    assert (finding.kind, finding.severity, finding.is_located) == ("many-kernels", "high", True)
    assert run.verdict.title == "The job runs many kernels."
    assert "from 1 ms to about 600 µs" in run.verdict.detail
    assert ("kernel counts", "finding") in [(check.subject, check.outcome) for check in run.checks]
    assert str(fixes_of(run)["fix"][0]) == "Run fewer kernels"
    assert (
        json.loads((tmp_path / "summary.json").read_text("utf-8"))["findings"][0]["gain_type"] == "estimate"
    )


@pytest.mark.parametrize(
    ("declared", "fields", "expected"),
    [
        ({}, {"worth_us": 60, "is_saving": True}, ("high", "estimate", 60, None)),
        ({}, {"worth_us": 60, "is_saving": True, "most_us": 30}, ("medium", "estimate", 30, None)),
        ({}, {"worth_us": 60, "change": "with no replay"}, ("high", "cost", None, 60)),
        ({"nature": "general"}, {"worth_us": 60, "is_saving": True}, ("medium", "bound", 60, None)),
        ({"gain_type": "bound"}, {"worth_us": 60}, ("high", "bound", None, 60)),
        ({"keeps_small": True}, {"worth_us": 10}, ("note", "cost", None, 10)),
        ({}, {}, ("note", None, None, None)),
    ],
)
def test_a_detection_is_priced_and_graded(job, declared, fields, expected):
    (finding,) = result_of(Context(job), seen(**fields), **declared).findings
    assert (finding.severity, finding.gain_type, finding.saving_us, finding.at_stake_us) == expected


def test_each_change_gets_its_own_replayed_saving(job):
    class Replayed(Context):
        def savings(self, changes):
            return [{"a": 100, "b": 200}[change] for change in changes]

    result = result_of(Replayed(job), seen(change="a"), seen(worth_us=50), seen(change="b"))
    assert [finding.saving_us for finding in result.findings] == [100, None, 200]


@pytest.mark.parametrize("fields", [{"worth_us": 10}, {"worth_us": 30, "least_severity": "high"}])
def test_what_is_too_small_leaves_the_check_clean(job, fields):
    result = result_of(Context(job), seen(**fields))
    assert (result.findings, result.checks[0].outcome) == ((), "clean")


def test_an_unmet_need_gives_its_reason_or_leaves_no_check(job):
    result = result_of(Context(job), seen(), needs=[Need(lambda _: False, say("no trace"))])
    assert (result.findings, result.checks[0].outcome, str(result.checks[0].note)) == (
        (),
        "not-checkable",
        "no trace",
    )
    result = result_of(Context(job), seen(), needs=[Need(lambda _: False)])
    assert (result.findings, result.checks) == ((), ())


def test_a_finding_outweighs_a_doubt_about_the_check(job):
    doubt = NotCheckable(say("few shapes"))
    assert result_of(Context(job), doubt).checks[0].outcome == "not-checkable"
    assert result_of(Context(job), doubt, seen()).checks[0].outcome == "finding"


@pytest.mark.parametrize(
    ("kind", "fields", "gain_type"),
    [
        ("slow-rank", {"saving_us": 5}, "estimate"),
        ("slow-rank", {"at_stake_us": 5}, "cost"),
        ("stage-imbalance", {"saving_us": 5}, "cost"),
        ("host-bound", {"saving_us": 5, "cause": "launch"}, "bound"),
        ("host-bound", {"saving_us": 5, "cause": "gc"}, "estimate"),
        ("device-stall", {"saving_us": 5, "cause": "gaps"}, "bound"),
        ("small-packets", {"at_stake_us": 5}, "bound"),
        ("memory-growth", {}, None),
    ],
)
def test_a_finding_of_an_earlier_release_gets_its_gain_type(kind, fields, gain_type):
    finding = Finding(kind=kind, severity="high", title="", link="", **fields)
    (completed,) = with_gain_types(Run(info=RunInfo(name="old"), findings=(finding,))).findings
    assert completed.gain_type == gain_type
    assert completed.is_located == (kind in ("slow-rank", "stage-imbalance"))
