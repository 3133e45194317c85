"""An operator's arithmetic and memory traffic, from its shapes. What cannot be counted stays unknown."""

import re
from typing import NamedTuple

from reportgen.kernels import attention, convolution, matmul
from reportgen.kernels.catalogue import words_of
from reportgen.kernels.tensors import Tensor

COUNTERS = {"matmul": matmul.count, "attention": attention.count, "convolution": convolution.count}
ARITHMETIC = tuple(COUNTERS)
"""The families that are not bound by memory."""
PRECISIONS: dict[float, str] = {1: "fp8", 2: "fp16", 4: "fp32"}
"""By the bytes of a value. Types of one width share a peak."""
READS_WHAT_IT_RETURNS = re.compile(r"slice|gather|index|embedding|select|as_strided")


class Work(NamedTuple):
    """Of one call. Bytes count each input and output once, so they are a lower bound."""

    flops: float | None = None
    bytes: float | None = None
    precision: str | None = None
    elements: int = 0  # of its largest tensor
    itemsize: float = 0  # likewise
    output_elements: int = 0  # of a matmul


def work_of(
    family: str, operator: str, inputs: list[Tensor], outputs: list[Tensor], arguments: str | None
) -> Work:
    """Only Ascend records outputs. `arguments` are the operator's other values, joined by semicolons."""
    if not inputs:
        return Work()
    words, values = words_of(operator), (arguments or "").split(";")
    largest = max([*inputs, *outputs], key=lambda tensor: tensor.elements)
    work = Work(elements=largest.elements, itemsize=largest.itemsize)
    if family not in COUNTERS:
        moved = _moved(family, words, inputs, outputs)
        return work._replace(bytes=_bytes(moved))
    try:
        flops, operands, result = COUNTERS[family](words, inputs, outputs, values)
    except (ValueError, LookupError, ZeroDivisionError):  # a form of the operator that the rule does not fit
        return work
    return work._replace(
        flops=flops or None,
        bytes=_bytes([*operands, result]),
        precision=PRECISIONS.get(operands[0].itemsize / operands[0].packing),
        output_elements=result.elements,
    )


def _bytes(tensors: list[Tensor]) -> float | None:
    return (
        float(sum(each.bytes for each in tensors))
        if tensors and all(each.itemsize for each in tensors)
        else None
    )


def _moved(family: str, words: str, inputs: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    """The tensors that a memory-bound kernel reads and writes; none if they are unknown."""
    if READS_WHAT_IT_RETURNS.search(words) and "rotary" not in words and not words.startswith("triton"):
        return [] if re.search("put|add|backward|grad", words) else outputs * 2
    if outputs:
        return [*inputs, *outputs]
    if words.startswith("triton") or re.fullmatch("aten_(copy|fill|zero)", words) or family == "reduction":
        return inputs  # those of the first two include the outputs
    is_like_its_input = words.startswith("aten") and family in ("elementwise", "normalization")
    return [*inputs, max(inputs, key=lambda tensor: tensor.elements)] if is_like_its_input else []
