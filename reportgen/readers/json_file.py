"""JSON files small enough to decode whole."""

import codecs
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")


def read_json(path: Path, shape: type[T]) -> T:
    """The file as the given type. Numbers may be quoted, as profilers are not consistent about it."""
    return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=shape, strict=False)
