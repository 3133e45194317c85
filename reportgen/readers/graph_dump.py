"""AutoFuse's `py_code_<graph>.py`: Python that builds one fused graph. It is parsed, and never run."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from reportgen.errors import ReportgenError, cause_of
from reportgen.messages import Message, clauses, say, say_as, say_plural
from reportgen.model.capture import Notice
from reportgen.model.fused_graph import Graph, GraphDump, Node, Port, Tensor
from reportgen.model.sizes import Size, size_of, symbol
from reportgen.model.source import JobOrigin
from reportgen.readers.discovery import Folder, Found

T = TypeVar("T")

DUMP = re.compile(r"py_code_.*\.py", re.IGNORECASE)
VIEW = re.compile(r"ascgraph_.*\.txt|ge_onnx_.*\.pbtxt", re.IGNORECASE)
STATEMENT = re.compile(r"^[A-Za-z_].*(?:\n(?![A-Za-z_]).*)*", re.MULTILINE)
SIMULATED = "# Simulated by reportgen"
LARGEST_BYTES, LONGEST_STATEMENT, MOST_OUTPUTS, MOST_DIMENSIONS, MOST_WARNINGS = 8 << 20, 50_000, 4096, 16, 20


def find_graph_dumps(folder: Folder) -> Found:
    files = folder.files
    sources = [DumpSource(folder.label_of(path.name), (path,)) for path in files if DUMP.fullmatch(path.name)]
    view = next((path for path in files if VIEW.fullmatch(path.name)), None)
    if view is None:
        return Found(sources)
    advice = say(
        "is the compiler's view of one pass, which is not read: supply the dump's py_code_<graph>.py"
    )
    notices = [Notice(folder.label_of(view.name), advice)]
    return Found(sources, skipped=notices) if sources else Found(warnings=notices)


@dataclass(frozen=True)
class DumpSource:
    label: str
    files: tuple[Path, ...]

    def read(self) -> Iterator[GraphDump]:
        path = self.files[0]
        if path.stat().st_size > LARGEST_BYTES:
            raise ReportgenError(
                say("is over {limit} MiB, too large for one fused graph", limit=LARGEST_BYTES >> 20)
            )
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        graph, losses = parse(text)
        if not graph.nodes:
            raise ReportgenError(clauses(say("holds no node of a fused graph"), *losses[:1]))
        if len(losses) > MOST_WARNINGS:
            losses[MOST_WARNINGS:] = [
                say_plural(
                    "{count:,} more statement was lost",
                    "{count:,} more statements were lost",
                    len(losses) - MOST_WARNINGS,
                )
            ]
        yield GraphDump(
            origin=JobOrigin(
                path=self.label, format=say("AutoFuse graph"), simulated=text.startswith(SIMULATED)
            ),
            warnings=tuple(Notice(self.label, loss) for loss in losses),
            graph=graph,
        )


def parse(text: str) -> tuple[Graph, list[Message]]:
    """The graph, and what was lost. Statements are parsed singly, so that a bad one costs only itself."""
    builder, losses, line, position = _Builder(), [], 1, 0
    for found in STATEMENT.finditer(text):
        line, position = line + text.count("\n", position, found.start()), found.start()
        try:
            if len(found[0]) > LONGEST_STATEMENT:
                raise ValueError(say("the statement is too long"))
            for statement in ast.parse(found[0]).body:
                if isinstance(statement, ast.Assign):
                    builder.assign(statement.targets[0], statement.value, line)
        except SyntaxError as error:
            losses.append(say("line {line}: cannot be parsed: {cause}", line=line, cause=error.msg))
        except (RecursionError, MemoryError):
            losses.append(say("line {line}: the statement is too deeply nested", line=line))
        except ValueError as error:
            losses.append(say("line {line}: {cause}", line=line, cause=cause_of(error)))
    return builder.graph(), losses


class _Builder:
    """What the statements so far have defined, by the variable that holds it."""

    def __init__(self) -> None:
        self._name = "graph"
        self._sizes: dict[str, Size] = {}
        self._axes: dict[str, str] = {}
        self._axis_sizes: dict[str, Size] = {}
        self._variables: dict[str, str] = {}
        self._nodes: dict[str, Node] = {}
        self._inputs: dict[str, dict[str, list[Port]]] = {}

    def graph(self) -> Graph:
        nodes = {
            name: replace(node, inputs=tuple(port for ports in self._inputs[name].values() for port in ports))
            for name, node in self._nodes.items()
        }
        return Graph(self._name, self._axis_sizes, nodes)

    def assign(self, target: ast.expr, value: ast.expr, line: int) -> None:
        match _path(target), value:
            case [str(variable)], ast.Call(function, [ast.Constant(str(name)), *arguments]):
                self._define(variable, _path(function), name, arguments, line)
            case [str(variable), "attr", "sched", "axis"], _:
                self._change(variable, axes=self._axes_of(value))
            case [str(variable), "attr", "ir_attr", "offset"], _:
                self._change(variable, offset=size_of(value, self._sizes))
            case [str(variable), "attr", "ir_attr", "index"], ast.Constant(int(index)):
                self._change(variable, index=index)
            case [_, "attr", *_], _:
                pass
            case [str(variable), str(port)], _ if re.fullmatch(r"x\d*", port):
                ports = [self._port(_path(each)) for each in _items(value)]
                self._inputs[self._node(variable).name][port] = ports
            case [str(variable), *output, "dtype" | "axis" | "size" | "strides" as field], _ if output:
                self._describe(variable, self._port([variable, *output]).output, str(field), value)

    def _define(
        self, variable: str, function: list[str | int], name: str, arguments: list[ast.expr], line: int
    ) -> None:
        match function:
            case [*_, "HintGraph"]:
                self._name = name
            case [*_, "create_size"]:
                self._sizes[variable] = symbol(name)
            case [*_, "create_axis"] if arguments:
                self._axis_sizes[name] = size_of(arguments[0], self._sizes)
                self._axes[variable] = name
            case [*_, "ops", str(kind)]:
                count = next((each.value for each in arguments if isinstance(each, ast.Constant)), 1)
                if not isinstance(count, int) or not 1 <= count <= MOST_OUTPUTS:
                    raise ValueError(
                        say("{node} must have from 1 to {limit:,} outputs", node=name, limit=MOST_OUTPUTS)
                    )
                if name in self._nodes:
                    raise ValueError(say("a second node is named {node}", node=name))
                self._variables[variable], self._inputs[name] = name, {}
                self._nodes[name] = Node(name, kind, outputs=(Tensor(),) * count, line=line)

    def _describe(self, variable: str, output: int, field: str, value: ast.expr) -> None:
        outputs = list(self._node(variable).outputs)
        if field == "dtype":
            outputs[output] = replace(outputs[output], dtype=str(_path(value)[-1]))
        elif field == "axis":
            outputs[output] = replace(outputs[output], axes=self._axes_of(value))
        elif len(_items(value)) > MOST_DIMENSIONS:
            raise ValueError(say("a tensor has more than {limit} dimensions", limit=MOST_DIMENSIONS))
        else:
            sizes = tuple(size_of(each, self._sizes) for each in _items(value))
            old = outputs[output]
            outputs[output] = replace(old, repeats=sizes) if field == "size" else replace(old, strides=sizes)
        self._change(variable, outputs=tuple(outputs))

    def _change(self, variable: str, **changes: Any) -> None:
        node = self._node(variable)
        self._nodes[node.name] = replace(node, **changes)

    def _node(self, variable: str) -> Node:
        return self._nodes[_defined(say_as("graph dump", "node"), variable, self._variables)]

    def _axes_of(self, value: ast.expr) -> tuple[str, ...]:
        return tuple(
            _defined(say_as("graph dump", "axis"), str(_path(each)[0]), self._axes) for each in _items(value)
        )

    def _port(self, path: list[str | int]) -> Port:
        node = self._node(str(path[0]))
        output = path[-1] if isinstance(path[-1], int) else 0
        if output >= len(node.outputs):
            raise ValueError(say("{node} has no output {output}", node=node.name, output=output))
        return Port(node.name, output)


def _defined(kind: Message, variable: str, known: dict[str, T]) -> T:
    if variable not in known:
        raise ValueError(say("the {kind} {variable} is not defined", kind=kind, variable=variable))
    return known[variable]


def _items(value: ast.expr) -> list[ast.expr]:
    return value.elts if isinstance(value, ast.List | ast.Tuple) else [value]


def _path(tree: ast.expr) -> list[str | int]:
    """`a.y[1].size` as its four parts."""
    match tree:
        case ast.Name(name):
            return [name]
        case ast.Attribute(owner, name):
            return [*_path(owner), name]
        case ast.Subscript(owner, ast.Constant(int(index))):
            return [*_path(owner), index]
    return [f"<{type(tree).__name__}>"]
