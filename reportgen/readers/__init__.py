"""Finds captures under the input paths and translates each format into the model."""

from collections.abc import Sequence
from pathlib import Path

from reportgen.readers.ascend.finder import find_ascend
from reportgen.readers.discovery import Discovery, Finder, search
from reportgen.readers.kineto.finder import find_kineto
from reportgen.readers.op_tables import find_op_tables

__all__ = ["Discovery", "discover"]

FINDERS: tuple[Finder, ...] = (find_ascend, find_kineto, find_op_tables)


def discover(paths: Sequence[Path]) -> Discovery:
    """The sources at any depth under the given files and folders."""
    return search(paths, FINDERS)
