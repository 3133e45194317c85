"""All that a kernel's name, type and shapes say of it."""

from functools import lru_cache
from typing import NamedTuple

from reportgen.kernels.catalogue import family_of, operator_of, words_of
from reportgen.kernels.classes import communicates, converts
from reportgen.kernels.tensors import tensors_of
from reportgen.kernels.work import Work, work_of


class Described(NamedTuple):
    family: str
    operator: str
    shape: str  # of its largest input
    work: Work
    rearranges: bool  # it copies a tensor into another layout, and changes no value
    converts: bool = False  # it changes a type or a layout
    communicates: bool = False  # it is fused with a collective


@lru_cache(maxsize=16384)
def describe(
    name: str | None,
    type_: str | None,
    _core: str | None,
    input_shapes: str | None,
    input_dtypes: str | None,
    output_shapes: str | None,
    output_dtypes: str | None,
    arguments: str | None,
    own_families: tuple[tuple[str, str], ...],
) -> Described:
    operator = operator_of(type_, name)
    family, inputs = family_of(operator, name, own_families), tensors_of(input_shapes, input_dtypes)
    shape = max(inputs, key=lambda tensor: tensor.elements).shape if inputs else ()
    work = work_of(family, operator, inputs, tensors_of(output_shapes, output_dtypes), arguments)
    keeps_type = len({tensor.itemsize for tensor in inputs}) == 1
    rearranges = words_of(operator) == "transpose" or (words_of(operator) == "aten_copy" and keeps_type)
    is_conversion = converts(operator) or converts(name or "")
    return Described(
        family, operator, ",".join(map(str, shape)), work, rearranges, is_conversion, communicates(operator)
    )
