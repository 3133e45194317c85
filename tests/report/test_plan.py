from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from reportgen.cli.terminal import show_run
from reportgen.model.run import Check, Finding
from reportgen.report import plan
from reportgen.report.checks import blind_spots
from reportgen.report.pages import verdict
from reportgen.report.summary import run_summary
from tests.planned import GRAPHS, PRECISION, SNIPPET, planned_run
from tests.report.reader import report_of

LAUNCHES = Finding(kind="host-bound", severity="high", action="cuda-graphs", title="Launches.", link="#host")
STRAGGLER = Finding(
    kind="slow-rank",
    severity="high",
    is_located=True,
    title="Rank 3 is slow.",
    remedy="Swap it.",
    link="#layout",
)


def test_a_reader_ticks_a_set_and_copies_its_code(read):
    html = report_of(planned_run(findings=(LAUNCHES,)), verdict)
    reader = read(html, permissions=["clipboard-read", "clipboard-write"])
    page = reader.open()

    def last_step():
        return " ".join(reader.drawn().locator("[data-slot=last]").inner_text().split())

    assert last_step() == "≥ 20 ms"
    page.get_by_label("Use bf16").press("Space")
    reader.page.wait_for_url("**#verdict?plan=2")
    assert last_step() == "≥ 90 ms"
    assert page.locator("[data-slot=saving]").last.inner_text().split() == ["≤", "10", "ms"]
    reader.open("#verdict?plan=1")
    assert last_step() == "50 ms"
    assert not page.get_by_label("Use a graph").is_checked()

    page.get_by_role("button", name="Copy").click()
    page.get_by_role("button", name="Copied").wait_for()
    assert reader.page.evaluate("navigator.clipboard.readText()") == SNIPPET
    page.get_by_role("link", name="In the plan: Use a graph").click()
    assert reader.page.evaluate("[document.activeElement.id, location.hash]") == [
        "change-2",
        "#verdict?plan=1",
    ]


def test_the_plan_is_plain_html_and_replaces_the_chart_of_fixes():
    findings = (replace(LAUNCHES, saving_us=1), replace(STRAGGLER, saving_us=2))
    with_plan, without = (
        report_of(planned_run(actions, findings=findings), verdict) for actions in ((PRECISION, GRAPHS), ())
    )
    assert "≥ 20 ms" in with_plan
    assert "These times leave a finding unfixed: Rank 3 is slow." in with_plan
    for older in ("What if", "Savings overlap"):
        assert older in without
        assert older not in with_plan


def test_actions_outside_the_plan_are_priced_alone():
    said = [tuple(map(str, each)) for each in plan.left_out(planned_run())]
    assert said == [("tf32", "saves 30 ms"), ("pin-memory", "saves nothing")]


@pytest.mark.parametrize(
    ("unprofiled_us", "is_measured", "said"),
    [(95_000, False, ""), (80_000, False, "estimated at 80 ms."), (80_000, True, "measured at 80 ms.")],
)
def test_the_unprofiled_step_is_given_where_it_differs(unprofiled_us, is_measured, said):
    notes = str(
        plan.notes(planned_run(unprofiled_step_time_us=unprofiled_us, unprofiled_is_measured=is_measured))
    )
    assert notes.endswith(said)
    assert bool(notes) == bool(said)


def test_stragglers_are_a_blind_spot_only_with_several_ranks():
    checks = tuple(
        Check(kind=kind, subject=kind, outcome="not-checkable") for kind in ("slow-rank", "slow-step")
    )
    assert blind_spots(planned_run(checks=checks)) == [checks[1]]
    assert blind_spots(planned_run(checks=checks, world_size=8)) == list(checks)


def test_a_name_in_a_snippet_cannot_end_its_code_block():
    snippet = "# my_op\n```\n<b>bold</b>\n````"
    tokens = MarkdownIt().parse(run_summary(planned_run((replace(PRECISION, snippet=snippet),))))
    assert [token.content for token in tokens if token.type == "fence"] == [snippet + "\n"]


def test_the_terminal_gives_a_culprit_and_then_the_plan_with_its_code(capsys):
    show_run(planned_run(findings=(STRAGGLER, LAUNCHES)), Path("out"))
    out = capsys.readouterr().out
    wanted = [
        "What to try first: Swap it.",
        "1. Use bf16: saves 50 ms, for a step of 50 ms",
        SNIPPET.splitlines()[1],
        "2. Use a graph: saves at most 30 ms",
    ]
    assert sorted(wanted, key=out.index) == wanted
    assert "Launches" not in out
