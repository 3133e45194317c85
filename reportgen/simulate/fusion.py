"""Simulated AutoFuse dumps: graphs that each load a tensor, split it and store the pieces."""

from pathlib import Path

GRAPHS = {"qkv": (256, 128, 128), "ragged_heads": (16, 41, 43), "router_columns": (1,) * 64}
"""The extents of each graph's pieces."""


def write_graph_dumps(folder: Path, seed: int) -> None:
    """The graphs are the same for every seed."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, extents in GRAPHS.items():
        (folder / f"py_code_{name}.py").write_text(dump_text(name, extents), encoding="utf-8")


def dump_text(name: str, extents: tuple[int, ...], rows: int = 4096) -> str:
    lines = [
        "# Simulated by reportgen",
        f'graph = ascir.HintGraph("{name}")',
        f'z0 = graph.create_axis("z0", {rows})',
        f'z1 = graph.create_axis("z1", {sum(extents)})',
        'x = ascir.ops.Data("x", graph)',
        "x.attr.ir_attr.index = 0",
        *_node("load", "Load", "x.y"),
        *_tensor("load.y", rows, sum(extents)),
        *_node("split", "Split", "load.y", f", {len(extents)}"),
    ]
    for i, extent in enumerate(extents):
        lines += [
            *_tensor(f"split.y[{i}]", rows, extent),
            *_node(f"store{i}", "Store", f"split.y[{i}]"),
            *_tensor(f"store{i}.y", rows, extent),
            f'out{i} = ascir.ops.Output("out{i}")',
            f"out{i}.attr.ir_attr.index = {i}",
            f"out{i}.x = store{i}.y",
        ]
    return "\n".join(lines) + "\n"


def _node(name: str, kind: str, source: str, arguments: str = "") -> list[str]:
    made = f'{name} = ascir.ops.{kind}("{name}"{arguments})'
    return [made, f"{name}.attr.sched.axis = [z0, z1]", f"{name}.x = {source}"]


def _tensor(port: str, rows: int, columns: int) -> list[str]:
    fields = {
        "dtype": "ascir.dtypes.bf16",
        "axis": "[z0, z1]",
        "size": [rows, columns],
        "strides": [columns, 1],
    }
    return [f"{port}.{field} = {value}" for field, value in fields.items()]
