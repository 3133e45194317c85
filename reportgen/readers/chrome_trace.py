"""Streams the events of a Chrome trace in bounded pieces, and saves what it can of a damaged one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from reportgen import units
from reportgen.errors import ReportgenError
from reportgen.files.journal import Warn
from reportgen.files.json_file import pieces
from reportgen.files.json_salvage import INVALID, by_byte, checked, salvage, value_end
from reportgen.messages import say, say_plural

Event = TypeVar("Event")

PIECE_BYTES = 4 << 20
LONGEST_VALUE_BYTES = 64 << 20
MOST_EVENTS = 100_000_000
NEARBY_BYTES = 1 << 16
BARE_OPENING = re.compile(rb"\s*\[")
OPENING = re.compile(rb'"traceEvents"\s*:\s*\[')
CLOSING = re.compile(rb"(?:\A|\})\s*\]")
PHASE = re.compile(rb'"ph"\s*:')  # every event has one, and nothing else does
BEFORE_EVENT = re.compile(rb'[\[,]\s*(?=\{\s*")')
BETWEEN_EVENTS = re.compile(rb'\}\s*,\s*(?=\{\s*")')
OBJECT = re.compile(rb'\{\s*"')
FILLER = re.compile(rb"(?:[\s,]++|\{\s*+\})*+")


class ChromeTrace(Generic[Event]):
    """Iterate for lists of events; afterwards `properties` holds the keys around `traceEvents`.

    Declare `ts` as Raw in the event's struct, for `spans_ns`: that takes strings and numbers, and keeps every digit.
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
        self._longest_loss = 0

    @property
    def is_cut(self) -> bool:
        return not self._closed

    @property
    def has_gaps(self) -> bool:
        """Whether a stretch of the events is lost, and not just single ones."""
        return self.is_cut or self._longest_loss > NEARBY_BYTES

    def __iter__(self) -> Iterator[list[Event]]:
        unread = pieces(self._path, self._piece_bytes, self._warn)
        data, count = self._open(unread), 0
        while True:
            within_limit = data[: LONGEST_VALUE_BYTES + NEARBY_BYTES]
            events, used = self._decode_whole(within_limit) or self._decode_singly(within_limit, last=False)
            data, count = data[used:], count + len(events)
            self._offset += used
            yield events
            if count > MOST_EVENTS:
                self._warn(
                    say(
                        "is past the limit of {limit:,} events; only its first {count:,} were read",
                        limit=MOST_EVENTS,
                        count=count,
                    )
                )
                break
            if len(data) > LONGEST_VALUE_BYTES:
                if used:
                    continue
                self._warn(
                    say(
                        "has no valid event in the {size} from byte {offset:,}; only those before were read",
                        size=units.size(LONGEST_VALUE_BYTES),
                        offset=self._offset,
                    )
                )
                break
            # What cannot be decoded yet is tried again only once it has doubled.
            if not (more := b"".join(islice(unread, 1 + len(data) // self._piece_bytes))):
                events, used = self._decode_singly(data, last=True)
                yield events
                self._close(data, used)
                break
            data += more
        if self._invalid:
            self._warn(
                say_plural(
                    "lost {count:,} invalid event, from byte {offset:,}",
                    "lost {count:,} invalid events, from byte {offset:,}",
                    self._invalid,
                    offset=self._first_invalid,
                )
            )

    def _open(self, unread: Iterator[bytes]) -> bytes:
        """Reads up to the first event, and returns the bytes from there on."""
        data = b""
        for piece in unread:
            data += piece
            bare = BARE_OPENING.match(data)
            if opening := bare or OPENING.search(data) or _before_first_event(data):
                self._offset, self._bare = opening.end(), bool(bare)
                header = data[: opening.end()]
                if not bare and not self._keep_properties(header + b"]}"):
                    self._warn(
                        say("has invalid JSON before its events; the entries that are whole were read")
                    )
                return data[opening.end() :]
            if len(data) > LONGEST_VALUE_BYTES:
                raise ReportgenError(
                    say("its first {size} hold no trace events", size=units.size(LONGEST_VALUE_BYTES))
                )
        if not data.strip():
            raise ReportgenError(say("it is empty"))
        raise ReportgenError(say("it holds no list of trace events, or is cut off or damaged before them"))

    def _decode_whole(self, data: bytes) -> tuple[list[Event], int] | None:
        """The fast way: one call for all up to what looks like the last gap between events."""
        if gaps := list(BETWEEN_EVENTS.finditer(data, max(0, len(data) - NEARBY_BYTES))):
            events = memoryview(data)[_after_filler(data, 0) : gaps[-1].start() + 1]
            with suppress(*INVALID):
                return self._many.decode(checked(b"".join((b"[", events, b"]")))), gaps[-1].end()
        return None

    def _decode_singly(self, data: bytes, last: bool) -> tuple[list[Event], int]:
        """The careful way, for damage, a false gap or the end of the list. Stops after the last whole event."""
        text, events = by_byte(data), []
        used = position = _after_filler(data, 0)
        while found := OBJECT.search(data, position):
            start = found.start()
            try:
                end = value_end(text, start)
            except EOFError:
                if not last:
                    break
                end = None
            position = end or start + 1
            # Past damage, or past the end of the list, an object may be a part of something else.
            if end and (start == used or PHASE.search(data, start, end)):
                if start > used:
                    self._lose(data, used, start)
                try:
                    events.append(self._one.decode(checked(data[start:end])))
                except INVALID:
                    self._lose(data, start, end)
                used = position = _after_filler(data, end)
            elif phase := PHASE.search(data, position):
                position = max(position, phase.start() - NEARBY_BYTES)
            else:
                break
        return events, used

    def _close(self, data: bytes, used: int) -> None:
        """Reads what follows the last whole event."""
        rest = data[used:]
        phases = [phase.end() for phase in PHASE.finditer(rest)]
        closing = CLOSING.search(rest, phases[-1] if phases else 0)
        if closing and closing.end() > 1:
            self._lose(data, used, used + closing.end())
        elif len(phases) > 1:
            self._lose(data, used, used + phases[-2])
        if not closing:
            self.properties = salvage(rest) | self.properties
            self._warn(say("is cut off or damaged at its end; its complete events were read"))
            return
        self._closed, tail = True, rest[closing.end() :]
        if tail.strip() if self._bare else not self._keep_properties(b'{"traceEvents":[]' + tail):
            self._warn(say("is cut off or invalid after its events; the entries that are whole were read"))

    def _keep_properties(self, document: bytes) -> bool:
        """Keeps the members that are whole, and tells whether all of them are."""
        try:
            members, valid = msgspec.json.decode(checked(document), type=dict[str, Any]), True
        except INVALID:
            members, valid = salvage(document), False
        members.pop("traceEvents", None)
        self.properties |= members
        return valid

    def _lose(self, data: bytes, start: int, end: int) -> None:
        if not self._invalid:
            self._first_invalid = self._offset + start
        self._longest_loss = max(self._longest_loss, end - start)
        self._invalid += max(1, len(PHASE.findall(data, start, end)))


def _before_first_event(data: bytes) -> re.Match[bytes] | None:
    """Where the events begin, in a file whose opening is damaged."""
    for phase in islice(PHASE.finditer(data), 2):
        if gaps := list(BEFORE_EVENT.finditer(data, max(0, phase.start() - NEARBY_BYTES), phase.end())):
            return gaps[-1]
    return None


def _after_filler(data: bytes, position: int) -> int:
    filler = FILLER.match(data, position)
    return filler.end() if filler else position
