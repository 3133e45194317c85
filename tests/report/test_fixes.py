"""The table of what each fix would save."""

import msgspec
import pytest

from reportgen.model.run import Finding
from reportgen.report.fixes import fixes_of
from reportgen.report.pages import breakdown, timeline
from tests.captures import analysed, capture, span
from tests.planned import planned_run
from tests.report.reader import report_of

STRAGGLER = Finding(
    kind="slow-rank", severity="high", title="Slow.", fix="Fix rank 3", saving_us=200, link="#layout?rank=3"
)


@pytest.mark.parametrize("page", [breakdown, timeline])
def test_a_fix_is_listed_whichever_page_holds_its_evidence(read, page):
    run = msgspec.structs.replace(analysed(capture(0, [span(0, 1000)], [])), findings=(STRAGGLER,))
    row = read(report_of(run, page)).open().locator("[data-rows=fixes] tbody tr")
    assert row.inner_text().split()[:5] == ["Fix", "rank", "3", "200", "µs"]


def test_the_plans_changes_are_priced_alone_and_stand_for_their_findings():
    launches = Finding(
        kind="host-bound",
        severity="high",
        action="cuda-graphs",
        title="Launches.",
        saving_us=9000,
        link="#host",
    )
    fixes = fixes_of(planned_run(findings=(launches, STRAGGLER)))
    assert list(zip(map(str, fixes["fix"]), fixes["saving_us"], strict=True)) == [
        ("Use bf16", 100_000 - 50_000),
        ("Use a graph", 100_000 - 90_000),
        ("Fix rank 3", 200),
    ]
