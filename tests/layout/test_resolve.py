from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reportgen.layout import ALGORITHMS, Evidence, Layout, LayoutError, coordinates, groups, resolve
from reportgen.layout.fit import Recorded
from tests.layout.strategies import layouts

PP_FIRST = ALGORITHMS["megatron-pp-dp"]
STATED = {"tp": 2, "dp": 2, "pp": 2}


def named(layout):
    return [(kind, ranks) for kind, members in groups(layout).items() for ranks in members.tolist()]


@given(layouts, layouts, st.data())
def test_fitting_by_arithmetic_agrees_with_listing_every_group(layout, other, data):
    own = {(kind, tuple(ranks)) for kind, ranks in named(layout)}
    unnamed = {ranks for _, ranks in own} | {tuple(sorted({r[0], r[-1]})) for kind, r in own if kind == "pp"}
    unnamed |= {tuple(range(layout.world)), *combinations(range(layout.world), 1)}
    for kind, ranks in data.draw(st.lists(st.sampled_from(named(layout) + named(other)), min_size=10)):
        for group in (ranks, sorted({ranks[0], ranks[-1]}), [rank + 1 for rank in ranks]):
            inside = any(set(group) <= set(members) for axis, members in own if axis in ("pp", "cp"))
            assert (Recorded.of([], [group[::-1]], []).misfit(layout) is None) == (tuple(group) in unnamed)
            assert (Recorded.of([], [], [group]).misfit(layout) is None) == inside
            if (layout.algorithm, kind) != (ALGORITHMS["vllm"], "dp"):
                assert (Recorded.of([(kind, group)], [], []).misfit(layout) is None) == (
                    (kind, tuple(group)) in own
                )


def test_independent_vllm_engines_fit():
    settings = {"algorithm": ALGORITHMS["vllm"], "tp": 2, "dp": 4, "ep": 4}
    assert resolve(settings, Evidence(named=[("dp", [4, 6])])).warnings == ()


@pytest.mark.parametrize(
    "layout",
    [
        Layout.of(tp=8, cp=2, dp=64, pp=8, ep=16, moe_tp=2),
        Layout.of(algorithm=PP_FIRST, tp=2, dp=4, pp=2, ep=2),
        Layout.of(algorithm=ALGORITHMS["mindspeed"], cp=8, cp_algo="hybrid_cp_algo", ulysses=2, window=2),
    ],
)
def test_named_groups_predict_a_layout_and_confirm_stated_sizes(layout):
    predicted = resolve({}, Evidence(named=named(layout)))
    assert (predicted.layout, predicted.level, predicted.alternatives) == (layout, "predicted", ())
    sizes = {axis: getattr(layout, axis) for axis in ("tp", "cp", "dp", "pp", "ep")}
    confirmed = resolve({}, Evidence(sizes=sizes, named=named(layout)))
    assert (confirmed.layout, confirmed.level, confirmed.warnings) == (layout, "confirmed", ())


def test_unsliced_experts_are_found_without_their_groups_of_one():
    evidence = Evidence(world=8, named=[("tp", [0, 1]), ("ep", range(8))])
    assert resolve({}, evidence).layout == Layout.of(tp=2, dp=4, ep=8, moe_tp=1)


def test_the_world_group_alone_suggests_pure_data_parallelism():
    found = resolve({}, Evidence(named=[("default_pg", [0, 1])]))
    assert found.layout == Layout.of(dp=2)
    assert found.alternatives == (Layout.of(tp=2), Layout.of(pp=2), Layout.of(cp=2))
    assert len(resolve({}, Evidence(unnamed=[range(8192)])).alternatives) == 8


def test_ranks_alone_define_no_layout():
    found = resolve({}, Evidence(ranks=range(8), world=8))
    assert (found.layout, found.level, found.warnings) == (None, "undefined", ())


def test_groups_that_fit_nothing_are_a_warning():
    found = resolve({}, Evidence(world=8, named=[("tp", [0, 3])]))
    assert found.level == "undefined"
    assert "8 ranks" in str(found.warnings[0])


def test_contradicted_sizes_stay_collected_and_name_the_group():
    found = resolve({}, Evidence(sizes=STATED, named=[("tp", [0, 1, 2, 3])]))
    assert (found.layout, found.level) == (Layout.of(**STATED), "collected")
    assert "tp group of ranks 0-3" in str(found.warnings[0])


@pytest.mark.parametrize("sizes", [{"tp": 0}, {"tp": 2, "dp": 1}])
def test_unusable_stated_sizes_give_way_to_prediction(sizes):
    found = resolve({}, Evidence(ranks=range(4), sizes=sizes, unnamed=[range(4)]))
    assert (found.layout, found.level, len(found.warnings)) == (Layout.of(dp=4), "predicted", 1)


@pytest.mark.parametrize("algorithm", [ALGORITHMS["megatron"], PP_FIRST])
def test_a_table_of_indices_gives_sizes_and_order(algorithm):
    layout = Layout.of(algorithm=algorithm, tp=2, dp=3, pp=2)
    index = coordinates(layout)
    found = resolve(
        {}, Evidence(indices=dict(enumerate(zip(index["dp"], index["pp"], index["tp"], strict=True))))
    )
    assert (found.layout, found.level) == (layout, "collected")


def test_indices_that_are_all_zero_say_nothing():
    assert resolve({}, Evidence(indices={0: (0, 0, 0), 1: (0, 0, 0)})).level == "undefined"


@pytest.mark.parametrize(
    ("settings", "evidence", "wanted"),
    [
        ({"tp": 2}, Evidence(world=8), {"tp": 2, "dp": 4}),
        ({"tp": 1}, Evidence(sizes=STATED), {"dp": 4, "pp": 2}),
        ({"tp": 8}, Evidence(sizes=STATED), {"tp": 8}),
        ({"ep": 2}, Evidence(sizes=STATED), STATED | {"ep": 2}),
        ({"algorithm": PP_FIRST}, Evidence(sizes=STATED), STATED | {"algorithm": PP_FIRST}),
    ],
)
def test_partial_settings_are_completed_from_the_profile(settings, evidence, wanted):
    found = resolve(settings, evidence)
    assert (found.layout, found.level, found.warnings) == (Layout.of(**wanted), "configured", ())


def test_a_dp_taken_from_the_profiled_ranks_is_a_warning():
    found = resolve({"tp": 2}, Evidence(ranks=[0, 4]))
    assert found.layout == Layout.of(tp=2, dp=3)
    assert "dp = 3" in str(found.warnings[0])


def test_an_algorithm_alone_takes_predicted_sizes():
    settings = {"algorithm": ALGORITHMS["vllm"]}
    layout = Layout.of(**settings, **STATED, ep=4)
    assert resolve(settings, Evidence(named=named(layout))).layout == layout
    assert "give tp, pp and dp" in str(resolve(settings, Evidence(ranks=range(8))).warnings[0])


@pytest.mark.parametrize(
    ("settings", "rule"), [({"dp": 2}, "ranks"), ({"tp": 3}, "world"), ({"tp": "x"}, "size")]
)
def test_an_impossible_configured_layout_is_an_error(settings, rule):
    with pytest.raises(LayoutError) as caught:
        resolve(settings, Evidence(ranks=range(4), world=4))
    assert caught.value.rule == rule
