from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from reportgen.analysis.communication.ops import analyse
from reportgen.model.capture import Group
from reportgen.model.tables import results
from reportgen.readers import discover
from reportgen.simulate import Job, write_captures
from tests.captures import assembled, capture, span

pytestmark = pytest.mark.usefixtures("findings_only")

PAIR = (Group("g", "dp", (0, 1)),)


def ops_of(*captures):
    return analyse(assembled(*captures)).tables[results.COMM_OPS]


def shifted(rows, by):
    return [row | {"start": row["start"] + by, "end": row["end"] + by} for row in rows]


def test_the_shortest_member_is_the_transfer_and_the_rest_is_waiting_on_any_clock():
    early, late = (
        [span(0, 500, key="a"), span(700, 900, key="b")],
        [span(400, 500, key="a"), span(600, 900, key="b")],
    )
    ops = ops_of(capture(0, ops=early, groups=PAIR), capture(1, ops=shifted(late, 3e6), groups=PAIR))
    assert ops["transfer_us"].tolist() == [100, 200, 100, 200]
    assert ops["waited_us"].tolist() == [400, 0, 0, 100]
    assert ops["is_last"].tolist() == [False, True, True, False]
    assert ops["start_us"].tolist() == [0, 700, 400, 600]


def test_with_a_member_missing_nobody_is_last():
    trio = (Group("g", "dp", (0, 1, 2)),)
    ops = ops_of(*(capture(rank, ops=[span(rank, 9, key="a")], groups=trio) for rank in (0, 1)))
    assert ops["collective"].tolist() == [0, 0]
    assert not (ops["complete"] | ops["is_last"]).any()


@pytest.mark.parametrize(
    "other",
    [
        [span(0, 10, bytes=16)],
        [span(0, 10, bytes=8, kind="all_gather")],
    ],
    ids=["size", "kind"],
)
def test_ops_that_disagree_are_not_matched_by_order(other):
    ops = ops_of(capture(0, ops=[span(0, 10, bytes=8)], groups=PAIR), capture(1, ops=other, groups=PAIR))
    assert ops["collective"].isna().all()


def test_a_member_with_one_op_more_is_matched_where_the_clocks_agree():
    more = [span(0, 10), span(2000, 2010)]
    ops = ops_of(capture(0, ops=more[1:], groups=PAIR), capture(1, ops=more, groups=PAIR))
    assert ops["collective"].notna().tolist() == [True, False, True]


def test_a_match_by_order_that_the_times_refute_is_dropped():
    ours = [span(start, start + 500) for start in (0, 1000, 2000, 3000, 4000)]
    ops = ops_of(
        capture(0, ops=ours, groups=PAIR), capture(1, ops=[*ours[:4], span(9000, 9500)], groups=PAIR)
    )
    assert ops["collective"].notna().tolist() == [True, True, True, True, False] * 2


