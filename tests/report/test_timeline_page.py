import re
from urllib.parse import parse_qs

import msgspec
import numpy as np
import pandas as pd
import pytest

from reportgen.model.run import Finding
from reportgen.report.pages import timeline
from reportgen.report.timeline.lanes import HELD_LANES
from tests import traces
from tests.analysis.test_gate import serving
from tests.captures import analysed, capture, span
from tests.report.reader import report_of

PLOT = ".timeline-plot"


def late_arrival():
    """Rank 0 waits from 200 to 800 µs for rank 1, which stalls for a while; rank 2 lists no kernels."""
    return analysed(
        capture(0, [span(0, 200)], [span(200, 1000, key="a")]),
        capture(1, [span(0, 400), span(600, 900)], [span(800, 1000, key="a")]),
        capture(2, [], [span(500, 1000, key="a")]),
    )


def with_tables(run, **tables):
    return msgspec.structs.replace(run, tables=run.tables | tables)


def payload_size(html):
    return len(re.search(r'id="timeline".*?<script[^>]*>(.*?)</script>', html, re.DOTALL)[1])


def ranks_of(shown, selector):
    return [int(each.get_attribute("data-rank")) for each in shown.locator(selector).all()]


def point(reader, rank, part, down=0.5):
    """The place in a rank's lane that is `part` of the way across and `down` of the way down."""
    box = reader.page.locator(f".lane[data-rank='{rank}'] > rect").bounding_box()
    return box["x"] + part * box["width"], box["y"] + down * box["height"]


def painted(reader, *place):
    return reader.page.evaluate(
        "([x, y]) => document.elementFromPoint(x, y).classList[0]", list(point(reader, *place))
    ).removeprefix("lane-")


def window(reader):
    reader.drawn()
    keys = parse_qs(reader.page.evaluate("location.hash").partition("?")[2])
    return [float(keys[key][0]) for key in ("from", "to") if key in keys]


@pytest.fixture
def reader(read):
    reader = read(report_of(late_arrival(), timeline))
    reader.open("#timeline")
    return reader


def test_lanes_show_computing_wait_transfer_idle_overlap_and_the_unknown(reader):
    assert [painted(reader, 0, part) for part in (0.1, 0.5, 0.95)] == ["computing", "wait", "transfer"]
    assert painted(reader, 1, 0.5) == "idle"
    assert [painted(reader, 1, 0.85, down) for down in (0.2, 0.8)] == ["computing", "transfer"]
    assert painted(reader, 2, 0.4) == "unknown"


def test_a_merged_span_is_drawn_as_high_as_it_is_busy(read):
    reader = read(report_of(analysed(capture(0, [span(4 * i, 4 * i + 1) for i in range(5000)])), timeline))
    reader.open("#timeline")
    assert [painted(reader, 0, 0.9, down) for down in (0.15, 0.35)] == ["computing", "idle"]


def test_picking_a_collective_marks_its_members_and_names_the_last(reader):
    reader.page.mouse.move(*point(reader, 0, 0.5))
    assert "Wait 600\u00a0µs, transfer 200\u00a0µs" in reader.page.get_by_role("tooltip").inner_text()
    reader.page.mouse.click(*point(reader, 0, 0.5))
    shown = reader.drawn()
    assert ranks_of(shown, ".timeline-member") == [0, 1, 2]
    assert "Rank 1 arrived last" in shown.inner_text()
    assert "does not hold that collective" in reader.open("#timeline?collective=99").inner_text()


def test_buttons_keys_drags_and_the_wheel_move_the_window_in_the_link(reader):
    mouse, keyboard = reader.page.mouse, reader.page.keyboard

    def drag(start, end):
        mouse.move(*point(reader, 0, start))
        mouse.down()
        mouse.move(*point(reader, 0, end), steps=3)
        mouse.up()

    reader.click("[aria-label='Zoom in']")
    assert window(reader) == [250, 750]
    reader.page.locator(PLOT).press("ArrowRight")
    assert window(reader) == [375, 875]
    keyboard.press("0")
    assert window(reader) == []
    drag(0.2, 0.6)
    assert window(reader) == pytest.approx([200, 600], abs=3)
    drag(0.75, 0.25)
    assert window(reader) == pytest.approx([400, 800], abs=3)
    reader.page.reload()
    reader.drawn()
    assert [painted(reader, 1, part) for part in (0.25, 0.75)] == ["idle", "computing"]
    before = reader.page.url
    keyboard.down("Control")
    mouse.wheel(0, -200)
    reader.page.wait_for_url(lambda url: url != before)
    assert 400 < window(reader)[0] < window(reader)[1] < 800


