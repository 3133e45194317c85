"""The operations of a matmul: 2 × batch × M × N × K."""

import re
from itertools import product
from math import prod

from reportgen.kernels.tensors import Count, Shape, Tensor

ATEN_MATMUL = re.compile(
    r"aten_((add|b|baddb|int_|(scaled_)?(grouped_)?)mm(_v_2)?|addmm_activation|matmul|linear)"
)
NZ_ROWS, NZ_COLUMNS = 16, (8, 16, 32, 64)
"""The tiles of Ascend's NZ layout. Their width depends on the type."""


def count(words: str, inputs: list[Tensor], outputs: list[Tensor], _: list[str]) -> Count:
    return _on_ascend(words, inputs, outputs[0]) if outputs else _in_aten(words, inputs)


def _in_aten(words: str, inputs: list[Tensor]) -> Count:
    if not ATEN_MATMUL.fullmatch(words):
        raise ValueError
    left, right = inputs[1:3] if "add" in words and len(inputs) > 2 else inputs[:2]
    inner, columns = right.shape[:-3:-1] if words == "aten_linear" else right.shape[-2:]
    if left.shape[-1] != inner:
        raise ValueError
    if "grouped" in words and len(left.shape) != len(right.shape):
        batch: Shape = ()  # the groups share out the rows or columns of the operand that has no batch
    else:
        batch = max(left.shape[:-2], right.shape[:-2], key=prod)
    result = Tensor((*batch, *left.shape[-2:-1], columns), max(left.itemsize, 2) if left.itemsize else 0)
    return Count(2 * result.elements * inner * left.packing, [left, right], result)


def _on_ascend(words: str, inputs: list[Tensor], result: Tensor) -> Count:
    """The capture does not say which operands are transposed or tiled, so we take the reading that fits best."""
    left, right = inputs[:2]
    readings = list(product(*(_readings(each.shape) for each in (left, right, result))))
    misfit, flops = min((_fitted(words, *each) for each in readings), key=lambda fit: fit[0])
    padding = max(NZ_COLUMNS) - 1 if len(readings) > 1 else 0
    if misfit > padding:
        raise ValueError
    return Count(flops, [left, right], result)


def _readings(shape: Shape) -> list[Shape]:
    """The shape with the NZ layout undone, if it may have that layout, and the shape as it is."""
    if len(shape) < 4 or shape[-2] != NZ_ROWS or shape[-1] not in NZ_COLUMNS:
        return [shape]
    *batch, across, down, height, width = shape
    return [(*batch, down * height, across * width), shape]


def _fitted(words: str, left: Shape, right: Shape, result: Shape) -> tuple[int, int]:
    """By how much the shapes disagree on K or N, and the operations. Each row meets one matrix of the right operand."""
    columns = result[-1] * (2 if "swiglu" in words else 1)  # SwiGLU halves the product's width
    right_inner, right_columns = sorted(right[-2:], key=lambda extent: -abs(extent - columns))
    inner = min(left[-2:], key=lambda extent: abs(extent - right_inner))
    rows = prod(left) // inner
    # A grouped weight gradient has one result for each group, but each of them sums only that group's tokens.
    if "grouped" not in words or len(right) > 2:
        # The result has more rows after a broadcast or an all-gather, and fewer after a reduce-scatter.
        rows = max(rows, prod(result[:-1]))
    return max(abs(right_columns - columns), abs(right_inner - inner)), 2 * rows * inner * columns
