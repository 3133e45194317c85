"""An open rank: its events, the search, the links that lead in, and the download."""

import gzip
import json
import re
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qsl, quote

import msgspec
import pytest

import reportgen
from reportgen.model.run import Finding, Instance
from reportgen.report.pages import host, timeline
from reportgen.report.timeline.budget import TAG_BYTES, with_tiles
from reportgen.report.timeline.detail import with_tiles_from_detail
from tests import traces
from tests.captures import analysed, capture, span
from tests.report.reader import NARROW_AND_DARK, report_of

PLOT, PANEL = ".timeline-plot", ".timeline-panel"
HOSTILE = "<img src=x onerror=alert(1)></script>"
LINKS = """links => links.filter(link => link.checkVisibility() || link.closest(".findings")).map(link => link.hash)"""
FOLLOW = """async links => {
  const drawn = async () => {
    for (const start = Date.now(); !document.documentElement.dataset.ready; await new Promise(go => setTimeout(go)))
      if (Date.now() - start > 10_000) throw new Error(`${location.hash} is never drawn`);
  };
  const missed = [];
  for (const link of links) {
    for (const fragment of ["#inputs?away", link]) {
      delete document.documentElement.dataset.ready;
      location.hash = fragment;
      await drawn();
    }
    const keys = new URLSearchParams(link.split("?")[1]);
    const wanted = { range: ".timeline-selected", collective: ".timeline-member", rank: ".lane.current > rect" };
    const target = document.querySelector(wanted[Object.keys(wanted).find(key => keys.has(key))] ?? ".lane > rect");
    const box = target?.getBoundingClientRect();
    const top = box && document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    if (!top?.closest(".timeline-lanes") || document.querySelector("#timeline .refused")) missed.push(link);
  }
  return missed;
}"""


def two_launches():
    """aten::linear launches a GEMM at 20 µs that runs from 100 to 300; then an operator of a hostile name does."""
    host_ops = [
        span(0, 60, name="aten::linear"),
        span(20, 30, name="cudaLaunchKernel", kind="runtime"),
        span(400, 500, name=HOSTILE),
    ]
    gemm = {
        "name": "sm90_GEMM",
        "type": "aten::mm",
        "input_shapes": "1000,1000;1000,1000",
        "input_dtypes": "BF16;BF16",
    }
    kernels = [
        span(100, 300, stream=7, launch=20, launch_thread=1, **gemm),
        span(600, 1000, stream=7, launch=410, launch_thread=1, name=HOSTILE),
    ]
    return analysed(capture(0, kernels, host_ops=host_ops, origin={"platform": "gpu"}))


@pytest.fixture(scope="module")
def small():
    return report_of(two_launches(), timeline)


def place(reader, track, part):
    box = reader.page.locator("canvas").nth(track).bounding_box()
    return box["x"] + part * box["width"], box["y"] + 8


def keys_of(reader):
    return dict(parse_qsl(reader.page.evaluate("location.hash").partition("?")[2]))


def panel(reader):
    return " ".join(reader.page.locator(PANEL).inner_text().split())


def test_a_click_selects_a_kernel_with_its_rate_and_launch_and_the_link_keeps_it(read, small):
    reader = read(small)
    shown = reader.open("#timeline")
    alphas = shown.locator("canvas").last.evaluate(
        "c => { const row = c.getContext('2d').getImageData(0, 1, c.width, 1).data;"
        "  return [0.05, 0.25, 0.45, 0.95].map(x => row[4 * Math.floor(x * c.width) + 3]) }"
    )
    assert alphas == [0, 255, 0, 255]
    reader.page.mouse.click(*place(reader, 1, 0.2))
    reader.page.reload()
    assert reader.drawn().locator(".timeline-launch").count() == 1
    for fact in (
        "sm90_GEMM",
        "Duration 200 µs",
        "1000×1000, 1000×1000",
        "10 TFLOPS",
        "Launch to start 80 µs",
    ):
        assert fact in panel(reader)
    assert "aten::linear \u203a cudaLaunchKernel" in panel(reader)

    reader.page.mouse.click(*place(reader, 1, 0.8))
    assert f"{HOSTILE} Duration 400 µs" in panel(reader)
    assert HOSTILE in reader.page.get_by_role("tooltip", include_hidden=True).text_content()
    assert shown.locator("img").count() == 0


