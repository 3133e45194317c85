from reportgen.report import pages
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
