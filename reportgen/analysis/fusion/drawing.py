"""Lays a graph out on a small grid, with data flowing from left to right."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from reportgen.analysis.fusion.rewrite import in_order
from reportgen.messages import Message, say, say_as, say_plural, verbatim
from reportgen.model.fused_graph import Graph, Node
from reportgen.model.sizes import Size

MOST_ROWS, MOST_COLUMNS = 6, 12
FOLDED = "…"

Cell = tuple[int, int]


def shape_text(sizes: Iterable[Size]) -> str:
    return f"[{', '.join(map(str, sizes))}]"


def boxes(graph: Graph) -> list[dict[str, Any]]:
    """A box for each node, but one for all that a column has no room for. `inputs` are boxes' numbers."""
    members: dict[Cell, list[Node]] = defaultdict(list)
    for column, nodes in enumerate(_columns(graph)):
        for row, node in enumerate(nodes):
            if len(nodes) > MOST_ROWS:
                row = MOST_ROWS - 1 if row == len(nodes) - 1 else min(row, MOST_ROWS - 2)
            members[(column, row) if column < MOST_COLUMNS else (MOST_COLUMNS, 0)].append(node)
    numbers = {node.name: box for box, nodes in enumerate(members.values()) for node in nodes}
    return [
        {
            "box": box,
            "column": column,
            "row": row,
            "nodes": len(nodes),
            "inputs": sorted({numbers[port.node] for node in nodes for port in node.inputs} - {box}),
        }
        | (_label(nodes[0]) if len(nodes) == 1 else _folded_label(nodes))
        for box, ((column, row), nodes) in enumerate(members.items())
    ]


def _columns(graph: Graph) -> list[list[Node]]:
    """Each node stands just before its first reader, and in the order of its inputs' rows."""
    nodes = list(in_order(graph.nodes).values())
    depths: dict[str, int] = {}
    for node in nodes:
        depths[node.name] = max((depths[port.node] + 1 for port in node.inputs), default=0)
    last = max(depths.values(), default=0)
    latest: dict[str, int] = {}
    for node in reversed(nodes):
        depth = depths[node.name] = latest.get(node.name, last)
        for port in node.inputs:
            latest[port.node] = min(latest.get(port.node, depth), depth - 1)
    columns: list[list[Node]] = [[] for _ in range(last + 1)]
    for node in graph.nodes.values():
        columns[depths[node.name]].append(node)
    rows: dict[str, int] = {}
    for column in columns:
        column.sort(
            key=lambda node: min(((rows[p.node], p.output) for p in node.inputs), default=(len(nodes), 0))
        )
        rows |= {node.name: row for row, node in enumerate(column)}
    return columns


def _label(node: Node) -> dict[str, str | Message]:
    shape = shape_text(node.outputs[0].repeats) if node.outputs and node.outputs[0].repeats else ""
    detail = verbatim(shape)
    if node.index is not None:
        detail = say("index {index}", index=node.index)
    elif node.type == "Split":
        detail = say_plural("{count:,} piece", "{count:,} pieces", len(node.outputs))
    title = say("Load at {offset}", offset=str(node.offset)) if node.type == "Load" else verbatim(node.type)
    return {
        "type": node.type,
        "name": node.name,
        "title": title,
        "detail": detail,
        "axes": ", ".join(node.axes),
    }


def _folded_label(nodes: list[Node]) -> dict[str, str | Message]:
    types = ", ".join(dict.fromkeys(node.type for node in nodes))
    title = say_as("nodes", "{count:,} more", count=len(nodes))
    return {"type": FOLDED, "name": "", "title": title, "detail": verbatim(types), "axes": ""}