def test_the_keyboard_reaches_every_event_and_sums_a_range(read, small):
    reader = read(small)
    plot = reader.open("#timeline").locator(PLOT)
    steps = {
        "Enter": HOSTILE,
        ",": "aten::linear",
        "ArrowDown": "cudaLaunchKernel",
        "]": "aten::mm",
        "f": "aten::mm",
    }
    for key, name in steps.items():
        plot.press(key)
        assert panel(reader).startswith(name)
    assert [float(keys_of(reader)[key]) + 100 for key in ("from", "to")] == [80, 320]
    for key in "0r":
        plot.press(key)
    assert "2 kernels and copies of the open ranks run for 600 µs" in panel(reader)
    plot.press("/")
    reader.page.keyboard.type("gemm\n")
    assert panel(reader).startswith("aten::mm")
    assert (keys_of(reader)["find"], reader.page.locator("[data-matches]").inner_text()) == ("gemm", "1 of 1")


def test_a_tap_selects_a_pinch_zooms_and_a_finger_selects_a_range(read, small):
    reader = read(small, has_touch=True, **NARROW_AND_DARK)
    reader.open("#timeline").locator("canvas").last.scroll_into_view_if_needed()
    session = reader.page.context.new_cdp_session(reader.page)

    def touch(*moments):
        for moment, parts in enumerate(moments):
            points = [dict(zip("xy", place(reader, 1, part), strict=True)) for part in parts]
            session.send(
                "Input.dispatchTouchEvent",
                {"type": "touchMove" if moment else "touchStart", "touchPoints": points},
            )
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    touch([0.2])
    assert panel(reader).startswith("aten::mm")
    reader.page.locator(PANEL).get_by_role("button", name="Clear").click()
    reader.page.get_by_role("button", name="Select a range").click()
    touch([0.2], [0.4], [0.7])
    assert re.search(r"2 kernels .* run for (19\d|20\d) µs", panel(reader))
    reader.page.locator(PANEL).get_by_role("button", name="Clear").click()  # on a phone it covers the track
    touch([0.4, 0.6], [0.3, 0.7], [0.1, 0.9])
    assert float(keys_of(reader)["to"]) - float(keys_of(reader)["from"]) == pytest.approx(250, rel=0.05)


def raw_names(file):
    trace = json.loads(gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes())
    events = trace if isinstance(trace, list) else trace["traceEvents"]
    unshown = ("gpu_user_annotation", "enqueue", "dequeue")
    return Counter(each["name"] for each in events if each["ph"] == "X" and each.get("cat") not in unshown)


@pytest.mark.parametrize(
    ("name", "file", "texts"),
    [
        ("jobs/qwen-h100", "*.json*", ["Vectorized_Elementwise_kernel", "aten::mul", "cudaLaunchKernel"]),
        ("jobs/bert-h100", "*.json*", ["gemm", "aten::linear", "cudalaunchkernel"]),
        ("ascend/text-level2", "trace_view.json", ["_MatMul", "aten::view", "AscendCL@aclnn"]),
    ],
)
def test_a_search_finds_as_many_as_the_raw_file_holds(read, samples, built, reported, name, file, texts):
    names = raw_names(min((samples / "data" / name).rglob(file)))
    reader, info = read(reported(name)), built(name).info
    for text in texts:
        views = (f"#timeline?rank={info.ranks[0]}&step={step}&find={quote(text)}" for step in info.steps)
        found = sum(
            int(reader.open(view).locator("[data-matches]").get_attribute("data-matches")) for view in views
        )
        assert 0 < found == sum(count for each, count in names.items() if text.lower() in each.lower()), text


