"""The operations of a convolution, counted as a direct one."""

import re
from math import prod

from reportgen.kernels.tensors import Count, Tensor

TRANSPOSED_ARGUMENT = 7
"""Its place among those of `aten::convolution_backward`."""


def count(words: str, inputs: list[Tensor], outputs: list[Tensor], values: list[str]) -> Count:
    if outputs:
        return _tiled_convolution(words, inputs, outputs[0])
    if words == "aten_convolution_backward":
        gradient, data, weight = inputs[:3]
        gradients = re.findall("True|False", values[-1])[:2].count("True")
        # A transposed convolution applies its weights once for each element of its input.
        positions = data if values[TRANSPOSED_ARGUMENT : TRANSPOSED_ARGUMENT + 1] == ["True"] else gradient
        return Count(
            2 * positions.elements * prod(weight.shape[1:]) * gradients, [gradient, data, weight], data
        )
    if words.endswith("convolution_backward_input"):
        gradient, weight = inputs[:2]
        # The result's shape is not recorded. A stride or groups would make it larger than this.
        result = gradient._replace(shape=(gradient.shape[0], weight.shape[1], *gradient.shape[2:]))
        return Count(2 * gradient.elements * prod(weight.shape[1:]), [gradient, weight], result)
    data, weight = inputs[:2]
    lists = [[int(each) for each in re.findall(r"\d+", value)] for value in values if value.startswith("[")]
    if re.fullmatch("aten_(cudnn|miopen)_convolution_transpose", words):
        groups, *_ = map(int, filter(str.isdecimal, values))
        return _transposed(data, weight, lists, groups)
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
    return Count(2 * result.elements * prod(weight.shape[1:]), [data, weight], result)


def _transposed(data: Tensor, weight: Tensor, lists: list[list[int]], groups: int) -> Count:
    extents = zip(data.shape[2:], weight.shape[2:], *lists[:4], strict=True)
    sizes = [
        (size - 1) * step - 2 * pad + spread * (width - 1) + extra + 1
        for size, width, pad, extra, step, spread in extents
    ]
    result = Tensor((data.shape[0], weight.shape[1] * groups, *sizes), data.itemsize)
    return Count(2 * data.elements * prod(weight.shape[1:]), [data, weight], result)


def _tiled_convolution(words: str, inputs: list[Tensor], result: Tensor) -> Count:
    """Each weight meets each position of the output once. Ascend pads the channels, and those count too."""
    first, second = [each for each in inputs if len(each.shape) > 1]
    weight, output = {
        "conv2d": (second, result),
        "conv2dbackprop_input": (first, second),
        "conv2dbackprop_filter": (result, second),
    }[words]
    batch, _, height, width, _ = output.shape
    return Count(2 * batch * height * width * weight.elements, [first, second], result)
