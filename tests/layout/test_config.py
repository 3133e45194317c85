import json
import pickle
from dataclasses import replace

import pytest
from hypothesis import given

from reportgen.layout import ALGORITHMS, Layout, LayoutError, full_algorithm_name
from tests.layout.strategies import layouts


@given(layouts)
def test_settings_survive_json(layout):
    assert Layout.of(**json.loads(json.dumps(layout.settings()))) == layout


@pytest.mark.parametrize(
    ("settings", "rule"),
    [
        ({"algorithm": ["vllm"]}, "algorithm"),
        ({"tp": "2"}, "size"),
        ({"tp": True}, "size"),
        ({"tp2d": 4}, "size"),
        ({"tp": 2000, "dp": 2000}, "world"),
        ({"experts": {}}, "experts"),
        ({"algorithm": ALGORITHMS["mindspeed"], "cp_algo": 3}, "cp-algo"),
        ({"tensor": 2}, "setting"),
        ({"cp": 2, "cp_algo": "ulysses_cp_algo"}, "setting"),
    ],
)
def test_a_bad_value_of_any_type_names_its_rule(settings, rule):
    with pytest.raises(LayoutError) as caught:
        Layout.of(**settings)
    assert caught.value.rule == rule


def test_the_message_gives_the_numbers_even_across_processes():
    with pytest.raises(LayoutError) as caught:
        replace(Layout.of(dp=6), ep=4)
    message = "layout rule 'folded-ep': moe_tp×ep = 4 must divide tp×cp×dp = 6"
    assert str(pickle.loads(pickle.dumps(caught.value))) == message


def test_experts_are_classic_only_where_folding_would_move_stages():
    algorithm = full_algorithm_name("Megatron-PP-DP")
    assert Layout.of(algorithm=algorithm, dp=4, ep=2).experts == "folded"
    assert Layout.of(algorithm=algorithm, dp=4, ep=2, pp=2).experts == "classic"


def test_the_description_mentions_cp_and_ep_only_when_used():
    assert Layout.of(tp=2, pp=2, dp=4).describe() == "TP2 PP2 DP4"
    assert Layout.of(cp=2, dp=4, ep=2).describe() == "TP1 CP2 PP1 DP4 EP2"
