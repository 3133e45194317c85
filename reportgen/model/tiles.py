"""A tile: every event of one rank in one step, compressed. `templates/report/js/tiles.js` decodes the same bytes.

A tile is gzip of a header's length (four bytes, little-endian), the header as JSON, and four columns of unsigned
integers. A column is stored a byte plane at a time, lowest first, because the high bytes are nearly all alike.
Saved runs hold tiles, so the header may gain fields and nothing else may change.
"""

import zlib
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Width = Annotated[int, Meta(ge=1, le=8)]
TrackKind = Literal["thread", "stream", "copies", "group"]
"""In the order in which they are drawn. The last two hold the copies and the communication that name no stream."""

GZIP = 31
LENGTH_BYTES = 4
LARGEST_BYTES = 1 << 30
NO_LAUNCH = -1


class Track(NamedTuple):
    kind: TrackKind
    name: str = ""


class Form(Struct, frozen=True, omit_defaults=True, gc=False):
    """All that a tile knows of an event, besides its times. Many events share one."""

    name: str
    kind: str  # "kernel", "communication", "copy", or a kind of the host's events
    category: str | None = None  # a kernel's family, a collective's kind, or the host's activity
    label: str | None = None  # what is drawn, where that is not the name
    operator: str | None = None
    shapes: str | None = None
    flops: float | None = None
    bytes: float | None = None


class Tile(NamedTuple):
    """Events are ordered by track and then by start, the outer one first."""

    tracks: Sequence[Track]
    counts: Sequence[int]  # of each track's events
    forms: Sequence[Form]
    form: Integers  # of each event, as a place among `forms`
    starts_ns: Integers  # from the tile's first event
    ends_ns: Integers
    launches: Integers  # the event on the host that launched each, or NO_LAUNCH


class _Header(Struct):
    unit_ns: Annotated[int, Meta(ge=1, le=1 << 62)]
    widths: Annotated[list[Width], Meta(min_length=4, max_length=4)]
    tracks: Sequence[Track]
    counts: Sequence[Annotated[int, Meta(ge=1)]]
    forms: Sequence[Form]


def encode(tile: Tile) -> bytes:
    unit_ns = int(np.gcd.reduce(tile.starts_ns, initial=np.gcd.reduce(tile.ends_ns))) or 1
    starts, ends = tile.starts_ns // unit_ns, tile.ends_ns // unit_ns
    # A start is counted from the previous event's end, or from its start if it lies inside that event.
    last_starts, last_ends = (np.concatenate(([0], times[:-1])) for times in (starts, ends))
    follows = starts >= last_ends
    delays = 2 * _folded(starts - np.where(follows, last_ends, last_starts)) + follows
    launches, is_launched = np.zeros_like(starts), tile.launches != NO_LAUNCH
    if len(known := tile.launches[is_launched]):
        launches[is_launched] = 1 + _folded(known - np.concatenate(([0], known[:-1])))
    columns = tile.form, delays, ends - starts, launches
    widths = [(int(column.max()).bit_length() + 7) // 8 or 1 for column in columns]
    header = msgspec.json.encode(_Header(unit_ns, widths, tile.tracks, tile.counts, tile.forms))
    planes = (
        column.astype("<u8").view(np.uint8).reshape(-1, 8).T[:width].tobytes()
        for column, width in zip(columns, widths, strict=True)
    )
    return zlib.compress(b"".join([len(header).to_bytes(LENGTH_BYTES, "little"), header, *planes]), 5, GZIP)


def decode(data: bytes) -> Tile:
    """Raises ValueError if these bytes are no tile."""
    try:
        stream = zlib.decompressobj(GZIP)
        plain = stream.decompress(data, LARGEST_BYTES)
        offset = LENGTH_BYTES + int.from_bytes(plain[:LENGTH_BYTES], "little")
        header = msgspec.json.decode(plain[LENGTH_BYTES:offset], type=_Header)
    except (zlib.error, msgspec.MsgspecError) as error:
        raise ValueError(error) from error
    count, stored = sum(header.counts), len(plain) - offset
    if not (stream.eof and 0 < stored == count * sum(header.widths)):
        raise ValueError("it does not hold as many events as its header says")
    planes = np.frombuffer(plain, np.uint8, offset=offset).reshape(-1, count)
    form, delays, lengths, links = map(_joined, np.split(planes, np.cumsum(header.widths)[:-1]))
    starts = np.cumsum(_unfolded(delays >> 1) + (delays & 1) * np.concatenate(([0], lengths[:-1])))
    launches = np.where(links > 0, np.cumsum(_unfolded(links - 1) * (links > 0)), NO_LAUNCH)
    if (
        len(header.tracks) != len(header.counts)
        or not 0 <= form.min() <= form.max() < len(header.forms)
        or not NO_LAUNCH <= launches.min() <= launches.max() < count
    ):
        raise ValueError("an event refers to something that it does not hold")
    times = starts * header.unit_ns, (starts + lengths) * header.unit_ns
    return Tile(header.tracks, header.counts, header.forms, form, *times, launches)


def _folded(values: Integers) -> Integers:
    """0, -1, 1, -2 as 0, 1, 2, 3, so that a small negative number is small too."""
    return (values << 1) ^ (values >> 63)


def _unfolded(values: Integers) -> Integers:
    return (values >> 1) ^ -(values & 1)


def _joined(planes: NDArray[np.uint8]) -> Integers:
    whole = np.zeros((planes.shape[1], 8), np.uint8)
    whole[:, : len(planes)] = planes.T
    return whole.view("<i8").ravel()


class Events(NamedTuple):
    """Events in any order, each with its places among the tracks and the forms of a whole rank."""

    track: Integers
    form: Integers
    starts_ns: Integers
    ends_ns: Integers
    launches: Integers


def tile_of(events: Events, tracks: Sequence[Track], forms: Sequence[Form]) -> Tile:
    """Of events that are in a tile's order. It keeps only the tracks and forms that they use."""
    counts = np.bincount(events.track)
    used_tracks, used_forms = np.flatnonzero(counts), np.unique(events.form)
    origin_ns = events.starts_ns.min()
    return Tile(
        [tracks[place] for place in used_tracks.tolist()],
        counts[used_tracks].tolist(),
        [forms[place] for place in used_forms.tolist()],
        np.searchsorted(used_forms, events.form),
        events.starts_ns - origin_ns,
        events.ends_ns - origin_ns,
        events.launches,
    )
