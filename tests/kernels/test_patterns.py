"""A chain is named only where its operators leave no doubt."""

import pytest

from reportgen.kernels.patterns import pattern_of
from reportgen.model.settings import KernelSettings, Pattern

LOGITS, SCORES = "256,151936", "2,8,512,512"


def name_of(operators, shape=LOGITS, own=None, in_optimizer=False):
    found = pattern_of(
        operators.split(), shape, KernelSettings(patterns=own or {}), in_optimizer=in_optimizer
    )
    return found and found[0]


@pytest.mark.parametrize(
    ("operators", "shape", "name"),
    [
        ("aten::max aten::sub_ aten::exp aten::sum aten::div_", LOGITS, "cross-entropy"),
        ("aten::max aten::sub_ aten::exp aten::sum aten::div_", SCORES, None),
        ("aten::div_ aten::_softmax aten::cumsum aten::exponential_ aten::div_ aten::argmax", LOGITS, None),
        ("aten::div aten::add aten::_softmax", SCORES, "softmax attention"),
        ("Muls SoftmaxV2", "16,512,512", "softmax attention"),
        ("aten::div aten::_log_softmax", SCORES, None),
        ("aten::add_ aten::mean aten::sub aten::pow aten::mean aten::sub", SCORES, "LayerNorm"),
        ("aten::sub aten::pow aten::mean aten::mul", LOGITS, None),
        ("Cast Pows ReduceMean Mul", LOGITS, "RMSNorm"),
        ("aten::mul aten::mean aten::pow", LOGITS, None),
        ("aten::addcmul aten::add aten::lerp", LOGITS, None),
        ("aten::lerp_ aten::mul_ aten::addcmul_ aten::sqrt aten::add_ aten::addcdiv_", LOGITS, "optimizer"),
    ],
)
def test_a_pattern_is_whole_names_in_order(operators, shape, name):
    assert name_of(operators, shape) == name


def test_an_optimizers_step_holds_no_layer_of_the_model():
    assert name_of("aten::pow aten::mean aten::mul", in_optimizer=True) is None
    assert name_of("Addcmul Sqrt Addcdiv", in_optimizer=True) == "optimizer"


@pytest.mark.parametrize(
    ("has", "operators", "fits"),
    [
        (("Exp",), "Sub Exp", True),
        (("Exp",), "aten::exponential_", False),
        (("sum", "aten::exp|Log"), "aten::exp_ ReduceSum", True),
        (("realdiv",), "RealDiv", True),
    ],
)
def test_the_users_names_are_whole_words_in_any_case(has, operators, fits):
    assert (name_of(operators, own={"mine": Pattern(has=has)}) == "mine") == fits
