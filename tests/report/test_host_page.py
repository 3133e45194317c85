import pytest

from reportgen.report import pages
from tests.captures import analysed, capture, span
from tests.plan.loops import run_of
from tests.report.reader import report_of


def test_a_gap_leads_to_the_timeline_and_the_icicle_zooms(read, built):
    reader = read(report_of(built("jobs/resnet-no-workers"), pages.host, pages.timeline))
    assert "Data loading" in reader.open("#host").locator("h2").inner_text()
    blocks = reader.click(".icicle button[title^=backward]").locator(".icicle button")
    assert [blocks.nth(at).inner_text().split()[0] for at in range(3)] == [
        "Whole",
        "backward",
        "CudnnConvolutionBackward",
    ]
    timeline = reader.click("[data-rows=gaps] a")
    assert "Idle: Data loading" in timeline.locator(".timeline-panel").inner_text()
    assert timeline.locator(".lane > path[style*=data-loading]").count() == 1


def test_a_cause_that_the_job_lacks_still_has_its_label(read, tmp_path):
    run = run_of(tmp_path, lambda loop: (loop.launch(100), loop.sync(), loop.work(500)))
    shown = read(report_of(run, pages.host)).open("#host?cause=data-loading")
    assert shown.locator(".crumb b").inner_text() == "Data loading"


@pytest.mark.parametrize(("gap_us", "words"), [(1, "is almost never idle"), (1000, "is idle for 1\u00a0ms")])
def test_only_idle_time_that_matters_is_the_heading(read, gap_us, words):
    run = analysed(capture(0, [span(0, 5000), span(5000 + gap_us, 10_000)], []))
    assert words in read(report_of(run, pages.host)).open().locator("h2").inner_text()