@pytest.mark.parametrize("skew_us", [0, 5e6])
def test_ops_with_no_group_join_the_largest_group_in_which_they_overlap(skew_us):
    groups = (Group("low", "tp", (0, 1)), Group("high", "tp", (2, 3)))

    def ops(rank):
        own = [
            span(t + rank // 2 * t // 4, t + rank // 2 * t // 4 + 200, bytes=8)
            for t in (4000, 14_000, 24_000)
        ]
        everyone = [span(t - 100 * rank - 100, t, bytes=4) for t in (9000, 19_000, 39_000)]
        return shifted([row | {"group": None} for row in own + everyone], skew_us * (rank % 2))

    found = ops_of(*(capture(rank, ops=ops(rank), groups=groups) for rank in range(4)))
    assert found.groupby("bytes")["group"].unique().map(sorted).to_dict() == {
        4: ["all ranks"],
        8: ["high", "low"],
    }


def test_of_two_groups_that_overlap_the_one_whose_members_leave_together_is_chosen():
    pairs = {"a": (0, 1), "b": (2, 3), "c": (0, 2), "d": (1, 3)}
    groups = tuple(Group(name, None, ranks) for name, ranks in pairs.items())

    def op(rank):
        return span(3000, 9000, group=None) if rank == 3 else span(0, (2000, 9000)[rank % 2], group=None)

    ops = ops_of(*(capture(rank, ops=[op(rank)], groups=groups) for rank in range(4)))
    assert ops["group"].tolist() == ["c", "d", "c", "d"]


def test_a_send_and_a_receive_with_one_connection_id_are_a_pair():
    trio = (Group("g", "pp", (0, 1, 2)),)
    ends = {0: span(0, 9, kind="send", key="7"), 2: span(5000, 9000, kind="recv", key="7")}
    assert ops_of(*(capture(rank, ops=[op], groups=trio) for rank, op in ends.items()))["complete"].all()


def read_all(folder):
    return [each for source in discover([folder]).sources for each in source.read()]


@pytest.fixture(scope="module", params=[False, True], ids=["batched sends", "plain sends"])
def level_and_skewed(request, tmp_path_factory):
    """The captures of one job with a stage on each host, with the clocks level and seconds apart."""
    job = Job(tp=4, dp=2, pp=4, layers=1, steps=1, plain_p2p=request.param, detail="summary")
    folders = {skew_s: tmp_path_factory.mktemp("job") for skew_s in (0, 7)}
    for skew_s, folder in folders.items():
        write_captures(replace(job, clock_skew_s=skew_s), folder)
    return [read_all(folder) for folder in folders.values()]


@pytest.mark.parametrize("linked", [True, False], ids=["with a world collective", "by sends alone"])
def test_four_stages_line_up_when_host_clocks_are_seconds_apart(level_and_skewed, linked):
    level, skewed = (
        ops_of(*(captures if linked else map(within_stage_or_pairwise, captures)))
        for captures in level_and_skewed
    )
    assert level["collective"].notna().all()
    assert level["waited_us"].tolist() == pytest.approx(skewed["waited_us"].tolist(), abs=1)
    assert level["start_us"].tolist() == pytest.approx(skewed["start_us"].tolist(), abs=50)
    pairs = skewed[skewed["role"] == "pp"].groupby("collective")
    assert set(pairs["rank"].agg(np.ptp)) == {8}
    assert pairs["end_us"].agg(np.ptp).max() < 100


def within_stage_or_pairwise(whole):
    kept = {group.id for group in whole.groups if group.role in ("tp", "dp_cp", "pp")}
    ops = whole.comm_ops[whole.comm_ops["group"].isin(kept)].reset_index(drop=True)
    return replace(whole, comm_ops=ops, transfers=whole.transfers.head(0), packets=whole.packets.head(0))


def test_waits_agree_with_the_table_derived_from_four_rank(samples, built):
    ops = built("ascend/four-rank").tables["comm_ops"]
    waits = ops.groupby([ops["group"].str[-3:], "rank"])["waited_us"].sum() / 1e3
    lines = (samples / "expected/cluster/four-rank/README.md").read_text(encoding="utf-8").splitlines()
    rows = [line.split("|") for line in lines if line[2:5].isdigit() and line[5:7] == " |"]
    assert len(rows) == 10
    for row in rows:
        stated = [float(wait) for wait in row[5].split(",")]
        assert waits[row[1].strip()].tolist() == pytest.approx(stated, abs=0.002)


def test_rank_3_is_last_in_every_collective_of_the_rccl_run(built):
    ops = built("kineto/rccl-ddp-4rank").tables["comm_ops"]
    assert ops[ops["is_last"]]["rank"].tolist() == [3] * 21


@pytest.mark.parametrize("name", ["dlrm-8rank", "gloo-no-fault", "gloo-host-rank2", "gloo-compute-rank1"])
def test_real_traces_without_group_names_match_wholly_on_any_clock(samples, name):
    captures = read_all(samples / "data/kineto" / name)
    level = ops_of(*captures)
    assert level["complete"].all()

    def ahead(table, rank):
        times = [column for column in table if column.endswith(("start_ns", "end_ns", "launch_ns"))]
        return table.assign(**{column: table[column] + rank * 3_000_000_000 for column in times})

    moved = ("kernels", "comm_ops", "step_marks", "host_ops")
    skewed = [
        replace(c, **{each: ahead(getattr(c, each), c.origin.rank) for each in moved}) for c in captures
    ]
    pd.testing.assert_series_equal(ops_of(*skewed)["waited_us"], level["waited_us"])
