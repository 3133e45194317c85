"""axe-core on every page. The walk also checks that each page draws."""

import pytest

from reportgen import report
from reportgen.compare import compare
from reportgen.model.settings import Thresholds
from reportgen.report import pages
from tests.captures import analysed, capture, span
from tests.report.axe import violations
from tests.report.reader import NARROW_AND_DARK, report_of

MODES = pytest.mark.parametrize(
    "options", [{}, NARROW_AND_DARK | {"locale": "zh-CN"}], ids=["wide-light-en", "narrow-dark-zh"]
)


@MODES
def test_every_page_of_the_demo_is_accessible(read, demo, options):
    reader = read(demo, **options)
    found = {}
    for page in reader.every_page():
        found[page] = violations(reader.page)
        # axe-core walks hidden pages too, so the drawings that it has checked would slow every later run.
        reader.page.locator(f"#{page} svg").evaluate_all("all => all.forEach(svg => svg.replaceChildren())")
    assert reader.page.locator("html").get_attribute("lang") == options.get("locale", "en")[:2]
    assert len(found) == len(report.PAGES)  # all but Compare, and Inputs
    assert found == {page: [] for page in found}


@MODES
def test_a_comparison_and_its_warnings_are_accessible(read, options):
    def run(slowest_us):
        times = enumerate([100, slowest_us])
        return analysed(*(capture(rank, [span(0, time)], origin={"world_size": 3}) for rank, time in times))

    reader = read(
        report_of(compare(run(100), run(150), Thresholds()), pages.verdict, pages.compare), **options
    )
    for page in ("verdict", "compare"):
        assert reader.open(f"#{page}").get_attribute("id") == page
        assert violations(reader.page) == []
