"""For each Split of a profile or of a compiler's dump: its schedule cases, their score, and their graphs."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from reportgen.analysis.fusion import alignment, drawing, rewrite
from reportgen.analysis.fusion.kernels import Profiled, profiled_splits
from reportgen.analysis.fusion.split import OFFSET_LOADS, Rejected, Split, plain_split, split_of, with_values
from reportgen.messages import Message, listed, say, verbatim
from reportgen.model.capture import Notice
from reportgen.model.fused_graph import GraphDump
from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.sizes import SizeError, symbols_in
from reportgen.model.tables import digested, results

MOST_DRAWN = 16  # of the profile's splits, and as many of the dumps'
TYPES = {
    "score": "Int64",
    "vendor_score": "Int64",
    "kernels": "Int64",
    "ranks": "Int64",
    "total_us": "float64",
    "dtype": "str",
    "preferred": "str",
    "path": "str",
}
"""Of the columns of `splits` that may be null."""

Row = dict[str, Any]


@dataclass
class _Rows:
    splits: list[Row] = field(default_factory=list)
    boxes: list[Row] = field(default_factory=list)
    rejected: list[Row] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    def add(self, split: Split, drawn: bool, **about: Any) -> None:
        number = len(self.splits)
        self.boxes += [{"split": number} | box for box in _drawings(split)] if drawn else []
        self.splits.append({"split": number} | about | _described(split))

    def add_profiled(self, found: Profiled) -> None:
        times = {"kernels": found.kernels, "total_us": found.total_us}
        if isinstance(found.cut, Message):
            self.rejected.append({"name": found.name, "reason": found.cut} | times)
            return
        name = say("{operator} of {shape}", operator=found.name, shape=drawing.shape_text(found.cut.shape))
        source, drawn = "inferred" if found.inferred else "kernel", len(self.splits) < MOST_DRAWN
        self.add(plain_split(*found.cut), drawn, name=name, source=source, ranks=found.ranks, **times)

    def add_dumped(self, dump: GraphDump, values: dict[str, int], drawn_until: int) -> None:
        graph, path = dump.graph, dump.origin.path
        try:
            graph = with_values(graph, values) if values else graph
        except SizeError as error:
            unused = say("the values under [fusion] were not used: {reason}", reason=verbatim(error.args[0]))
            self.warnings.append(Notice(path, unused))
        for node in graph.nodes.values():
            if node.type != "Split":
                continue
            name, drawn = f"{graph.name}/{node.name}", len(self.splits) < drawn_until
            try:
                self.add(split_of(graph, node.name), drawn, name=name, source="dump", path=path)
            except Rejected as error:
                self.rejected.append({"name": name, "reason": error.message})
                left_out = say(
                    "line {line}: {node} is left out: {reason}",
                    line=node.line,
                    node=node.name,
                    reason=error.message,
                )
                self.warnings.append(Notice(path, left_out))


def analyse(job: Job) -> Result:
    rows, dumps, values = _Rows(), job.data(GraphDump), job.settings.fusion
    for found in sorted(profiled_splits(job[digested.OPERATORS]), key=lambda each: -each.total_us):
        rows.add_profiled(found)
    drawn_until = len(rows.splits) + MOST_DRAWN
    for dump in dumps:
        rows.add_dumped(dump, values, drawn_until)
    if dumps and (unused := sorted(set(values) - _symbols(dumps))):
        rows.warnings.append(
            Notice(".", say("no graph has the symbol {names}, given under [fusion]", names=listed(unused)))
        )
    tables = {}
    if rows.splits:
        splits = pd.DataFrame(rows.splits)
        tables[results.SPLITS] = splits.reindex(columns=list(dict.fromkeys([*splits, *TYPES]))).astype(TYPES)
        tables[results.SPLIT_GRAPHS] = pd.DataFrame(rows.boxes)
    if rows.rejected:
        rejected = pd.DataFrame(rows.rejected, columns=["name", "reason", "kernels", "total_us"])
        tables[results.REJECTED_SPLITS] = rejected.astype({"kernels": "Int64", "total_us": "float64"})
    return Result(tables=tables, warnings=tuple(rows.warnings))


def _symbols(dumps: list[GraphDump]) -> set[str]:
    nodes = [node for dump in dumps for node in dump.graph.nodes.values()]
    sizes = [size for node in nodes for tensor in node.outputs for size in (*tensor.repeats, *tensor.strides)]
    axes = [size for dump in dumps for size in dump.graph.axes.values()]
    return set(symbols_in([*sizes, *axes, *(node.offset for node in nodes)]))


def _described(split: Split) -> Row:
    score = alignment.score(split)
    return {
        "dtype": split.whole.dtype or None,
        "shape": drawing.shape_text(split.whole.repeats),
        "dim": split.dim,
        "extents": [str(extent) for extent in split.extents],
        "offsets": [str(offset) for offset in split.offsets],
        "cases": split.cases,
        "score": score.value,
        "vendor_score": alignment.score(split, as_vendor=True).value,
        "preferred": alignment.preferred(split),
        "reason": score.reason,
        "depends_on": ", ".join(score.depends_on),
        "group_sizes": [len(group) for group in alignment.proposal(split)],
    }


def _drawings(split: Split) -> list[Row]:
    graphs = {"before": split.graph, OFFSET_LOADS: rewrite.offset_loads(split)}
    if groups := alignment.proposal(split):
        graphs["grouped"] = rewrite.grouped(split, groups)
    return [{"view": view} | box for view, graph in graphs.items() for box in drawing.boxes(graph)]
