"""What a chain of memory-bound kernels computes, where its operators leave no doubt."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import msgspec

from reportgen.kernels.catalogue import data_file, words_of
from reportgen.messages import Message, say, say_as, verbatim
from reportgen.model.capture import Platform
from reportgen.model.settings import KernelSettings, Pattern

ARROW = " → "
FEWEST_UNNAMED = 3
"""Kernels in a chain that fits no pattern. Fusing two would save too little to be worth the work."""
NAMES = {
    "cross-entropy": say("cross-entropy"),
    "optimizer": say_as("pattern", "optimizer"),
    "rotary embedding": say("rotary embedding"),
    "softmax attention": say("softmax attention"),
}
"""The other patterns, and the user's, have the same name in every language."""
FUSED_ON_ASCEND = {
    "cross-entropy": verbatim("torch_npu.npu_cross_entropy_loss"),
    "optimizer": say("torch.optim.AdamW(fused=True) if the optimizer is AdamW, as Ascend has no fused Adam"),
    "LayerNorm": say("torch.nn.functional.layer_norm, with the normalised dimension last"),
    "RMSNorm": verbatim("torch_npu.npu_rms_norm"),
    "rotary embedding": verbatim("torch_npu.npu_rotary_mul"),
    "SwiGLU": verbatim("torch_npu.npu_swiglu"),
    "softmax attention": verbatim("torch_npu.npu_fusion_attention"),
}
FUSED_ON_GPUS = {
    "cross-entropy": say("a fused cross-entropy, such as Liger's or Megatron's cross_entropy_loss_fusion"),
    "optimizer": say("the optimizer's fused=True form"),
    "LayerNorm": say("torch.compile, or torch.nn.functional.layer_norm with the normalised dimension last"),
    "RMSNorm": say("torch.compile, or a fused RMSNorm such as Liger's"),
    "rotary embedding": say("a fused rotary embedding or torch.compile"),
    "SwiGLU": say("a fused SwiGLU or torch.compile"),
    "softmax attention": verbatim("scaled_dot_product_attention"),
}


class BuiltIn(Pattern, frozen=True, kw_only=True):
    """`patterns.toml` explains the fields."""

    without: tuple[str, ...] = ()
    shape: str = ""
    is_optimizer: bool = False


class Fusion(NamedTuple):
    pattern: str | None
    passes: float


def fusion_of(operators: str, shape: str, in_optimizer: bool, settings: KernelSettings) -> Fusion | None:
    """What a chain would be once it is fused, if that is worth doing. Its operators are joined by arrows."""
    names = operators.split(ARROW)
    if found := pattern_of(names, shape, settings, in_optimizer=in_optimizer):
        return Fusion(found[0], found[1].passes)
    # Whatever it is, it probably has more than one input or output.
    return Fusion(None, 2) if len(names) >= FEWEST_UNNAMED and len(set(names)) > 1 else None


def pattern_of(
    operators: Sequence[str], shape: str, settings: KernelSettings, *, in_optimizer: bool = False
) -> tuple[str, Pattern] | None:
    """The first pattern that fits, with its name. The user's come first."""
    for name, own in settings.patterns.items():
        if all(_is_among(names, operators) for names in own.has):
            return name, own
    plain = list(map(_plain_name, operators))
    for name, pattern in _built_in().items():
        if (
            _has_in_order(plain, pattern.has)
            and set(plain).isdisjoint(pattern.without)
            and re.search(pattern.shape, shape)
            and (pattern.is_optimizer or not in_optimizer)
        ):
            return name, pattern
    return None


def name_pattern(name: str) -> Message:
    return NAMES.get(name, verbatim(name))


def fused_form(name: str | None, settings: KernelSettings, platform: Platform) -> Message:
    """What to use instead of the pattern's chain. Where nothing particular is known, that is the compiler."""
    is_ascend = platform == "ascend"
    compiler = say("a fused operator of torch_npu, or graph mode") if is_ascend else verbatim("torch.compile")
    if name is None:
        return compiler
    if own := settings.patterns.get(name):
        return verbatim(own.fused.get("ascend" if is_ascend else "gpu", compiler))
    return (FUSED_ON_ASCEND if is_ascend else FUSED_ON_GPUS)[name]


@cache
def _built_in() -> dict[str, BuiltIn]:
    return msgspec.convert(data_file("patterns"), dict[str, BuiltIn])


def _is_among(names: str, operators: Sequence[str]) -> bool:
    """Whether one of the names is an operator, or whole words of one: `sum` is in `ReduceSum`, and not in `cumsum`."""
    return any(
        f"_{words_of(name)}_" in f"_{words_of(operator)}_" or _plain_name(name) == _plain_name(operator)
        for name in names.split("|")
        for operator in operators
    )


def _plain_name(operator: str) -> str:
    """`softmax` for both `aten::_softmax` and `SoftmaxV2`."""
    return re.sub(r"_|v\d+$", "", operator.rpartition("::")[2].lower())


def _has_in_order(operators: Sequence[str], wanted: Sequence[str]) -> bool:
    remaining = iter(operators)
    return all(any(operator in names.split("|") for operator in remaining) for names in wanted)
