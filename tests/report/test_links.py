"""A link holds the whole view, and a finding's link lands on its evidence."""

import pytest
from playwright.sync_api import expect

from reportgen.report.pages import breakdown, communication, verdict
from reportgen.simulate import Job, SlowLink, write_captures
from tests.report.reader import NARROW_AND_DARK, report_of
from tests.traces import analysed, window, write

JOBS = """bert-h100 copies-only ddp-healthy ddp-loader-rank1 fsdp-backward-rank1 fsdp-healthy inductor lightllm-ep8
nanogpt-8rank pipeline-healthy pipeline-heavy-stage1 qwen-h100 resnet-no-workers sglang-prefill torchrec-allocator
torchrec-stall vllm-mixed-batch"""
EVIDENCE = {
    "slow-rank": ".lane.current",
    "stage-imbalance": ".lane.current",
    "pipeline-bubble": ".lane",
    "uneven-work": ".lane",
    "backlog": ".lane",
    "host-bound": "[data-chart=causes] svg",
    "device-stall": "[data-chart=causes] svg",
    "slow-step": "[data-chart=causes] svg, [data-chart=steps] svg",
    "exposed-communication": "[data-chart=ranks] svg",
    "unfused-chain": ".chain",
    "conversion": "[data-rows=shapes] tbody tr",
    "inefficient-kernel": "[data-rows=shapes] tbody tr",
    "slow-link": "[data-widget=matrix] svg",
    "expert-imbalance": ".expert-map svg",
    **dict.fromkeys(
        ["small-packets", "byte-alignment", "bandwidth-contention"], "[data-rows=flagged] tbody tr"
    ),
}


def follow_every_finding(reader, run):
    for place, finding in enumerate(run.findings):
        link = reader.open("#verdict").locator(".findings a.onward").nth(place)
        assert link.get_attribute("href") == finding.link
        link.dispatch_event("click")
        evidence = reader.drawn().locator(f"{EVIDENCE.get(finding.kind, 'figure svg')} >> visible=true").first
        expect(evidence, finding.link).to_be_in_viewport(ratio=0.2)


def test_each_finding_of_the_demo_lands_on_its_evidence(read, demo, demo_run):
    reader = read(demo)
    follow_every_finding(reader, demo_run)
    (bubble,) = (finding for finding in demo_run.findings if finding.kind == "pipeline-bubble")
    expect(reader.open(bubble.link).locator(".pass").first).to_be_in_viewport()


@pytest.mark.parametrize("name", JOBS.split())
def test_each_finding_of_a_real_job_lands_on_its_evidence(read, built, reported, name):
    follow_every_finding(read(reported(f"jobs/{name}")), built(f"jobs/{name}"))


def test_a_slow_link_lands_on_the_matrix_where_no_unrated_cell_is_filled(read, tmp_path):
    write_captures(Job(tp=4, pp=2, layers=1, microbatches=2, faults=(SlowLink(2, 3, 8),)), tmp_path / "job")
    run = analysed(tmp_path / "job")
    reader = read(report_of(run, verdict, communication), **NARROW_AND_DARK)
    reader.open()
    shown = reader.click(".findings details[open] a.onward")
    expect(shown.locator("[data-widget=matrix] svg")).to_be_in_viewport()
    fills = shown.locator("[data-widget=matrix] path[stroke-dasharray]").evaluate_all(
        "cells => cells.map(cell => cell.getAttribute('fill'))"
    )
    assert set(fills) == {"transparent"}
    shown.get_by_label("Filter Slowest links").fill(" 2 → 3 ")
    assert shown.locator("[data-rows=slowest] td:first-child").all_inner_texts()[0].split() == ["2", "→", "3"]


