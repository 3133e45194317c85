import csv

import altair as alt
import msgspec
import pytest

from reportgen import pipeline, report
from reportgen.layout import Layout
from reportgen.report.pages import overall, verdict
from reportgen.report.scope import ranks_within
from tests.captures import analysed, capture, span
from tests.report.reader import report_of


def test_the_demo_is_light(demo):
    assert (demo / "index.html").stat().st_size < 4_000_000


def test_every_chart_is_valid_vega_lite(demo_run):
    specs = [
        alt.TopLevelSpec.validate(msgspec.to_builtins(chart, enc_hook=str))
        for page in report.pages_of(demo_run)
        for chart in page.charts.values()
    ]
    assert len(specs) >= 10


@pytest.mark.parametrize("name", ["four-rank", "text-level2", "db-level2", "cluster-output", "msprof-db"])
def test_every_page_of_a_real_capture_draws(read, built, reported, name):
    run, out = built(f"ascend/{name}"), reported(f"ascend/{name}")
    assert ("memory" in read(out).visit_every_page()) == ("memory" in run.tables)


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("experts/hotspot", "experts"),
        ("experts/deployment", "experts"),
        ("kineto/dlrm-8rank", "timeline"),
        ("op-tables/straggler-AR", "communication"),
    ],
)
def test_every_page_of_other_real_inputs_draws(read, reported, name, page):
    assert page in read(reported(name)).visit_every_page()


def test_a_rank_shows_its_connections_and_a_group_its_members(read, demo):
    reader = read(demo)
    reader.open("#layout")
    shown = reader.click(".cell[data-rank='37']")
    assert {each.get_attribute("data-type") for each in shown.locator(".connection").all()} == {
        "tp",
        "dp",
        "pp",
    }
    assert "5, 21, 37, 53" in shown.locator(".group.type-pp").inner_text()
    shown = reader.click(".group.type-tp")
    labels = shown.locator(".member-bars .role-axis-label").first.locator("text").all_text_contents()
    assert labels == ["36", "37", "38", "39"]


def test_a_deep_link_reloads_to_the_same_view_and_back_works(read, demo):
    reader = read(demo)
    reader.open("#layout?rank=37&group=dp")
    reader.choose("step", "2")
    before = reader.choose("view", "ep-dp-pp").inner_text()
    assert "dp1-pp2: ranks 36-39" in before
    reader.page.reload()
    assert reader.drawn().inner_text() == before
    reader.page.go_back()
    reader.page.get_by_text("Rank 37 (dp1-pp2-tp1) ·").wait_for()


def test_the_chosen_rank_and_step_follow_to_other_pages(read, demo):
    reader = read(demo)
    reader.open("#layout?step=3")
    reader.page.get_by_label("Find rank").fill("21")
    reader.page.keyboard.press("Enter")
    reader.drawn()
    shown = reader.click("nav a[href='#overall']")
    assert [shown.locator(f"[data-key={key}]").input_value() for key in ("rank", "step")] == ["21", "3"]


def test_a_category_opens_its_kernels(read, demo):
    reader = read(demo)
    reader.open("#overall?rank=5")
    reader.click(".tree button[data-focus='Computing/Flash Attention']")
    kernels = list(csv.DictReader(reader.download_csv("Kernels").splitlines()))
    assert {kernel["type"] for kernel in kernels} == {"FlashAttentionScore", "FlashAttentionScoreGrad"}
    assert {kernel["slowest"] for kernel in kernels} == {"5"}


def test_tables_sort(read, demo):
    reader = read(demo)
    reader.open("#breakdown")
    shown = reader.click("[data-rows=ranks] th button[data-focus=computing_us]")
    assert shown.locator("[data-rows=ranks] tbody td").first.inner_text() == "5"


def test_the_verdict_reads_without_scripts(read, reported):
    reader = read(reported("ascend/four-rank"), java_script_enabled=False)
    reader.page.goto(reader.url)
    text = reader.page.locator("body").inner_text()
    assert all(
        fact in text
        for fact in ("810 ms", "PP2", "confirmed", "last pipeline stage", "saves at most", "ranks 0-3")
    )


def test_the_demo_names_a_culprit_that_communication_time_would_miss(read, demo, demo_run):
    run = demo_run
    assert run.findings[0].ranks == (5,)
    assert run.tables["breakdown"].groupby("rank")["communication_us"].mean().nsmallest(8).index.min() >= 48
    reader = read(demo)
    shown = reader.open()
    assert shown.locator(".cell.culprit").get_attribute("data-rank") == "5"
    assert "Fix straggler rank 5" in shown.locator("[data-widget=plan]").text_content()
    assert reader.click(".cell.culprit").locator(".cell.heat-6").get_attribute("data-rank") == "5"


def test_a_layout_draws_with_no_capture(read, tmp_path):
    pipeline.draw_layout(Layout.of(tp=2, cp=2, dp=4, pp=2, ep=2), tmp_path / "out")
    shown = read(tmp_path / "out").open("#layout?rank=0")
    assert shown.locator(".cell").count() == 32
    assert {"DP3", "CP1", "TP1", "EP1", "PP1"} <= set(shown.locator(".grid text").all_text_contents())


def test_a_long_name_takes_one_line_until_its_full_text_is_asked_for(read):
    name = f"void kernel<{'at::native::Functor, ' * 30}>"
    run = analysed(capture(kernels=[span(0, 9, name=name), span(9, 10, name="add")]))
    reader = read(report_of(run, overall))
    long, short = reader.open("#overall").locator("[data-title=Kernels] tbody tr").all()
    assert long.bounding_box()["height"] == pytest.approx(short.bounding_box()["height"], abs=1)
    reader.click("button:text-is('Full text')")
    assert long.bounding_box()["height"] > 2 * short.bounding_box()["height"]
    assert name in long.inner_text()


def test_the_first_screen_names_missing_ranks_and_the_simulated_input(read):
    marks = [{"path": "measured"}, {"path": "made-up", "simulated": True}]
    run = analysed(
        *(capture(r, [span(0, 9)], origin=mark | {"world_size": 4}) for r, mark in enumerate(marks))
    )
    reader = read(report_of(run, verdict), java_script_enabled=False)
    reader.page.goto(reader.url)
    missing, simulated = reader.page.locator("#verdict > .notice").all_inner_texts()
    assert "Ranks 2, 3 are missing." in missing
    assert ("made-up" in simulated, "measured" in simulated) == (True, False)
    assert reader.page.locator(".simulated").inner_text() == "Simulated data: 1 of 2 inputs"


def test_an_outlier_survives_when_ranks_are_left_out():
    run = analysed(*(capture(rank, [span(0, 20 if rank == 29 else 10)]) for rank in range(40)))
    assert 29 in ranks_within(run, 8)
