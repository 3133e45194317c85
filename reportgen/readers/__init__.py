"""Finds captures under the input paths and translates each format into the model."""

from collections.abc import Sequence
from pathlib import Path

from reportgen.files.unpacking import Unpacker, unpacking
from reportgen.readers.ascend.finder import find_ascend
from reportgen.readers.discovery import Discovery, Finder, search
from reportgen.readers.experts import find_experts
from reportgen.readers.graph_dump import find_graph_dumps
from reportgen.readers.kineto.finder import find_kineto
from reportgen.readers.op_tables import find_op_tables
from reportgen.readers.recorded import with_recorded_facts
from reportgen.readers.step_trace.finder import find_step_traces

__all__ = ["Discovery", "Unpacker", "discover", "unpacking"]

FINDERS: tuple[Finder, ...] = (
    with_recorded_facts(find_ascend),
    with_recorded_facts(find_kineto),
    find_op_tables,
    find_step_traces,
    find_graph_dumps,
    find_experts,
)


def discover(paths: Sequence[Path], unpacker: Unpacker | None = None) -> Discovery:
    """The sources at any depth under the given files and folders and, with an unpacker, in archives there."""
    return search(paths, FINDERS, unpacker)
