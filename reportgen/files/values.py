"""Numbers and names out of JSON and databases, where any value may be of any type."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw
from numpy.typing import ArrayLike, NDArray

UNKNOWN = -1
LATEST_NS = 4 * 10**18
"""In 2096. Two such times and a duration still add up within 64 bits."""

_NUMERAL = r"^-?\d{1,19}(\.\d{0,18})?([eE][+-]?[01]?\d)?$"
_LONGEST_US = 1e15
_WHOLE = re.compile(r"\s*(\d{1,19})(?:\.0*)?\s*")


def whole(value: object) -> int:
    """A count, an id or a time, however it is written; UNKNOWN for anything else."""
    if type(value) is not int:
        if type(value) is str and (digits := _WHOLE.fullmatch(value)):
            value = int(digits[1])
        elif type(value) is float and value.is_integer():
            value = int(value)
        else:
            return UNKNOWN
    return value if 0 <= value < LATEST_NS else UNKNOWN


def wholes(values: Sequence[object]) -> NDArray[np.int64]:
    """The same for many values, at once where all are plain integers."""
    try:
        numbers = np.array(pa.array(values, pa.int64()).fill_null(UNKNOWN))
    except (pa.ArrowException, OverflowError):
        return np.fromiter(map(whole, values), np.int64, len(values))
    return np.where((numbers >= 0) & (numbers < LATEST_NS), numbers, UNKNOWN)


def known(number: int | None) -> int | None:
    return None if number == UNKNOWN else number


def text(value: object) -> str | None:
    """A name, whether it is written as text or as a number; None for an empty one and anything else."""
    return str(value).strip() or None if isinstance(value, str | int | float) else None


def keyword(value: object) -> str | None:
    """A word of a fixed set, such as a transport or a data type, in plain capitals."""
    return unicodedata.normalize("NFKC", text(value) or "").rstrip(".").upper() or None


def exact_ns(microseconds: pa.Array) -> pa.Array:
    """Numerals as nanoseconds, or null if out of range. A double would resolve a date to only 0.25 µs."""
    in_range = pc.less(pc.abs(microseconds.cast(pa.float64())), LATEST_NS / 1000)
    exact = pc.if_else(in_range, microseconds, None).cast(pa.decimal128(38, 3), safe=False)
    return exact.view(pa.decimal128(38, 0)).cast(pa.int64())


def spans_ns(
    starts_us: Sequence[Raw], durations_us: ArrayLike
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """Events' starts and ends, from JSON numbers that may be quoted, and whether each event has both."""
    written = pc.split_pattern(pa.array([b"\0".join(starts_us)]).cast(pa.string()), "\0").flatten()
    numerals = pc.ascii_trim(written, '" \t')
    starts = exact_ns(pc.if_else(pc.match_substring_regex(numerals, _NUMERAL), numerals, None))
    durations = np.asarray(durations_us, float)
    valid = np.asarray(starts.is_valid()) & (durations >= 0) & (durations < _LONGEST_US)
    starts_ns = np.asarray(starts.fill_null(0))
    return starts_ns, starts_ns + np.rint(np.where(valid, durations, 0) * 1000).astype(np.int64), valid
