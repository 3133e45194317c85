"""A fused graph, as Huawei's AutoFuse compiler schedules it. Strides and offsets count elements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reportgen.model.sizes import Size
from reportgen.model.source import JobData

BUFFERS = ("Data", "ScalarData", "Output", "Workspace")


class Port(NamedTuple):
    node: str
    output: int = 0


@dataclass(frozen=True)
class Tensor:
    dtype: str | None = None
    axes: tuple[str, ...] = ()
    repeats: tuple[Size, ...] = ()
    strides: tuple[Size, ...] = ()


@dataclass(frozen=True)
class Node:
    name: str
    type: str
    inputs: tuple[Port, ...] = ()
    axes: tuple[str, ...] = ()  # those it is scheduled on
    outputs: tuple[Tensor, ...] = ()
    index: int | None = None  # of a Data or an Output
    offset: Size = 0  # of a Load
    line: int | None = None  # where a dump makes it


@dataclass(frozen=True)
class Graph:
    name: str
    axes: Mapping[str, Size]
    nodes: Mapping[str, Node]


@dataclass(frozen=True, kw_only=True)
class GraphDump(JobData):
    graph: Graph


def row_major(repeats: Sequence[Size]) -> tuple[Size, ...]:
    strides: list[Size] = [1]
    for repeat in reversed(repeats):
        strides.append(strides[-1] * repeat)
    return tuple(reversed(strides[:-1]))
