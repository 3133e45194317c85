import json

import pandas as pd
import pytest

from reportgen.model.capture import LINKS, Group
from tests.captures import analysed, capture, span

RECORDED = {
    "elapsed_time": "elapsed_us",
    "transit_time": "recorded_transit_us",
    "wait_time": "recorded_wait_us",
    "synchronization_time": "recorded_sync_us",
    "idle_time": "recorded_idle_us",
}
DATABASES = [("four-rank", "four-rank/db"), ("db-level2", "db-level2")]


def links(*ends):
    shared = {"step": -1, "group": "g", "kind": "all_reduce", "positional": True, "transport": "HCCS"}
    return LINKS.from_rows(
        [shared | {"src": src, "dst": dst, "bytes": 10, "transit_ns": 2000} for src, dst in ends]
    )


def totals(samples, folder, table):
    rows = pd.read_csv(samples / "expected/cluster" / folder / f"{table}.csv", dtype={"group_name": str})
    return rows[rows["hccl_op_name"] == "Total Op Info"]


def test_a_wait_is_charged_to_the_member_that_arrives_last():
    group = (Group("g", "tp", (0, 1, 2)),)
    ranks = [capture(r, ops=[span(start, 100, key="a")], groups=group) for r, start in enumerate((0, 90, 30))]
    times = analysed(*ranks).tables["group_times"]
    assert times["role"].tolist() == ["tp"] * 3
    assert times["transfer_us"].tolist() == [10, 10, 10]
    assert times["waited_us"].tolist() == [90, 0, 60]
    assert times["delay_us"].tolist() == [0, 90, 0]
    assert times["recorded_wait_us"].isna().all()


def test_nobody_is_blamed_when_a_member_is_missing():
    group = (Group("g", "tp", (0, 1, 2)),)
    ranks = [capture(r, ops=[span(start, 100, key="a")], groups=group) for r, start in enumerate((0, 90))]
    assert analysed(*ranks).tables["group_times"][["last_count", "delay_us"]].isna().all(axis=None)


def test_links_reach_absent_members_of_a_listed_group():
    run = analysed(
        capture(1, ops=[span(0, 1)], groups=(Group("g", "pp", (1, 3)),), links=links((0, 1), (0, 1)))
    )
    assert run.tables["links"][["src", "dst", "bytes", "transit_us"]].to_numpy().tolist() == [[1, 3, 20, 4]]


def test_without_a_list_each_rank_reveals_its_own_position():
    run = analysed(
        capture(4, ops=[span(0, 1)], links=links((0, 1), (0, 2))),
        capture(6, ops=[span(0, 1)], links=links((1, 0))),
    )
    ends = run.tables["links"][["src", "dst", "dst_position"]].fillna(-1)
    assert ends.to_numpy().tolist() == [[4, 6, -1], [4, -1, 2], [6, 4, -1]]


def test_a_position_that_contradicts_the_list_is_a_warning():
    run = analysed(capture(1, ops=[span(0, 1)], groups=(Group("g", "pp", (1, 3)),), links=links((1, 0))))
    assert [warning.path for warning in run.warnings if "link matrix" in warning.message] == ["rank1"]


@pytest.mark.parametrize(("kind", "factor"), [("all_reduce", 1.5), ("all_gather", 0.75), ("broadcast", 1)])
def test_bus_bandwidth_follows_from_the_shortest_member(kind, factor):
    about = {"groups": (Group("g", None, (0, 1, 2, 3)),), "origin": {"platform": "gpu"}}
    ranks = [
        capture(r, ops=[span(r * 300, 1000, key="a", kind=kind, bytes=10**6)], **about) for r in range(4)
    ]
    [row] = analysed(*ranks).tables["bus_bandwidth"].to_dict("records")
    assert (row["count"], row["algorithm_gb_per_s"], row["bus_gb_per_s"]) == (1, 10, 10 * factor)


@pytest.mark.parametrize(("name", "folder"), DATABASES)
def test_recorded_times_agree_with_msprof_analyze(built, samples, name, folder):
    ours = built(f"ascend/{name}").tables["group_times"].set_index(["rank", "group"])
    theirs = totals(samples, folder, "ClusterCommunicationTime").set_index(["rank_id", "group_name"])
    assert sorted(ours.index) == sorted(theirs.index)
    for their_column, column in RECORDED.items():
        assert (ours[column] / 1e3).to_dict() == pytest.approx(theirs[their_column].to_dict(), abs=1e-3)


@pytest.mark.parametrize(("name", "folder"), DATABASES)
def test_bandwidths_agree_with_msprof_analyze(built, samples, name, folder):
    ours = built(f"ascend/{name}").tables["bandwidth"].set_index(["rank", "group", "transport"])
    theirs = totals(samples, folder, "ClusterCommunicationBandwidth").query("transit_size > 0")
    theirs = theirs.groupby(["rank_id", "group_name", "band_type"])["bandwidth"].first()
    assert ours["bandwidth_gb_per_s"].to_dict() == pytest.approx(theirs.to_dict(), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "folder"), [("four-rank", "four-rank/text"), ("text-level2", "text-level2")]
)
def test_links_agree_with_msprof_analyze(built, samples, name, folder):
    matrix = json.loads(
        (samples / "expected/cluster" / folder / "cluster_communication_matrix.json").read_text()
    )
    theirs = pd.DataFrame(
        [
            *map(int, ends.split("-")),
            label.partition("@")[2],
            cell["Transit Size(MB)"],
            cell["Transit Time(ms)"],
        ]
        for steps in matrix.values()
        for ops in steps.values()
        for label, cells in ops.items()
        if "-total@" in label
        for ends, cell in cells.items()
    )
    theirs = theirs.groupby([0, 1, 2]).sum()
    ours = built(f"ascend/{name}").tables["links"].groupby(["src", "dst", "group"])
    assert (ours["bytes"].sum() / 1e6).to_dict() == pytest.approx(theirs[3].to_dict(), abs=1e-5)
    assert (ours["transit_us"].sum() / 1e3).to_dict() == pytest.approx(theirs[4].to_dict(), abs=1e-5)


@pytest.mark.parametrize("name", ["text-level2", "db-level2"])
def test_links_to_ranks_that_were_not_captured_are_kept(built, name):
    assert len(built(f"ascend/{name}").tables["links"]) == 16


def test_four_rank_waits_and_large_packets(built):
    tables = built("ascend/four-rank").tables
    times = tables["group_times"]
    waits_ms = {
        "128": [312.203, 70.989],
        "170": [0, 86.365],
        "691": [6.565, 0],
        "612": [2.159, 2.852, 2.182, 0],
    }
    for ending, expected in waits_ms.items():
        waited = times["waited_us"][times["group"].str.endswith(ending)] / 1e3
        assert waited.tolist() == pytest.approx(expected, abs=1e-3)
    packets = tables["packets"].query("rank == 0 and group.str.endswith('097')")
    assert packets["count"][packets["is_large"]].sum() / packets["count"].sum() == pytest.approx(10 / 11)
