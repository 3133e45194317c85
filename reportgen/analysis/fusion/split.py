"""One Split of a graph: where it cuts, and the ways to schedule it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from reportgen.messages import Message, say
from reportgen.model.fused_graph import Graph, Node, Port, Tensor, row_major
from reportgen.model.sizes import Size, canonical, substitute

IN_BUFFER, OFFSET_LOADS = "in-buffer", "offset-loads"
MOST_IN_BUFFER = 48


class Rejected(ValueError):
    """Why something is no valid Split."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message


@dataclass(frozen=True)
class Split:
    graph: Graph
    node: Node  # with nothing left unsaid of its axes and outputs
    load: Node
    whole: Tensor
    dim: int

    @cached_property
    def extents(self) -> list[Size]:
        return [piece.repeats[self.dim] for piece in self.node.outputs]

    @cached_property
    def offsets(self) -> list[Size]:
        stride = self.whole.strides[self.dim]
        return [self.load.offset + stride * before for before in accumulate(self.extents[:-1], initial=0)]

    @property
    def tail(self) -> tuple[Size, ...]:
        return self.whole.repeats[self.dim + 1 :]

    @property
    def is_first_dim(self) -> bool:
        return all(repeat == 1 for repeat in self.whole.repeats[: self.dim])

    @property
    def cases(self) -> list[str]:
        has_choice = not self.is_first_dim and len(self.extents) <= MOST_IN_BUFFER
        return [IN_BUFFER, OFFSET_LOADS] if has_choice else [OFFSET_LOADS]


def split_of(graph: Graph, name: str) -> Split:
    node = graph.nodes[name]
    load = _feeder(graph, node, ("Load",))
    _feeder(graph, load, ("Data", "ScalarData"))
    whole = load.outputs[node.inputs[0].output]
    if not all(tensor.repeats for tensor in (whole, *node.outputs)):
        raise Rejected(say("the size of its input or of an output is not given"))
    dim = split_dim(whole.repeats, [piece.repeats for piece in node.outputs])
    whole = _completed(whole, Tensor(axes=load.axes or node.axes or _axes(len(whole.repeats))))
    pieces = tuple(_completed(piece, whole) for piece in node.outputs)
    node = replace(node, axes=node.axes or whole.axes, outputs=pieces)
    if {len(whole.strides), len(whole.axes), len(node.axes)} != {len(whole.repeats)}:
        raise Rejected(say("its axes, sizes and strides differ in number"))
    return Split(graph, node, load, whole, dim)


def split_dim(whole: Sequence[Size], pieces: Sequence[Sequence[Size]]) -> int:
    if any(len(piece) != len(whole) for piece in pieces):
        raise Rejected(say("an output and the input differ in their number of dimensions"))
    differing = [
        dim
        for dim, repeat in enumerate(whole)
        if any(canonical(piece[dim]) != canonical(repeat) for piece in pieces)
    ]
    if len(differing) > 1:
        raise Rejected(
            say(
                "the outputs differ from the input in dimensions {first} and {second}",
                first=differing[0],
                second=differing[1],
            )
        )
    dim = differing[0] if differing else 0
    extents = [piece[dim] for piece in pieces]
    if any(isinstance(extent, int) and extent < 0 for extent in extents):
        raise Rejected(say("an extent is negative"))
    if isinstance(excess := canonical(sum(extents) - whole[dim]), int) and excess:
        raise Rejected(
            say("the extents add up to {total}, not {whole}", total=str(sum(extents)), whole=str(whole[dim]))
        )
    return dim


def plain_split(dtype: str | None, shape: Sequence[Size], dim: int, extents: Sequence[Size]) -> Split:
    """A Split that is only loaded, with each piece stored."""
    axes = _axes(len(shape))
    whole, *pieces = (
        Tensor(dtype, axes, repeats, row_major(repeats))
        for repeats in ((*shape[:dim], extent, *shape[dim + 1 :]) for extent in (shape[dim], *extents))
    )
    nodes = [
        Node("x", "Data", index=0),
        Node("load", "Load", (Port("x"),), axes, (whole,)),
        Node("split", "Split", (Port("load"),), axes, tuple(pieces)),
    ]
    for i, piece in enumerate(pieces):
        nodes.append(Node(f"store{i}", "Store", (Port("split", i),), axes, (piece,)))
        nodes.append(Node(f"out{i}", "Output", (Port(f"store{i}"),), index=i))
    graph = Graph("", dict(zip(axes, shape, strict=True)), {node.name: node for node in nodes})
    return split_of(graph, "split")


def with_values(graph: Graph, values: Mapping[str, int]) -> Graph:
    def known(sizes: Sequence[Size]) -> tuple[Size, ...]:
        return tuple(substitute(size, values) for size in sizes)

    nodes = {
        name: replace(
            node,
            offset=substitute(node.offset, values),
            outputs=tuple(
                replace(t, repeats=known(t.repeats), strides=known(t.strides)) for t in node.outputs
            ),
        )
        for name, node in graph.nodes.items()
    }
    return Graph(graph.name, {name: substitute(size, values) for name, size in graph.axes.items()}, nodes)


def _axes(count: int) -> tuple[str, ...]:
    return tuple(f"z{dim}" for dim in range(count))


def _feeder(graph: Graph, node: Node, types: tuple[str, ...]) -> Node:
    if len(node.inputs) != 1 or graph.nodes[node.inputs[0].node].type not in types:
        raise Rejected(say("it is not fed by a Load from Data or ScalarData"))
    return graph.nodes[node.inputs[0].node]


def _completed(tensor: Tensor, like: Tensor) -> Tensor:
    strides = tensor.strides or row_major(tensor.repeats)
    return Tensor(tensor.dtype or like.dtype, tensor.axes or like.axes, tensor.repeats, strides)
