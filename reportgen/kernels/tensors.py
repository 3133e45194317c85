"""An operator's tensors, from the text in which a profiler records them."""

import re
from itertools import zip_longest
from math import prod
from typing import NamedTuple

Shape = tuple[int, ...]
SIZES = {
    "complex": 8,
    "x2$": 1,
    "int4|float4|fp4": 0.5,
    "float8|fp8|hifloat|e[45]m[23]|int8|byte|char|bool": 1,
    "16|half|short": 2,
    "64|long|double": 8,
    "float|int|fp32": 4,
}
"""The bytes of an element, by the first pattern that is found in its type."""


class Tensor(NamedTuple):
    shape: Shape
    itemsize: float  # 0 if its type is unknown
    packing: int = 1  # the values in an element: PyTorch stores 4-bit values in pairs

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def bytes(self) -> float:
        return self.elements * self.itemsize


class Count(NamedTuple):
    """The arithmetic of one call."""

    flops: float
    operands: list[Tensor]
    result: Tensor


def tensors_of(shapes: str | None, dtypes: str | None) -> list[Tensor]:
    """From "4096,8;3" and "BF16;INT64". Scalars are left out."""
    tensors = []
    for shape, dtype in zip_longest(
        (shapes or "").split(";"), (dtypes or "").lower().split(";"), fillvalue=""
    ):
        if re.fullmatch(r"\d{1,12}(,\d{1,12}){0,11}", shape := shape.strip('" ')):
            itemsize = next((size for pattern, size in SIZES.items() if re.search(pattern, dtype)), 0)
            packing = 2 if dtype.endswith("x2") else 1
            tensors.append(Tensor(tuple(map(int, shape.split(","))), itemsize, packing))
    return tensors
