import reportgen
from reportgen import pipeline
from reportgen.model.settings import Settings
from reportgen.report.pages import iterations
from reportgen.simulate.iterations import write_iterations
from tests.readers.test_step_trace import RUN, SLICE, packed, write
from tests.report.reader import report_of
from tests.traces import analysed


def test_simulated_stalls_are_outliers_and_a_finding(tmp_path, read):
    write_iterations(tmp_path / "in", 0)
    run = reportgen.build(tmp_path / "in", tmp_path / "out", jobs=1)
    rows = run.tables["iterations"]
    assert run.info.simulated
    assert not run.warnings
    assert set(rows["iteration"][rows["outlier"]]) == {10, 30, 33, 50}
    assert [(finding.kind, finding.severity) for finding in run.findings] == [("data-wait", "medium")]
    assert "iterations" in read(tmp_path / "out").visit_every_page()


def test_hosts_keep_their_device_zero_apart_and_ticks_are_not_microseconds(tmp_path, read):
    for host in "ab":
        write(tmp_path / "in" / host, {SLICE: packed(RUN)}, hostname=host, DeviceInfo=[])
    run = reportgen.build(tmp_path / "in", tmp_path / "out", jobs=1)
    assert list(run.tables["iterations"]["device_name"]) == ["device 0 of a", "device 0 of b"]
    assert run.tables["iterations"]["time_us"].isna().all()
    assert "500 ticks" in read(tmp_path / "out").open("#iterations").inner_text()


def test_a_long_run_is_thinned_and_keeps_its_outlier(tmp_path):
    ends = [[1, 4, 100 * n + 900 * (n >= 77_777), 2, n] for n in range(1, 100_001)]
    write(tmp_path / "in", {SLICE: packed([[1, 0, 0, 2, 1], *ends])})
    run = pipeline.analyse([tmp_path / "in"], Settings(jobs=1), lambda outcomes, _: outcomes)
    points = iterations.page(run).data["points"]
    assert len(points) <= iterations.POINTS_PER_SERIES
    assert list(points["iteration"][points["outlier"]]) == [77_777]


def test_the_real_trace_draws_again_from_its_saved_run(built, reported, tmp_path, read):
    run, out = (
        built("ascend/step-trace/two-device-timeline"),
        reported("ascend/step-trace/two-device-timeline"),
    )
    assert not run.warnings
    reportgen.build(out, tmp_path / "again")
    reader = read(tmp_path / "again")
    assert "iterations" in reader.visit_every_page()
    chosen = reader.open(run.findings[0].link).locator("[data-key=series] option:checked")
    assert chosen.text_content() == "device 0, model 2"


def test_the_heading_follows_the_chosen_model(tmp_path, read):
    markers = [[1, 0, 0, 2, 1], [1, 4, 900, 2, 1], [2, 0, 1000, 2, 1], [2, 4, 1200, 2, 1]]
    write(tmp_path / "in", {SLICE: packed(markers)}, DeviceInfo=[])
    reader = read(report_of(analysed(tmp_path / "in"), iterations))
    assert reader.open().locator("h2").inner_text() == "An iteration takes 900 ticks on device 0, model 1"
    shown = reader.open("#iterations?series=device+0%2C+model+2")
    assert shown.locator("h2").inner_text() == "An iteration takes 200 ticks on device 0, model 2"