@pytest.mark.parametrize("name", ["demo", "jobs/qwen-h100", "jobs/resnet-no-workers", "ascend/four-rank"])
def test_every_link_into_the_timeline_finds_its_target_in_view(read, request, name):
    reader = read(
        request.getfixturevalue("demo") if name == "demo" else request.getfixturevalue("reported")(name)
    )
    reader.open()
    links = {
        page: reader.open(page).locator("a[href^='#timeline']").evaluate_all(LINKS)
        for page in reader.page.locator("nav a").evaluate_all("links => links.map(link => link.hash)")
    }
    assert all(links[page] for page in ("#verdict", "#overall", "#kernels"))
    assert reader.page.evaluate(FOLLOW, sorted({link for own in links.values() for link in own})) == []


@pytest.mark.parametrize("name", ["jobs/qwen-h100", "ascend/four-rank"])
def test_the_download_builds_into_as_many_kernels(read, built, reported, tmp_path, name):
    reader = read(reported(name))
    reader.open("#timeline")
    with reader.page.expect_download() as download:
        reader.page.get_by_role("button", name="Download for Perfetto").click()
    download.value.save_as(tmp_path / "in" / download.value.suggested_filename)
    again, run = traces.analysed(tmp_path / "in"), built(name)
    ours, theirs = (
        each.tables["operators"].groupby("rank")[["count", "total_us"]].sum() for each in (run, again)
    )
    assert theirs["count"].to_dict() == ours["count"].to_dict()
    assert theirs["total_us"].to_dict() == pytest.approx(ours["total_us"].to_dict())


def test_the_budget_goes_to_links_then_a_peer_and_the_page_says_what_is_left_out(read):
    def rank(number):
        kernels = [span(10, 20, launch=1, launch_thread=1), span(30, 90 + number, launch=29, launch_thread=1)]
        return capture(number, kernels, [span(95, 100, key="a")], host_ops=[span(0, 30, name="op")])

    run = analysed(*map(rank, range(6)))
    data = run.tables["tiles"]["data"].tolist()
    finding = Finding(
        kind="a", severity="high", ranks=(5,), title="", link="", instance=Instance(5, -1, 0, 1)
    )
    tiles = run.tables["tiles"].assign(key=range(6), size_bytes=300)
    gaps = run.tables["idle_gaps"]
    tables = run.tables | {"tiles": tiles, "idle_gaps": gaps[gaps["rank"] == 0]}
    run = msgspec.structs.replace(run, findings=(finding,), tables=tables)

    def within(count):
        return with_tiles(run, data.__getitem__, (count + 0.5) * (400 + TAG_BYTES) / 1e6)

    held = [within(count).tables["tiles"].dropna(subset="data")["rank"].tolist() for count in range(4)]
    assert held == [[], [5], [0, 5], [0, 2, 5]]
    assert host.page(within(1)).data["gaps"]["link"].isna().all()
    reader = read(report_of(within(3), timeline))
    shown = reader.open("#timeline")
    note = " ".join(shown.locator("[data-left-out]").inner_text().split())
    assert re.search("holds 3 of 6 tiles. It has none for ranks 1, 3, 4. timeline_mb = 1 ", note)
    assert shown.locator(".lane:has(.lane-opener)").count() == 3
    for number, opened in ((5, 1), (2, 2), (1, 2), (5, 1)):
        shown = reader.click(f".lane[data-rank='{number}'] .lane-name")
        assert shown.locator(".lane:has(.track)").count() == opened


def test_a_run_of_an_earlier_release_draws_the_events_that_it_has(read):
    run = reportgen.load(Path(__file__).parent.parent / "archive" / "second-release" / "run")
    rank, step, name = run.tables["detail"].iloc[0][["rank", "step", "name"]]
    own = (
        run.tables["detail"].query("rank == @rank and step == @step")["name"].str.contains(name, regex=False)
    )
    shown = read(report_of(with_tiles_from_detail(run), timeline)).open(
        f"#timeline?rank={rank}&step={step}&find={name}"
    )
    assert shown.locator("[data-matches]").get_attribute("data-matches") == str(own.sum())
    assert "An earlier release saved this run" in shown.inner_text()
