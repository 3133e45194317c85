"""Replaces a Split by Loads that start at its pieces' offsets."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from reportgen.analysis.fusion.split import Rejected, Split
from reportgen.messages import say
from reportgen.model.fused_graph import BUFFERS, Graph, Node, Port
from reportgen.model.sizes import Size, canonical

Nodes = dict[str, Node]
MOST_NODES = 50_000


def offset_loads(split: Split) -> Graph:
    nodes = _unshared(split)
    loads = _load_groups(split, nodes, [range(i, i + 1) for i in range(len(split.extents))])
    axes = _give_axes(split, nodes, loads)
    return Graph(split.graph.name, {**split.graph.axes, **axes}, in_order(nodes))


def grouped(split: Split, groups: Sequence[range]) -> Graph:
    """One Load for each group, and a smaller Split after it where the group has several pieces."""
    nodes = dict(split.graph.nodes)
    _load_groups(split, nodes, groups)
    return replace(split.graph, nodes=in_order(nodes))


def in_order(nodes: Mapping[str, Node]) -> Nodes:
    sorter = TopologicalSorter({name: [port.node for port in node.inputs] for name, node in nodes.items()})
    try:
        return {name: nodes[name] for name in sorter.static_order()}
    except CycleError as error:
        raise Rejected(say("the graph has a cycle through {node}", node=error.args[1][0])) from error


def _unshared(split: Split) -> Nodes:
    """Pieces of different extents will have different axes, so each needs its own copy of an operand."""
    nodes, name = dict(split.graph.nodes), split.node.name
    readers: dict[int, list[str]] = defaultdict(list)
    for node in nodes.values():
        for port in node.inputs:
            if port.node == name:
                readers[port.output].append(node.name)

    def operands(of: str) -> list[str]:
        return [port.node for port in split.graph.nodes[of].inputs if port.node != name]

    later_extents: dict[str, set[Size]] = defaultdict(set)
    for i in sorted(readers, reverse=True):
        extent = canonical(split.extents[i])
        served = _reach([each for reader in readers[i] for each in operands(reader)], operands)
        shared = [each for each in served if later_extents[each] - {extent}]
        clones = {each: _add(nodes, nodes[each], f"{each}_recompute_split_{i}") for each in shared}
        own = [each for each in served if each not in clones and not later_extents[each]]
        for user in dict.fromkeys([*readers[i], *own, *clones.values()]):
            inputs = tuple(
                port._replace(node=clones.get(port.node, port.node)) for port in nodes[user].inputs
            )
            nodes[user] = replace(nodes[user], inputs=inputs)
        for each in served:
            if each not in clones:
                later_extents[each].add(extent)
    return nodes


def _load_groups(split: Split, nodes: Nodes, groups: Sequence[range]) -> dict[int, str]:
    """Moves the readers of each group of pieces to a new Load, and returns those Loads' names."""
    old, dim, (source,) = split.node, split.dim, split.load.inputs
    read = {port for node in nodes.values() for port in node.inputs}
    loads: dict[int, str] = {}
    moved: dict[Port, Port] = {}
    for i, group in enumerate(groups):
        if read.isdisjoint(Port(old.name, piece) for piece in group):
            continue
        first, extent = old.outputs[group.start], sum(split.extents[piece] for piece in group)
        strides = _with(split.whole.strides, dim, 0) if extent == 1 else split.whole.strides
        repeats = _with(first.repeats, dim, extent)
        tensor = replace(first, dtype=split.whole.dtype, repeats=repeats, strides=strides)
        data = _add(nodes, nodes[source.node], f"{source.node}_splitforconvertload{i}")
        load = Node("", "Load", (Port(data),), old.axes, (tensor,), offset=split.offsets[group.start])
        loads[i] = feeder = _add(nodes, load, f"{split.load.name}_{i}")
        if len(group) > 1:
            smaller = replace(old, inputs=(Port(feeder),), outputs=old.outputs[group.start : group.stop])
            feeder = _add(nodes, smaller, f"{old.name}_{i}")
        moved |= {Port(old.name, piece): Port(feeder, piece - group.start) for piece in group}
    for name, node in nodes.items():
        nodes[name] = replace(node, inputs=tuple(moved.get(port, port) for port in node.inputs))
    for name in (old.name, split.load.name, source.node):
        if not any(port.node == name for node in nodes.values() for port in node.inputs):
            del nodes[name]
    return loads


def _give_axes(split: Split, nodes: Nodes, loads: Mapping[int, str]) -> dict[str, Size]:
    """Moves each Load's branch off the axis that was cut, and returns the axes made for that."""
    dim, cut = split.dim, split.node.axes[split.dim]
    neighbours: dict[str, list[str]] = defaultdict(list)
    for node in nodes.values():
        for port in node.inputs:
            if node.type not in BUFFERS and nodes[port.node].type not in BUFFERS:
                neighbours[node.name].append(port.node)
                neighbours[port.node].append(node.name)
    made = {}
    for i, load in reversed(list(loads.items())):
        if cut not in nodes[load].axes:
            continue
        branch = [nodes[name] for name in _reach([load], neighbours.__getitem__)]
        broadcast = (axis for node in branch if node.type == "Broadcast" for axis in node.axes[dim : dim + 1])
        target = next((axis for axis in broadcast if axis != cut), None)
        if target is None:
            target = f"{cut}_ss_{i}"
            made[target] = split.extents[i]
        nodes |= {node.name: _on_axis(node, cut, target) for node in branch}
    return made


def _on_axis(node: Node, old: str, new: str) -> Node:
    def renamed(axes: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(new if axis == old else axis for axis in axes)

    outputs = tuple(replace(tensor, axes=renamed(tensor.axes)) for tensor in node.outputs)
    return replace(node, axes=renamed(node.axes), outputs=outputs)


def _reach(starts: Iterable[str], following: Callable[[str], Iterable[str]]) -> list[str]:
    """The starts and all that follows from them, nearest first."""
    reached = list(dict.fromkeys(starts))
    seen = set(reached)
    for name in reached:
        for each in following(name):
            if each not in seen:
                seen.add(each)
                reached.append(each)
    return reached


def _add(nodes: Nodes, node: Node, name: str) -> str:
    if len(nodes) >= MOST_NODES:
        raise Rejected(say("the rewritten graph would have over {most:,} nodes", most=MOST_NODES))
    while name in nodes:
        name += "_"
    nodes[name] = replace(node, name=name)
    return name


def _with(sizes: tuple[Size, ...], dim: int, size: Size) -> tuple[Size, ...]:
    return (*sizes[:dim], size, *sizes[dim + 1 :])
