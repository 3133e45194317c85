import pytest

from reportgen.model.capture import LINKS, MEMORY, Group
from tests.captures import analysed, capture, span


def test_the_newest_capture_of_a_rank_is_used_and_the_other_named():
    old = capture(kernels=[span(0, 1)], origin={"path": "b"})
    new = capture(kernels=[span(10, 12)], origin={"path": "a"})
    run = analysed(new, old)
    assert run.info.step_time_us == 2
    assert [warning.path for warning in run.warnings] == ["b"]


def test_captures_without_a_rank_are_numbered_by_host_and_device():
    places = [("b", 0), ("a", 5), ("a", 4)]
    run = analysed(*(capture(None, [span(0, 1)], origin={"host": h, "device": d}) for h, d in places))
    assert [(origin.host, origin.device) for origin in run.inputs] == sorted(places)
    assert len(run.warnings) == 1


def test_ranks_may_run_many_different_operators():
    def kernels(rank):
        return [span(place, place + 1, name=f"op {rank} {place}") for place in range(100)]

    run = analysed(*(capture(rank, kernels(rank)) for rank in range(3)))
    assert run.tables["operators"]["name"].nunique() == 300


@pytest.mark.parametrize(
    ("host", "length", "warned"), [("b", 100, False), ("a", 100, True), ("b", 200, True)]
)
def test_another_clock_is_suspect_only_on_the_same_host_or_at_another_pace(host, length, warned):
    def rank(number, host, start, length):
        work = {
            "kernels": [span(start, start + length - 1, step=1)],
            "ops": [span(start + length - 1, start + length, step=1)],
        }
        return capture(number, **work, origin={"host": host})

    run = analysed(rank(0, "a", 0, 100), rank(1, "a", 0, 100), rank(2, host, 7e6, length))
    assert [each.path for each in run.warnings if "another time" in each.message] == ["rank2"] * warned


def test_links_to_other_positions_reveal_missing_ranks():
    link = {"step": [1], "group": "g", "src": 0, "dst": 3, "positional": True, "bytes": 1, "transit_ns": 1}
    run = analysed(*(capture(rank, ops=[span(0, 1)], links=LINKS.table(link)) for rank in (0, 1)))
    assert run.info.missing_ranks == (2, 3)
    assert run.layout.level == "undefined"


def test_named_groups_predict_the_layout():
    def groups(rank):
        pair, across = (rank // 2 * 2, rank // 2 * 2 + 1), (rank % 2, rank % 2 + 2)
        return Group(f"tp{pair}", "tp", pair), Group(f"pp{across}", "pp", across)

    layout = analysed(*(capture(rank, [span(0, 1)], groups=groups(rank)) for rank in range(4))).layout
    assert (layout.tp, layout.pp, layout.dp, layout.level) == (2, 2, 1, "predicted")


def test_a_brief_peak_of_memory_survives_and_components_are_not_added():
    records = [("PTA", time, 9.0 if time == 777 else 1.0) for time in range(5000)] + [("GE", 777, 2.0)]
    columns = dict(zip(["component", "time_ns", "allocated_bytes"], zip(*records, strict=True), strict=True))
    memory = analysed(capture(memory=MEMORY.table(columns))).tables["memory"]
    assert memory["allocated_bytes"].max() == 9


@pytest.mark.parametrize(
    ("name", "ranks", "missing", "sizes", "level"),
    [
        ("four-rank", 4, 0, (1, 2, 2), "confirmed"),
        ("text-level2", 2, 6, (None, None, None), "undefined"),
        ("db-level2", 2, 6, (None, None, None), "undefined"),
        ("cluster-output", 16, 0, (1, 8, 2), "predicted"),
    ],
)
def test_real_jobs_are_recognised(built, name, ranks, missing, sizes, level):
    run = built(f"ascend/{name}")
    assert (len(run.info.ranks), len(run.info.missing_ranks), run.layout.level) == (ranks, missing, level)
    assert (run.layout.tp, run.layout.dp, run.layout.pp) == sizes
