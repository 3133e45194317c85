"""Agreement with Megatron-Core's rank generator and MindStudio Insight's figures."""

import numpy as np
import pytest

from reportgen.layout import (
    Evidence,
    Layout,
    LayoutError,
    coordinates,
    fold_communication,
    group_type,
    groups,
    imbalance,
    rank_indicators,
    rank_text,
    resolve,
    view,
    view_indicators,
)

INPUTS = {"source", "config", "view", "stats", "comm"}
SLOW_RANK_SEARCH = {
    "suspects",
    "first_suspect",
    "suspect_count",
    "missing",
}  # only the diagnosis judges ranks


@pytest.fixture(scope="module")
def reference(expected):
    return expected("layouts.json")


def by_key(rows, world):
    """Turn rank -> key -> value into key -> array by rank."""
    arrays = {}
    for rank, row in rows.items():
        for key, value in row.items():
            arrays.setdefault(key, np.full(world, np.nan))[int(rank)] = value
    return arrays


def by_element(arrays):
    """Turn key -> array into element -> key -> value, leaving out the unknown."""
    rows = {}
    for key, values in arrays.items():
        for element in np.flatnonzero(~np.isnan(values)):
            rows.setdefault(str(element), {})[key] = values[element]
    return rows


def observed(reference, case):
    """Everything that a case may ask about."""
    layout = Layout.of(**case["config"])
    shown = view(layout, case.get("view", "ep-dp-pp-cp-tp"))
    stats = reference["stats"].get(case.get("stats"), {})
    rows = {rank: dict(zip(reference["stat_columns"], row, strict=True)) for rank, row in stats.items()}
    per_rank = rank_indicators(by_key(rows, layout.world) or {"free": np.full(layout.world, np.nan)})
    indicators = by_element(view_indicators(layout, shown, per_rank))
    times = by_key(reference["comm"].get(case.get("comm"), {}), layout.world)
    return {
        "element_count": len(shown.ranks),
        "names": shown.names,
        "positions": np.column_stack([shown.x, shown.y]).tolist(),
        "ranks": shown.ranks.tolist(),
        "texts": [rank_text(ranks) for ranks in shown.ranks],
        "groups": {kind: members.tolist() for kind, members in groups(layout).items()},
        "expert_coords": {axis: coordinates(layout)[axis].tolist() for axis in ("ep", "edp")},
        "connections": {kind: members.tolist() for kind, members in shown.connections.items()},
        "connection_counts": {kind: len(members) for kind, members in shown.connections.items()},
        "indicators": indicators,
        "indicator_count": len(indicators),
        "comm_folded": by_element(fold_communication(shown, times)),
        "advice": imbalance(per_rank),
    }


def assert_matches(actual, wanted, tolerance, where):
    if isinstance(wanted, dict):
        if where[-1] in ("connections", "connection_counts", "advice"):
            assert actual.keys() == wanted.keys(), where
        for key, value in wanted.items():
            assert_matches(actual[key], value, tolerance, (*where, key))
    elif isinstance(wanted, list):
        assert len(actual) == len(wanted), where
        for index, value in enumerate(wanted):
            assert_matches(actual[index], value, tolerance, (*where, index))
    elif isinstance(wanted, int | float):
        assert abs(actual - wanted) <= tolerance, where
    else:
        assert actual == wanted, where


@pytest.mark.parametrize("section", ["megatron", "cases"])
def test_groups_views_and_indicators_match(reference, section):
    assert reference[section]
    for index, case in enumerate(reference[section]):
        wanted = {key: case[key] for key in case.keys() - INPUTS - SLOW_RANK_SEARCH}
        assert_matches(observed(reference, case), wanted, reference["tolerance"], (index, case["config"]))


def test_layouts_have_the_group_types_of_megatron_and_no_others(reference):
    for case in reference["megatron"]:
        assert groups(Layout.of(**case["config"])).keys() == case["groups"].keys(), case["config"]


def test_the_first_broken_rule_is_reported(reference):
    def broken_rule(config):
        try:
            Layout.of(**config)
        except LayoutError as error:
            return error.rule
        return None

    cases = reference["validation"]
    assert [broken_rule(case["config"]) for case in cases] == [case["rule"] for case in cases]


def test_recorded_groups_predict_the_layout(reference):
    for case in reference["prediction"]:
        named = [(role, ranks) for role, members in case["named"].items() for ranks in members]
        found = resolve(
            {}, Evidence(world=case["world"], named=named, unnamed=case["unnamed"], p2p=case["p2p"])
        )
        assert found.layout == (case["config"] and Layout.of(**case["config"]))
        assert found.level == ("predicted" if case["config"] else "undefined")


def test_every_alias_names_its_type(reference):
    for kind, aliases in reference["aliases"].items():
        assert {group_type(name) for name in (kind, *aliases)} == {kind}
