"""Streams the events of a Chrome trace in bounded pieces, and saves what it can of a damaged one."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from reportgen.errors import ReportgenError
from reportgen.readers.journal import Warn
from reportgen.units import counted

Event = TypeVar("Event")

PIECE_BYTES = 4 << 20
LONGEST_VALUE_BYTES = 64 << 20
GZIP_MAGIC = b"\x1f\x8b"
OPENING = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
BETWEEN_EVENTS = re.compile(rb'\}\s*,\s*(?=\{\s*")')
AFTER_DAMAGE = re.compile(r'[,\n]\s*(?=\{\s*")|\}\s*(?=\])')
FILLER = re.compile(r"[\s,]*")
INVALID = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class ChromeTrace(Generic[Event]):
    """Iterate for lists of events; afterwards `properties` holds the keys around `traceEvents`.

    Declare `ts` as a Decimal in the event's struct: it takes strings and numbers, and keeps every digit.
    """

    def __init__(self, path: Path, event: type[Event], warn: Warn, piece_bytes: int = PIECE_BYTES) -> None:
        self.properties: dict[str, Any] = {}
        self._path, self._warn, self._piece_bytes = path, warn, piece_bytes
        list_of: Any = list
        self._many = msgspec.json.Decoder(list_of[event], strict=False)
        self._one = msgspec.json.Decoder(event, strict=False)
        self._offset = 0  # of the first byte that is not decoded yet
        self._invalid = 0
        self._first_invalid = 0
        self._bare = self._closed = False

    def __iter__(self) -> Iterator[list[Event]]:
        pieces = _pieces(self._path, self._piece_bytes)
        data = self._open(pieces)
        while True:
            piece = next(pieces, None)
            data += piece or b""
            events, used = self._decode_whole(data) or self._decode_singly(data, last=False)
            if piece is None:
                yield events
                self._offset += used
                yield self._decode_singly(data[used:], last=True)[0]
                break
            self._offset += used
            data = data[used:]
            yield events
        if self._invalid:
            self._warn(f"lost {counted(self._invalid, 'invalid event')}, from byte {self._first_invalid:,}")
        if not self._closed:
            self._warn("is cut off or damaged at its end; its complete events were read")

    def _open(self, pieces: Iterator[bytes]) -> bytes:
        """Reads up to the first event, and returns the bytes from there on."""
        data = b""
        for piece in pieces:
            data = (data + piece).removeprefix(codecs.BOM_UTF8)
            if opening := OPENING.search(data):
                self._offset = opening.end()
                self._bare = b"traceEvents" not in opening[0]
                if not self._bare and not self._keep_properties(data[: opening.end()] + b"]}"):
                    self._warn("has invalid JSON before its events; only the events were read")
                return data[opening.end() :]
            if len(data) > LONGEST_VALUE_BYTES:
                break
        raise ReportgenError("it holds no list of trace events" if data else "it is empty")

    def _keep_properties(self, document: bytes) -> bool:
        try:
            self.properties |= msgspec.json.decode(document, type=dict[str, Any])
        except INVALID:
            return False
        del self.properties["traceEvents"]
        return True

    def _decode_whole(self, data: bytes) -> tuple[list[Event], int] | None:
        """The fast way: one call for all up to what looks like the last gap between events."""
        gaps = list(BETWEEN_EVENTS.finditer(data, max(0, len(data) - (1 << 16))))
        if gaps:
            with suppress(*INVALID):
                events = b"".join((b"[", memoryview(data)[: gaps[-1].start() + 1], b"]"))
                return self._many.decode(events), gaps[-1].end()
        return None

    def _decode_singly(self, data: bytes, last: bool) -> tuple[list[Event], int]:
        """The careful way, for a piece with damage, a false gap or the end of the list in it."""
        text = data.decode("latin-1")  # one character a byte, so that positions carry over
        scanner = json.JSONDecoder()
        events: list[Event] = []
        position = 0
        while (position := _skip_filler(text, position)) < len(text):
            can_wait = not last and len(text) - position < LONGEST_VALUE_BYTES
            if text[position] == "]":
                if can_wait:
                    break
                if self._close(data[position:]):
                    return events, len(data)
            try:
                end = scanner.raw_decode(text, position)[1]
            except (ValueError, RecursionError) as error:
                resumed = AFTER_DAMAGE.search(text, position + 1)
                if can_wait and (not resumed or _ran_out(error)):
                    break
                if not resumed:
                    if not last:
                        self._lose(position)
                    return events, len(data)
                self._lose(position)
                position = resumed.end()
                continue
            try:
                events.append(self._one.decode(data[position:end]))
            except INVALID:
                self._lose(position)
            position = end
        return events, position

    def _close(self, rest: bytes) -> bool:
        if self._bare:
            self._closed = rest.strip() == b"]"
        else:
            self._closed = self._keep_properties(b'{"traceEvents":[' + rest)
        return self._closed

    def _lose(self, position: int) -> None:
        if not self._invalid:
            self._first_invalid = self._offset + position
        self._invalid += 1


def _skip_filler(text: str, position: int) -> int:
    filler = FILLER.match(text, position)
    return filler.end() if filler else position


def _ran_out(error: Exception) -> bool:
    """Whether the value may only lack bytes that the next piece brings."""
    longest_token = 32
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or error.pos > len(error.doc) - longest_token
    )


def _pieces(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        if not file.peek(2).startswith(GZIP_MAGIC):
            yield from iter(lambda: file.read(size), b"")
            return
        piece = bytearray()
        # A broken archive ends the data early, which the caller reports as a cut-off trace.
        with gzip.open(file) as unpacked, suppress(EOFError, zlib.error, gzip.BadGzipFile):
            while block := unpacked.read1(size):
                piece += block
                if len(piece) >= size:
                    yield bytes(piece)
                    piece.clear()
        yield bytes(piece)
