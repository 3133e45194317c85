import numpy as np
import pytest
from hypothesis import given

from reportgen.layout import (
    ALGORITHMS,
    GROUP_MEANINGS,
    Layout,
    coordinates,
    group_type,
    groups,
    rank_text,
    view,
    views,
)
from tests.layout.strategies import layouts


def test_the_first_axis_moves_fastest():
    index = coordinates(Layout.of(tp=2, cp=2, dp=2, pp=2))
    assert [index[axis][13] for axis in ("tp", "cp", "dp", "pp")] == [1, 0, 1, 1]


def test_neighbours_hold_different_experts():
    index = coordinates(Layout.of(dp=8, ep=2))
    assert index["ep"].tolist() == [0, 1] * 4
    assert index["edp"].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


@given(layouts)
def test_each_type_partitions_the_world_in_order(layout):
    for kind, members in groups(layout).items():
        assert kind in GROUP_MEANINGS
        assert sorted(members.ravel()) == list(range(layout.world))
        assert members.tolist() == sorted(map(sorted, members.tolist()))


def test_hybrid_context_parallelism_splits_the_ring_into_windows():
    found = groups(
        Layout.of(algorithm=ALGORITHMS["mindspeed"], cp=8, cp_algo="hybird_cp_algo", ulysses=2, window=2)
    )
    first = [found[kind][0].tolist() for kind in ("cp_ulysses", "cp_ring", "cp_ring_intra")]
    assert first == [[0, 1], [0, 2, 4, 6], [0, 2]]


def test_a_million_ranks_have_their_groups():
    assert groups(Layout.of(tp=10, dp=1000, pp=100))["pp"][-1, -2:].tolist() == [989_999, 999_999]


@pytest.mark.parametrize(
    ("role", "kind"),
    [("mesh_tp", "tp"), ("DATA_PARALLEL_GROUP_WITH_CP_GLOO", "dp_cp"), ("moeTp", "moe_tp"), ("embd", None)],
)
def test_recorded_roles_map_to_types(role, kind):
    assert group_type(role) == kind


@given(layouts)
def test_an_element_has_its_own_cell_and_the_ranks_with_its_indices(layout):
    index = coordinates(layout)
    for shown in views(layout):
        assert len(set(zip(shown.x, shown.y, strict=True))) == len(set(shown.names)) == len(shown.ranks)
        assert (np.arange(len(shown.ranks)) == shown.element_of[shown.ranks].T).all()
        assert all((shown.indices[axis][shown.element_of] == index[axis]).all() for axis in shown.indices)


def test_the_context_view_is_hidden_without_context_parallelism():
    assert [shown.name for shown in views(Layout.of(tp=2))] == ["ep-dp-pp-cp-tp", "ep-dp-pp", "ep-dp"]


def test_folding_merges_repeated_connections():
    drawn = view(Layout.of(tp=2, dp=4, ep=2), "ep-dp-pp").connections
    assert drawn["exp"].tolist() == [[0, 1], [2, 3]]
    assert "tp" not in drawn


def test_a_shorter_connection_repeats_its_last_element():
    drawn = view(Layout.of(tp=3, dp=5, ep=5, moe_tp=1), "ep-dp-pp").connections
    assert drawn["exp"].tolist() == [[0, 1, 1], [1, 2, 3], [3, 4, 4]]


def test_only_runs_of_three_are_shortened():
    assert rank_text([9, 0, 1, 4, 5, 6, 6]) == "0,1,4-6,9"