def test_a_tables_sort_and_filter_travel_in_the_link(read, demo):
    reader = read(demo)
    table = reader.open("#breakdown").locator(".table[data-rows=ranks]")
    table.get_by_role("button", name="Compute", exact=True).click()
    time = table.locator("tbody tr").first.locator("td").nth(2).inner_text()
    table.get_by_role("searchbox").fill(" ".join(time.split()))
    again = read(demo).open("#" + reader.page.url.partition("#")[2]).locator(".table[data-rows=ranks]")
    assert again.locator("tbody td:first-child").all_inner_texts() == ["5"]
    assert again.locator("th[aria-sort=descending]").inner_text() == "Compute"


def test_zooming_and_arrow_keys_add_no_history_and_back_restores_the_scroll(read, demo):
    reader = read(demo)
    for fragment, selector, key in (
        ("#timeline", ".timeline-plot", "+"),
        ("#layout?rank=0", ".grid svg", "ArrowRight"),
    ):
        shown = reader.open(fragment)
        length = reader.page.evaluate("history.length")
        for _ in range(2):
            shown.locator(selector).press(key)
            reader.drawn()
        assert not reader.page.url.endswith(fragment)
        assert reader.page.evaluate("history.length") == length
    reader.open("#breakdown")
    reader.page.evaluate("scrollTo(0, 900)")
    reader.page.locator("nav a[href='#inputs']").dispatch_event("click")
    reader.drawn()
    reader.page.go_back()
    reader.page.wait_for_selector("html[data-ready=breakdown]", state="attached")
    assert reader.page.evaluate("scrollY") == 900


def test_headings_follow_the_selection(read, demo, demo_run):
    reader = read(demo)
    overall = demo_run.tables["breakdown"].query("rank == 5 and step == 2").iloc[0]
    share = overall["computing_us"] / overall[["computing_us", "exposed_communication_us", "free_us"]].sum()
    heading = reader.open("#overall?rank=5&step=2").locator("h2").inner_text()
    assert heading.startswith(f"Rank 5, step 2: The NPU computes for {share:.1%}")
    assert reader.open("#timeline?step=2").locator("h2:visible").inner_text().startswith("Step 2")


def test_what_is_chosen_is_shown(read, demo):
    reader = read(demo)
    assert (
        reader.open("#breakdown?rank=61").locator(".table[data-rows=ranks] .current td").first.inner_text()
        == "61"
    )
    reader.open("#timeline?rank=37&lanes=pp")
    shown = reader.click("[data-rows=listed] tbody tr")
    assert shown.locator(".lane").count() == shown.locator(".timeline-member").count() > 1
    expect(shown.locator(".timeline-member").last).to_be_in_viewport()


def test_folding_keeps_the_colour_and_the_culprit(read, demo):
    reader = read(demo)
    shown = reader.open("#layout?metric=exposed_communication_us&rank=37")
    assert shown.locator(".connection path:not([clip-path])").count() == 0
    for view in shown.locator("[data-key=view] option").evaluate_all("all => all.map(each => each.value)")[
        1:
    ]:
        shown = reader.choose("view", view)
        assert shown.locator("[data-key=metric]").input_value().endswith("_exposed_communication_us")
        assert shown.locator(".cell.named").count() == 1


def test_gpu_collectives_are_listed_with_their_kind_and_size(read, reported):
    shown = read(reported("kineto/rccl-ddp-4rank")).open("#timeline")
    assert {"Kind", "Message size"} <= set(shown.locator("[data-rows=listed] th").all_inner_texts())


@pytest.mark.parametrize("key", ["ranks.sort=-computing_us", "ranks.filter=1"])
def test_a_link_that_arranges_a_table_opens_on_it_and_later_choices_stay_put(read, tmp_path, key):
    for rank in (0, 1):
        write(tmp_path / "in" / f"{rank}.json", window(0, [1, 2]), rank, 2)
    reader = read(report_of(analysed(tmp_path / "in"), breakdown))
    table = reader.open(f"#breakdown?{key}").locator(".table[data-rows=ranks]")
    expect(table).to_be_in_viewport(ratio=0.9)
    table.get_by_role("button", name="Idle", exact=True).click()
    reader.page.evaluate("scrollTo(0, 0)")
    reader.choose("step", "2")
    expect(table).not_to_be_in_viewport()
