"""What a chain of memory-bound kernels computes, where its operators leave no doubt."""

import re
from collections.abc import Sequence
from functools import cache

import msgspec

from reportgen.kernels.catalogue import data_file, words_of
from reportgen.model.settings import KernelSettings, Pattern


class BuiltIn(Pattern, frozen=True, kw_only=True):
    """`patterns.toml` explains the fields."""

    without: tuple[str, ...] = ()
    shape: str = ""
    is_optimizer: bool = False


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
