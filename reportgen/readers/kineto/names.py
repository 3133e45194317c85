"""What the names of kernels, collectives and types mean."""

import math
import re
from functools import lru_cache
from typing import Any

import msgspec

from reportgen.files.json_salvage import INVALID
from reportgen.files.values import UNKNOWN, keyword, text, whole

COMMUNICATION_OP = re.compile(r"_?c10d(_functional\w*)?::|record_param_comms")
STEP_MARK = re.compile(r"ProfilerStep ?#(\d{1,18})$")
PEER = re.compile(r"\d+ ?(?:->|<-) ?(\d{1,9})$")
LONGEST_TENSOR_LIST = 4
"""An optimizer's lists hold every parameter, and their shapes would fill the page."""

KINDS = {
    "barrier": "barrier",
    "reducescatter": "reduce_scatter",
    "allreduce|crossdevicereduce|quickreduce": "all_reduce",
    "allgather": "all_gather",
    "alltoallv": "all_to_all_v",
    "alltoall": "all_to_all",
    "broadcast": "broadcast",
    "sendrecv": "send_recv",
    "send": "send",
    "recv": "recv",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
}
"""The first pattern that matches decides, once case and underscores are gone."""

ELEMENT_BYTES = {
    "complexdouble|complex<double>": 16,
    "double|long|int64|complexfloat|complex<float>": 8,
    "float8|float4|byte|char|bool|int8": 1,
    "half|float16|short|int16": 2,
    "float|int": 4,
}


@lru_cache(maxsize=1024)
def kind_of(name: str) -> str | None:
    """The kind of collective that a kernel, an annotation or a `Collective name` stands for."""
    function = re.split(r"[<(]", name.replace("(anonymous namespace)", ""))[0]
    plain = function.replace("_", "").lower()
    return next((kind for pattern, kind in KINDS.items() if re.search(pattern, plain)), None)


@lru_cache(maxsize=256)
def element_bytes(dtype: str) -> int | None:
    name = (keyword(dtype) or "").lower()
    return next((size for pattern, size in ELEMENT_BYTES.items() if re.search(pattern, name)), None)


def direction_of(copy: str) -> str:
    """ROCm spells the sides out. Empty for a memset, or a copy between devices."""
    if re.search("HtoD|HostToDevice|H2D|M2D", copy):
        return "to-device"
    return "to-host" if re.search("DtoH|DeviceToHost|D2H|D2M", copy) else ""


def tensors(dims: bytes, types: bytes) -> list[tuple[list[int], str]]:
    """The shape and type of each input that has a shape, from `Input Dims` and `Input type`."""
    try:
        shapes, names = (msgspec.json.decode(listed or b"[]", type=list[Any]) for listed in (dims, types))
    except INVALID:
        return []
    inputs = zip(shapes, names or [""] * len(shapes), strict=False)
    return [(shape, text(name) or "") for given, name in inputs for shape in _shapes(given) if shape]


def arguments(values: bytes) -> str:
    """`Concrete Inputs`, joined by semicolons."""
    try:
        return ";".join(map(str, msgspec.json.decode(values or b"[]", type=list[Any])))
    except INVALID:
        return ""


def _shapes(given: object) -> list[list[int]]:
    """Of one input, which is a tensor or, as for `cat`, a list of them."""
    if isinstance(given, list) and given and isinstance(given[0], list):
        return list(map(_extents, given)) if len(given) <= LONGEST_TENSOR_LIST else []
    return [_extents(given)]


def _extents(shape: object) -> list[int]:
    extents = list(map(whole, shape)) if isinstance(shape, list) else []
    return [] if UNKNOWN in extents else extents


def tensor_bytes(dims: bytes, types: bytes) -> int | None:
    """The size of the largest input."""
    sizes = [math.prod(shape) * (element_bytes(dtype) or 0) for shape, dtype in tensors(dims, types)]
    return max(sizes, default=0) or None
