"""An operator's arithmetic and memory traffic, from its shapes. What cannot be counted stays unknown."""

import re
from itertools import zip_longest
from math import isqrt, prod
from typing import NamedTuple

from reportgen.kernels.catalogue import words_of

Shape = tuple[int, ...]
SIZES = {
    "complex": 8,
    "float8|fp8|hifloat|e[45]m[23]|int8|byte|char|bool|float4": 1,
    "16|half|short": 2,
    "64|long|double": 8,
    "float|int|fp32": 4,
}
"""The bytes of an element, by the first pattern that is found in its type."""
PRECISIONS = {1: "fp8", 2: "fp16", 4: "fp32"}
"""By those bytes. Types of one width share a peak."""
BACKWARD_ATTENTION = 2.5
READS_WHAT_IT_RETURNS = re.compile(r"slice|gather|index|embedding|select|as_strided")


class Tensor(NamedTuple):
    shape: Shape
    itemsize: int  # 0 if its type is unknown

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.elements * self.itemsize


class Work(NamedTuple):
    """Of one call. Bytes count each input and output once, so they are a lower bound."""

    flops: float | None = None
    bytes: float | None = None
    precision: str | None = None
    elements: int = 0  # of its largest tensor
    itemsize: int = 0  # likewise
    output_elements: int = 0  # of a matmul


def tensors_of(shapes: str | None, dtypes: str | None) -> list[Tensor]:
    """From "4096,8;3" and "BF16;INT64". Scalars are left out."""
    tensors = []
    for shape, dtype in zip_longest(
        (shapes or "").split(";"), (dtypes or "").lower().split(";"), fillvalue=""
    ):
        if re.fullmatch(r"\d{1,12}(,\d{1,12}){0,11}", shape := shape.strip('" ')):
            itemsize = next((size for pattern, size in SIZES.items() if re.search(pattern, dtype)), 0)
            tensors.append(Tensor(tuple(map(int, shape.split(","))), itemsize))
    return tensors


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
        precision=PRECISIONS.get(operands[0].itemsize),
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


Count = tuple[float, list[Tensor], Tensor]
"""Operations, the operands and the result."""


def _matmul(words: str, inputs: list[Tensor], outputs: list[Tensor], _: list[str]) -> Count:
    if outputs:
        # However the operands are transposed or tiled, the three sizes multiply to batch³ × (M·N·K)².
        (left, right, *_rest), result = inputs, outputs[0]
        is_tiled = len(right.shape) >= 4 and right.shape[-2] == 16 and right.shape[-1] in (8, 16, 32)
        batch = prod(right.shape[: -4 if is_tiled else -2])
        return 2 * isqrt(left.elements * right.elements * result.elements // batch), [left, right], result
    if not re.fullmatch(r"aten_((add|b|badd|scaled_|int_|grouped_|scaled_grouped_)?mm|matmul|linear)", words):
        raise ValueError
    left, right = inputs[1:3] if "add" in words and len(inputs) > 2 else inputs[:2]
    inner, columns = right.shape[:-3:-1] if words == "aten_linear" else right.shape[-2:]
    if left.shape[-1] != inner:
        raise ValueError
    result = Tensor((*left.shape[:-1], columns), max(left.itemsize, 2) if left.itemsize else 0)
    return 2 * result.elements * inner, [left, right], result


def _attention(words: str, inputs: list[Tensor], outputs: list[Tensor], values: list[str]) -> Count:
    """4 × queries × keys × width, where the width is that of all heads."""
    is_backward = bool(re.search("backward|grad", words))
    if words.startswith("flash_attention_score"):
        query, key, value = inputs[:3]
        # Its statistics are batch × heads × queries × 8, whatever the layout of the rest.
        queries = [each.shape[2] for each in (*outputs, *inputs[3:]) if each.shape[3:] == (8,)].pop()
        keys = queries if queries in key.shape else max(set(key.shape) - set(query.shape))
        # A square mask of 2048 is the compressed form of a causal one.
        is_causal = any(each.shape == (2048, 2048) for each in inputs[3:])
    elif re.fullmatch(r"aten_\w*attention(_forward|_backward)?(_for_cpu)?", words):
        query, key, value = inputs[is_backward : is_backward + 3]
        _, *sizes, _ = key.shape
        keys = sizes[1] if "scaled_dot_product" in words else sizes[0]
        if len(sizes) != 2:
            raise ValueError
        is_causal = _is_causal(words, values)
    else:
        raise ValueError
    flops = 4 * query.elements * keys * (0.5 if is_causal else 1) * (BACKWARD_ATTENTION if is_backward else 1)
    return flops, [query, key, value], query


def _is_causal(words: str, values: list[str]) -> bool:
    """It is the argument after the dropout, which is the first fraction. Where none is recorded, no mask is assumed."""
    dropout = next((at for at, value in enumerate(values) if re.fullmatch(r"\d*\.\d*", value)), len(values))
    if "scaled_dot_product_efficient" in words and "backward" in words:
        dropout += 1  # the mask of wanted gradients lies between
    return values[dropout + 1 : dropout + 2] in (["True"], ["1"], ["2"])


def _tiled_convolution(words: str, inputs: list[Tensor], result: Tensor) -> Count:
    """Each weight meets each position of the output once. Ascend pads the channels, and those count too."""
    first, second = [each for each in inputs if len(each.shape) > 1]
    weight, output = {
        "conv2d": (second, result),
        "conv2dbackprop_input": (first, second),
        "conv2dbackprop_filter": (result, second),
    }[words]
    batch, _, height, width, _ = output.shape
    return 2 * batch * height * width * weight.elements, [first, second], result


def _convolution(words: str, inputs: list[Tensor], outputs: list[Tensor], values: list[str]) -> Count:
    if outputs:
        return _tiled_convolution(words, inputs, outputs[0])
    if words == "aten_convolution_backward":
        gradient, data, weight = inputs[:3]
        gradients = re.findall("True|False", values[-1])[:2].count("True")
        return 2 * gradient.elements * prod(weight.shape[1:]) * gradients, [gradient, data, weight], data
    if words.endswith("convolution_backward_input"):
        gradient, weight = inputs[:2]
        # The result's shape is not recorded. A stride or groups would make it larger than this.
        result = gradient._replace(shape=(gradient.shape[0], weight.shape[1], *gradient.shape[2:]))
        return 2 * gradient.elements * prod(weight.shape[1:]), [gradient, weight], result
    data, weight = inputs[:2]
    lists = [[int(each) for each in re.findall(r"\d+", value)] for value in values if value.startswith("[")]
    if re.fullmatch("aten_(cudnn|miopen)_convolution", words):
        padding, stride, dilation = lists[:3]
    elif re.fullmatch(r"aten_(conv\d?d?|convolution)", words) and "True" not in values[:7]:
        stride, padding, dilation = lists[:3]
    else:
        raise ValueError
    extents = zip(data.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
    sizes = [
        (size + 2 * pad - spread * (width - 1) - 1) // step + 1 for size, width, step, pad, spread in extents
    ]
    result = Tensor((data.shape[0], weight.shape[0], *sizes), data.itemsize)
    return 2 * result.elements * prod(weight.shape[1:]), [data, weight], result


COUNTERS = {"matmul": _matmul, "attention": _attention, "convolution": _convolution}
ARITHMETIC = tuple(COUNTERS)
"""The families that are not bound by memory."""
