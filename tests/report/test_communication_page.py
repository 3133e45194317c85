import msgspec
import numpy as np
import pandas as pd
import pytest

from reportgen.model.capture import Origin
from reportgen.model.run import Run, RunInfo
from reportgen.report.pages import communication
from reportgen.report.pages.communication import groups, matrix
from tests.captures import analysed, capture, span
from tests.report.reader import report_of

WORLD = 8192
SLOW_LINK = "5003\u00a0→\u00a05011"


def first_cells(shown, title):
    return shown.locator(f"[data-title^='{title}'] tbody td:first-child").all_inner_texts()


def test_a_group_on_the_layout_links_to_its_members(read, demo):
    reader = read(demo)
    reader.open("#layout?rank=5&group=dp")
    shown = reader.click(".picked a")
    assert shown.get_attribute("id") == "communication"
    assert first_cells(shown, "Members") == ["1", "5", "9", "13"]


def test_a_role_narrows_the_page_and_its_longest_collective_is_lined_up(read, demo):
    reader = read(demo)
    shown = reader.open("#communication")
    assert reader.page.evaluate("scrollY") == 0
    reader.click("[data-title=Roles] button:text-is('tp')")
    lanes = shown.locator("[data-chart=lined_up] .role-axis-label text").all_text_contents()
    assert first_cells(shown, "Members") == lanes[-4:] == ["4", "5", "6", "7"]
    assert "collective=" in shown.locator("[data-widget=collective] a").get_attribute("href")
    reader.click("[data-clear=role]")
    assert len(first_cells(shown, "Process groups")) > 4


def test_the_matrix_of_a_group_draws_in_every_measure(read, demo):
    reader = read(demo)
    for measure in matrix.METRICS:
        shown = reader.open(f"#communication?role=tp&links=group&measure={measure}")
        assert shown.locator("[data-widget=matrix] .role-mark > path").count() == 4 * 3, measure


def test_a_role_that_is_not_there_is_said_to_be_missing(read, demo):
    assert "No exp group" in read(demo).open("#communication?role=exp").inner_text()


@pytest.mark.parametrize(("platform", "reason"), [("ascend", "Level1"), ("gpu", "do not record")])
def test_what_was_not_recorded_is_named_and_not_shown_as_zero(read, platform, reason):
    run = analysed(capture(ops=[span(0, 10, group=None)], origin={"platform": platform}))
    text = read(report_of(run, communication)).open("#communication").inner_text()
    assert reason in text
    assert "Recorded wait" not in text
    assert "GB/s" not in text


def test_a_finding_links_to_its_operators(read, built, reported):
    run, out = built("ascend/text-level2"), reported("ascend/text-level2")
    [link] = [finding.link for finding in run.findings if finding.kind == "byte-alignment"]
    assert len(first_cells(read(out).open(link), "The costliest operators")) == 4


def test_a_large_job_is_bounded_and_its_slowest_link_survives():
    ranks = np.tile(np.arange(WORLD), 2)
    role = np.repeat(["tp", "dp"], WORLD)
    group = np.char.add(role, np.where(role == "tp", ranks // 8, ranks % 8).astype(str))
    shared = pd.DataFrame({"step": 1, "group": group})
    times = shared.assign(rank=ranks, elapsed_us=np.where(ranks == 7001, 90.0, 10.0), count=1, last_count=0)
    times = times.assign(**dict.fromkeys(["transfer_us", "waited_us", "delay_us", *groups.RECORDED], 5.0))
    links = shared.assign(
        src=ranks, dst=np.where(role == "tp", ranks ^ 1, (ranks + 8) % WORLD), transport="RDMA"
    )
    links = links.assign(bytes=10**8, transit_us=5e3, src_position=np.nan, dst_position=np.nan)
    links.loc[WORLD + 5003, "transit_us"] = 5e4
    known = shared.assign(role=role, ranks="0", size=8, complete=True).drop_duplicates("group")
    origin = Origin(path="p", format="test", platform="ascend")
    run = Run(
        info=RunInfo(name="large", ranks=tuple(range(WORLD)), steps=(1,)),
        inputs=tuple(msgspec.structs.replace(origin, rank=r, host=f"host{r // 8}") for r in range(WORLD)),
        tables={"group_times": times, "links": links, "groups": known},
    )
    data = communication.page(run).data
    assert len(data["members"]) <= groups.MEMBER_BUDGET
    assert {"tp875", "dp1"} <= set(data["members"]["group"])
    job = data["cells"].query("scope == 'job'")
    assert job["src"].nunique() == matrix.MOST_SIDE
    assert job["bytes"].sum() == links["bytes"].sum()
    assert job.nsmallest(1, "bandwidth_gb_per_s")[
        ["link_name", "bandwidth_gb_per_s"]
    ].to_numpy().tolist() == [[SLOW_LINK, 2]]
    assert data["slowest"]["link_name"].iloc[0] == SLOW_LINK


@pytest.mark.parametrize(("late_us", "is_named"), [(80, True), (41, False)])
def test_the_summary_names_only_a_rank_that_stands_out(late_us, is_named):
    starts = [(0, "a"), (40, "a"), (0, "b"), (late_us, "b")]
    ranks = [
        capture(r, ops=[span(start, 100, group=group, key="k")], origin={"world_size": 4})
        for r, (start, group) in enumerate(starts)
    ]
    [text] = communication.page(analysed(*ranks)).data["summary"]["text"]
    assert ("Rank 3" in str(text)) == is_named


def test_negligible_communication_is_no_figure_for_the_heading(read):
    ranks = (capture(rank, [span(0, 9999)], [span(9999, 10_000, key="a")]) for rank in (0, 1))
    shown = read(report_of(analysed(*ranks), communication)).open()
    assert shown.locator("h2").inner_text() == "Communication takes almost no time"
