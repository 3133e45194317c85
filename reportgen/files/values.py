"""Numbers and names out of JSON and databases, where any value may be of any type."""

import re
import unicodedata
from decimal import Decimal

UNKNOWN = -1
LATEST_NS = 4 * 10**18
"""In 2096. Two such times and a duration still add up within 64 bits."""

_LATEST_US = Decimal(LATEST_NS // 1000)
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


def known(number: int | None) -> int | None:
    return None if number == UNKNOWN else number


def text(value: object) -> str | None:
    """A name, whether it is written as text or as a number; None for an empty one and anything else."""
    return str(value).strip() or None if isinstance(value, str | int | float) else None


def keyword(value: object) -> str | None:
    """A word of a fixed set, such as a transport or a data type, in plain capitals."""
    return unicodedata.normalize("NFKC", text(value) or "").rstrip(".").upper() or None


def span_ns(start_us: Decimal | None, duration_us: float = 0.0) -> tuple[int, int]:
    """An event's start and end. Raises ValueError or ArithmeticError if it has none."""
    if start_us is None or not (abs(start_us) < _LATEST_US and 0 <= duration_us < _LONGEST_US):
        raise ValueError
    start_ns = int(start_us * 1000)
    return start_ns, start_ns + round(duration_us * 1000)
