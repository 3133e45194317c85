"""The built site, served from a sub-path on loopback."""

import shutil
import unicodedata
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from playwright.sync_api import expect

from reportgen.portal import publish
from tests.archive.test_portal_runs import save_run
from tests.report.axe import violations

expect.set_options(timeout=20_000)

MARKUP = (
    '../zebra </title><img src=x onerror=alert(1)> "\\ *a* [b](c) | `d` &lt; {: #e} {{ f }} --- g: !!h 训练'
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("www")
    runs = [save_run(root / f"day{day}", "llama", day, 1000 + 200 * (day >= 7)) for day in range(1, 10)]
    runs.append(save_run(root / "untimed", "llama", 12, None))
    runs.append(save_run(root / "tagged", "qwen", tags={"commit": "walrus"}, simulated=True))
    runs.append(save_run(root / "markup", MARKUP, words=MARKUP, tags={MARKUP: MARKUP}))
    runs.append(save_run(root / "chinese", "通义千问训练", tags={"commit": "c0ffee9"}))
    publish(runs, root / "portal")
    return root


@pytest.fixture(scope="module")
def origin(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def page(browser, origin):
    """The test fails on any error, missing file or outside request."""
    problems = []

    def refuse(route):
        problems.append(route.request.url)
        route.abort()

    with browser.new_context(base_url=origin) as context:
        context.route(lambda url: not url.startswith(f"{origin}/"), refuse)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("response", lambda reply: reply.status < 400 or problems.append(reply.url))
        yield page
    assert [problem for problem in problems if not problem.endswith("/favicon.ico")] == []


def search(page, word):
    page.goto("/portal/site/")
    page.get_by_role("textbox", name="Search").press_sequentially(word)
    return page.locator('.md-search-result__link[href*="/runs/"]').first


def follow_the_regression(page):
    page.get_by_role("article").get_by_role("link", name="llama", exact=True).first.click()
    expect(page.locator("reportgen-trend[data-ready]")).to_have_count(2)
    page.locator('.mark-symbol path[fill="var(--slower)"]').click()
    expect(page.locator("h1")).to_have_text("day7")


def mkdocs_build(folder):
    build(load_config(str(folder / "mkdocs.yml"), strict=True))


@pytest.mark.parametrize("words", ["walrus", "commit=walrus"])
def test_search_finds_a_run_by_its_tag(page, words):
    search(page, words).click()
    expect(page.locator("h1")).to_have_text("qwen · 2026-03-01 00:00 · simulated")
    page.get_by_role("link", name="Open the report").click()
    expect(page.locator("h1")).to_have_text("tagged")


def test_a_chinese_portal_can_be_searched_and_filtered(page, root):
    run = save_run(root / "straggler", tags={"commit": "walrus"}, words="卡 1 是慢卡。")
    publish([run], root / "chinese-portal", lang="zh")
    for word in ("walrus", "commit=walrus", "慢卡"):
        page.goto(f"/chinese-portal/site/?q={word}")
        expect(page.locator('.md-search-result__link[href*="/runs/"]').first).to_be_visible()
    page.goto("/chinese-portal/site/")
    assert violations(page) == []
    page.get_by_label("筛选运行记录").fill("zebra")
    expect(page.locator(".portal-filter")).to_contain_text("0 / 1")


def test_a_trend_point_leads_to_its_report(page):
    page.goto("/portal/site/")
    follow_the_regression(page)


def test_names_stay_text_on_pages_and_in_search(page):
    result = search(page, "zebra")
    expect(result.locator("h1")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    result.click()
    expect(page.locator("h1")).to_contain_text(MARKUP)
    expect(page.locator(".portal-tag")).to_have_text(f"{MARKUP}: {MARKUP}")
    for link in ("This job's trend", "All runs"):
        assert unicodedata.normalize("NFKC", page.title()).startswith(MARKUP)
        assert page.locator("img, article em").count() == 0
        page.get_by_role("link", name=link).click()
        expect(page.get_by_role("cell", name=MARKUP, exact=True).first).to_be_visible()
    assert page.locator("img, article em").count() == 0


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_each_kind_of_page_is_accessible(page, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto("/portal/site/")
    assert violations(page) == []
    page.get_by_role("article").get_by_role("link", name="llama", exact=True).first.press("Enter")
    expect(page.locator("reportgen-trend[data-ready]")).to_have_count(2)
    assert violations(page) == []
    page.get_by_role("link", name="2026-03-07").press("Enter")
    expect(page.locator("h1")).to_contain_text("2026-03-07")
    assert violations(page) == []


def test_plain_mkdocs_builds_the_same_site(root, tmp_path):
    copy = shutil.copytree(root / "portal", tmp_path / "portal", ignore=shutil.ignore_patterns("site"))
    mkdocs_build(copy)
    ours, theirs = (
        {path.relative_to(each) for path in each.rglob("*")} for each in (root / "portal/site", copy / "site")
    )
    assert {path.as_posix() for path in ours ^ theirs} == {".reportgen-files.json"}


def test_the_pages_work_inside_a_teams_site_with_directory_urls(page, root):
    shutil.copytree(root / "portal/docs", root / "team/docs/perf/profiles")
    (root / "team/mkdocs.yml").write_text("site_name: Team\ntheme: {name: material, font: false}\n")
    mkdocs_build(root / "team")
    page.goto("/team/site/perf/profiles/")
    follow_the_regression(page)


def test_trends_and_filters_work_under_instant_navigation(page, root, origin):
    shutil.copytree(root / "portal/docs", root / "instant/docs")
    theme = "{name: material, font: false, features: [navigation.instant]}"
    (root / "instant/mkdocs.yml").write_text(
        f"site_name: Team\nsite_url: {origin}/instant/site/\ntheme: {theme}\n"
    )
    mkdocs_build(root / "instant")
    page.goto("/instant/site/", wait_until="networkidle")
    page.evaluate("window.isSameDocument = true")
    for _ in range(2):
        page.get_by_role("article").get_by_role("link", name="llama", exact=True).first.click()
        expect(page.locator("reportgen-trend[data-ready]")).to_have_count(2)
        assert page.locator("reportgen-trend svg").first.bounding_box()["width"] > 500
        expect(page.locator(".portal-filter")).to_contain_text("10 of 10")
        page.get_by_role("link", name="All runs").click()
        expect(page.locator(".portal-filter")).to_contain_text("13 of 13")
    assert page.evaluate("window.isSameDocument")


@pytest.mark.parametrize("words", ["commit=c0ffee9", "commit=c0f", " C0FF ", "千问"])
def test_a_filter_finds_a_run_from_a_disk_and_stays_in_the_link(browser, root, words):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((root / "portal/site/index.html").as_uri())
        page.get_by_label("Filter runs").fill(words)
        page.reload()
        expect(page.locator("table").last.locator("tbody tr:visible")).to_contain_text(["通义千问训练"])
        expect(page.locator(".portal-filter")).to_contain_text("1 of 13")
        page.get_by_label("Filter runs").fill("")
        page.get_by_label("Job", exact=True).select_option("llama")
        expect(page.locator(".portal-filter")).to_contain_text("10 of 13")


@pytest.fixture(scope="module")
def pull_requests(root):
    """The address of a portal of one job with a long name."""
    tags = [{"pr": "1", "branch": "main"}, {"pr": "12", "branch": "main2"}, {"expr": "1", "pr": "34"}]
    runs = [
        save_run(root / f"pr{day}", "long_name_" * 12, day, tags=each) for day, each in enumerate(tags, 1)
    ]
    publish(runs, root / "pull-requests")
    return "/pull-requests/site/"


def test_a_whole_tag_in_the_filter_matches_only_itself(page, pull_requests):
    page.goto(pull_requests)
    for words, count in {"pr=1": 1, "pr: 12": 1, "pr=3": 0, "branch=main": 1, "branch=ma": 2}.items():
        page.get_by_label("Filter runs").fill(words)
        expect(page.locator(".portal-filter")).to_contain_text(f"{count} of 3")


@pytest.mark.parametrize("width", [1280, 390])
def test_a_long_name_leaves_the_tags_on_the_page(page, pull_requests, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(pull_requests)
    assert (
        max(
            tag.evaluate("tag => tag.getBoundingClientRect().right")
            for tag in page.locator(".portal-tag").all()
        )
        <= width
    )


def test_the_colours_follow_the_system_and_a_phone_shows_the_change(page):
    page.set_viewport_size({"width": 360, "height": 800})
    for system, scheme in (("light", "default"), ("dark", "slate")):
        page.emulate_media(color_scheme=system)
        page.goto("/portal/site/")
        expect(page.locator("body")).to_have_attribute("data-md-color-scheme", scheme)
    assert page.locator(".portal-change").evaluate_all(
        "all => all.every(each => each.getBoundingClientRect().right <= 360)"
    )


def test_a_report_leads_back_to_its_portal(browser, demo, tmp_path):
    (id_,) = publish([demo], tmp_path / "portal").added
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "portal/site/runs" / id_ / "report/index.html").as_uri())
        page.get_by_role("link", name="Portal").click()
        expect(page.get_by_role("link", name="All runs")).to_be_visible()
