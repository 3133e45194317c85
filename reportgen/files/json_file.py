"""JSON files as UTF-8 bytes, and those that are small enough to decode whole."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from reportgen import units
from reportgen.errors import ReportgenError, cause_of
from reportgen.files.journal import Warn
from reportgen.files.json_salvage import INVALID, checked, salvage
from reportgen.messages import Message, clauses, say

T = TypeVar("T")

LARGEST_JSON_BYTES = 2 << 30
HEAD_BYTES = 1 << 16
GZIP_MAGIC = b"\x1f\x8b"


def read_json(path: Path, shape: type[T]) -> T:
    """The file as the given type. Numbers may be quoted, as profilers are not consistent about it."""
    data = _whole_file(path)
    try:
        return msgspec.json.decode(checked(data), type=shape, strict=False)
    except INVALID as error:
        raise ReportgenError(fault_of(error)) from error


def read_members(path: Path, member: Any, warn: Warn) -> dict[str, Any]:
    """A JSON object's members as the given type, or what `salvage` makes of them if the file is damaged."""
    data = _whole_file(path)
    try:
        return msgspec.json.decode(checked(data), type=dict[str, member])
    except INVALID as error:
        members = salvage(data, msgspec.json.Decoder(member).decode)
        if isinstance(error, msgspec.ValidationError) or not members:
            raise ReportgenError(fault_of(error)) from error
        warn(clauses(fault_of(error), say("its complete entries were read")))
        return members


def fault_of(error: Exception) -> Message:
    """What is wrong with a file that failed to decode."""
    if isinstance(error, RecursionError):
        return cause_of(error)
    if isinstance(error, UnicodeDecodeError):
        return say("it holds bytes that are not UTF-8 text")
    if isinstance(error, msgspec.ValidationError):
        return say("it is not laid out as expected ({cause})", cause=str(error))
    if position := re.search(r"\(byte (\d+)\)", str(error)):
        return say("it is not valid JSON at byte {offset:,}", offset=int(position[1]))
    return say("it is cut off")


def pieces(path: Path, size: int, warn: Warn) -> Iterator[bytes]:
    """The file's text, unpacked if it is a gzip file, about `size` bytes at a time."""
    blocks = _blocks(path, size, warn)
    first = next(blocks, b"")
    # Zeros at the start are what a crash leaves behind, and say nothing of the encoding.
    start = first.lstrip(b"\0")
    encoding = json.detect_encoding(start)
    if encoding.startswith("utf-8"):
        return chain([first.removeprefix(codecs.BOM_UTF8)], blocks)
    return (text.encode() for text in codecs.iterdecode(chain([start], blocks), encoding, "replace"))


def has_json_name(path: Path) -> bool:
    return path.name.lower().endswith((".json", ".json.gz"))


def head(path: Path) -> bytes:
    """The start of the file's text, or as much of it as can be read."""
    with suppress(OSError):
        return next(pieces(path, HEAD_BYTES, lambda _: None), b"")
    return b""


def _whole_file(path: Path) -> bytes:
    if (size := path.stat().st_size) > LARGEST_JSON_BYTES:
        limit = units.size(LARGEST_JSON_BYTES)
        raise ReportgenError(
            say(
                "it holds {size}, past the limit of {limit}; profile fewer steps",
                size=units.size(size),
                limit=limit,
            )
        )
    data = path.read_bytes()
    if (encoding := json.detect_encoding(data.lstrip(b"\0"))) != "utf-8":
        data = data.decode(encoding, "replace").encode()
    if not data or data.isspace():
        raise ReportgenError(say("it is empty"))
    return data


def _blocks(path: Path, size: int, warn: Warn) -> Iterator[bytes]:
    with path.open("rb") as file:
        if not file.peek(2).startswith(GZIP_MAGIC):
            yield from iter(lambda: file.read(size), b"")
            return
        piece = bytearray()
        try:
            with gzip.open(file) as unpacked:
                while block := unpacked.read1(size):
                    piece += block
                    if len(piece) >= size:
                        yield bytes(piece)
                        piece.clear()
        except EOFError:
            warn(say("is a gzip file that is cut off"))
        except (zlib.error, gzip.BadGzipFile):
            warn(say("is a damaged gzip file, so what was unpacked from it may be wrong"))
        yield bytes(piece)
