"""One file holds both languages. The link, or else the browser, chooses between them."""

import pytest

from reportgen.model.settings import Settings
from reportgen.pipeline import analyse
from reportgen.report.pages import breakdown, kernels, verdict
from reportgen.simulate import Job, SlowCompute, write_captures
from tests.report.reader import NARROW_AND_DARK, report_of

ENGLISH, CHINESE = ["Verdict", "Breakdown", "Kernels"], ["结论", "耗时拆解", "Kernel"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    write_captures(Job(tp=2, pp=1, dp=2, layers=1, microbatches=1, faults=(SlowCompute(1, 2),)), folder)
    return analyse([folder], Settings(jobs=1), lambda outcomes, _: outcomes)


@pytest.fixture(scope="module")
def html(run):
    return report_of(run, verdict, breakdown, kernels)


def shown(reader):
    return reader.page.get_attribute("html", "lang"), reader.page.locator("nav a:visible").all_inner_texts()


@pytest.mark.parametrize(
    ("locale", "fragment", "expected"),
    [
        ("zh-CN", "", ("zh", CHINESE)),
        ("en-GB", "", ("en", ENGLISH)),
        ("zh-CN", "#verdict?lang=en", ("en", ENGLISH)),
        ("zh-CN", "#verdict?lang=constructor", ("zh", CHINESE)),
    ],
)
def test_it_opens_in_the_language_of_the_link_or_else_of_the_browser(read, html, locale, fragment, expected):
    reader = read(html, locale=locale)
    reader.open(fragment)
    assert shown(reader) == expected


def test_the_switch_changes_headings_charts_tooltips_and_tables_and_keeps_the_view(read, html):
    reader = read(html)
    reader.open("#breakdown?rank=1")
    for heading, axis, column, part in (
        ("计算耗时", "每迭代耗时", "迭代耗时", "纯计算"),
        ("Compute per step", "Time per step", "Step time", "Compute only"),
    ):
        page = reader.click("[data-language]")
        assert heading in page.locator("h2").inner_text()
        assert axis in page.locator("[data-chart=ranks] .role-axis-title").all_text_contents()
        assert page.locator(".table[data-rows=ranks] th").nth(1).inner_text() == column
        assert page.locator(".table[data-rows=ranks] .current td").first.inner_text() == "1"
        page.locator("[data-chart=ranks] .role-mark path").first.hover()
        tooltip = reader.page.locator("#vg-tooltip-element").inner_text()
        assert column in tooltip
        assert part in tooltip
    assert shown(reader) == ("en", ENGLISH)


def test_links_and_back_keep_the_language(read, html):
    reader = read(html)
    reader.open("#verdict?lang=zh")
    reader.click("nav a[href='#kernels']")
    assert reader.page.url.endswith("#kernels?lang=zh")
    assert reader.page.title().startswith("Kernel")
    reader.click("[data-language]")
    assert shown(reader) == ("en", ENGLISH)
    for page in ("kernels", "verdict"):
        reader.page.go_back()
        reader.page.wait_for_selector(f"html[lang=zh][data-ready={page}]", state="attached")
        assert shown(reader) == ("zh", CHINESE)


def test_captions_name_what_is_chosen_in_the_readers_language(read, html):
    reader = read(html, locale="zh-CN")
    for fragment, caption in (("#breakdown", "各迭代的卡均耗时"), ("#breakdown?rank=1", "卡 1 的各迭代耗时")):
        assert reader.open(fragment).locator("[data-show=steps] figcaption").inner_text().startswith(caption)
    assert reader.open("#kernels?family=matmul").locator(".crumb b").inner_text() == "矩阵乘"


def test_without_scripts_the_page_is_in_the_language_that_it_was_built_in(read, run):
    reader = read(report_of(run, verdict, language="zh"), java_script_enabled=False)
    reader.page.goto(reader.url)
    assert reader.page.get_attribute("html", "lang") == "zh"
    text = reader.page.locator("body").inner_text()
    assert "数据覆盖范围" in text
    assert "Coverage" not in text


def test_a_download_keeps_its_english_column_names(read, html):
    reader = read(html, locale="zh-CN")
    table = reader.open("#breakdown").locator(".table[data-rows=ranks]")
    with reader.page.expect_download() as download:
        table.get_by_text("CSV").click()
    assert download.value.path().read_text(encoding="utf-8-sig").startswith('"rank","step_time_us",')
    assert download.value.suggested_filename == "各卡数据.csv"


def test_short_chinese_labels_take_one_line_on_a_narrow_screen(read, html):
    reader = read(html, locale="zh-CN", **NARROW_AND_DARK)
    reader.open("#breakdown")
    heights = reader.page.locator(".table[data-rows=steps] th button").evaluate_all(
        "labels => labels.map(label => label.offsetHeight)"
    )
    assert len(heights) > 3
    assert max(heights) < 2 * 13.5  # the font's size