def test_a_pipeline_group_shows_its_passes_and_arrows(read, demo):
    shown = read(demo).open("#timeline?rank=37&lanes=pp")
    assert ranks_of(shown, ".lane") == [5, 21, 37, 53]
    assert shown.locator(".lane[data-rank='53'] .pass").all_text_contents()[:4] == ["F0", "B0", "F1", "B1"]
    assert shown.locator(".timeline-arrow").count() >= 3 * shown.locator(".pass.forward").count() / 4
    assert payload_size((demo / "index.html").read_text(encoding="utf-8")) < 1_000_000


def test_the_critical_path_is_outlined_until_hidden(read):
    path = pd.DataFrame({"rank": [1, 0], "step": -1, "start_us": [0.0, 800], "end_us": [800.0, 1000]})
    reader = read(report_of(with_tables(late_arrival(), critical_path=path), timeline))
    assert reader.open("#timeline").locator(".timeline-path").get_attribute("d").count("Z") == 2
    assert reader.choose("path", "hidden").locator(".timeline-path").count() == 0


def test_unmatched_communication_is_neither_wait_nor_transfer(read):
    lone = capture(0, [span(0, 5)], [span(5, 10.5, group=None)], origin={"world_size": 2})
    reader = read(report_of(analysed(lone), timeline))
    reader.open("#timeline")
    assert painted(reader, 0, 0.75) == "undivided"


def test_unaligned_clocks_are_named():
    run = analysed(capture(0, [span(0, 9)]), capture(1, [span(5e6, 5e6 + 9)]))
    assert "2 sets: rank 0; rank 1" in report_of(run, timeline)


def test_the_last_to_arrive_survives_when_operators_are_left_out(monkeypatch):
    monkeypatch.setattr(timeline, "MOST_OPS", 2)
    short = [span(200 + 20 * i, 210 + 20 * i, key=f"b{i}") for i in range(3)]
    run = analysed(
        capture(0, [], [span(0, 100, key="a"), *short]), capture(1, [], [span(99, 100, key="a"), *short])
    )
    page = timeline.page(run)
    assert page.data["ops"]["length_us"].tolist() == [100, 1]
    assert page.data["rest"]["rank"].unique().tolist() == [0, 1]
    assert "The 6 shortest communication operators" in report_of(run, timeline)


def test_a_large_job_stays_light_and_opens_with_the_blamed_and_the_critical_ranks():
    run = analysed(*(capture(rank, [span(0, 9)], [span(9, 10, key="a")]) for rank in range(HELD_LANES + 9)))
    random = np.random.default_rng(0)

    def repeated(name):
        table = run.tables[name].loc[run.tables[name].index.repeat(1024)].reset_index(drop=True)
        starts = random.uniform(0, 1e7, len(table))
        return table.assign(start_us=starts, end_us=starts + random.uniform(1, 1e4, len(table)))

    ops = repeated("comm_ops")
    ops = ops.assign(collective=ops.index % 1024, waited_us=random.uniform(0, 1e3, len(ops)))
    path = pd.DataFrame({"rank": [101], "step": -1, "start_us": 0.0, "end_us": 10.0})
    tiles = run.tables["tiles"].iloc[:1]
    run = with_tables(
        run, compute_spans=repeated("compute_spans"), comm_ops=ops, critical_path=path, tiles=tiles
    )
    finding = Finding(kind="slow", severity="high", ranks=(103,), title="Slow", link="#timeline")
    run = msgspec.structs.replace(run, findings=(finding,))
    assert {101, 103} <= set(timeline.page(run).data["lanes"].query("opening")["rank"])
    html = report_of(run, timeline)
    assert f"holds {HELD_LANES} of {HELD_LANES + 9} ranks" in html
    assert payload_size(html) < 4_000_000


@pytest.mark.parametrize(
    ("name", "ranks", "unknown"), [("ascend/four-rank", 4, 2), ("kineto/dlrm-8rank", 8, 0)]
)
def test_real_captures_draw_and_a_listed_collective_marks_its_members(read, reported, name, ranks, unknown):
    reader = read(reported(name))
    shown = reader.open("#timeline")
    assert (shown.locator(".lane").count(), shown.locator(".lane-unknown").count()) == (ranks, unknown)
    shown = reader.click("[data-rows=listed] tr.pickable")
    assert shown.locator(".timeline-member").count() >= 2
    assert shown.locator(".timeline-last").count() == 1


def test_a_serving_step_is_the_slowest_only_of_its_phase(read, tmp_path):
    run = traces.analysed(serving(tmp_path / "trace.json", [205], [10] * 28 + [17]))
    reader = read(report_of(run, timeline))
    shown = reader.open()
    heading = shown.locator("h2:visible")
    assert heading.inner_text() == "Step 29 (decode), the slowest of its phase, takes 17 ms"
    assert "Of 30 steps, this page holds 24: the slowest of each phase." in shown.inner_text()
    reader.choose("step", "0")
    assert heading.inner_text() == "Step 0 (prefill) takes 205 ms"
