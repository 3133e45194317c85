"""Numbers as spreadsheets write them: with either decimal mark, with thousands set apart, or rounded."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reportgen.files.journal import Assumption, Warn
from reportgen.messages import say, verbatim
from reportgen.model.capture import EARLIEST_DATE_NS

OTHER_MARK = {".": ",", ",": "."}
NOTATIONS = {
    mark: rf"^[+-]?(([1-9]\d{{0,2}}([{other} '’]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d{{1,3}})?$"
    for mark, other in OTHER_MARK.items()
}
"""By decimal mark. Only a whole number, and one like 1.234 or 1,234, fits both."""

USUAL_MARKS = {",": ".", ";": ",", "\t": ".", "|": "."}  # by the separator of cells
EXCEL_KEEPS_NS = 10_000  # 15 digits of a date in microseconds
TELLING_ZEROS = 6  # at the end of the microseconds, over all distinct dates
NO_TEXT = pa.scalar(None, pa.string())


class Numbers(NamedTuple):
    heading: str
    cells: pa.Array
    are_stamps: bool


def plain_numbers(columns: Sequence[Numbers], separator: str, warn: Warn) -> list[pa.Array]:
    """Each column with a decimal point and no grouping, and null for a cell that is no number.

    What 1,234 means is settled by the rest of its column, else of the file, else by the separator of cells.
    """
    if USUAL_MARKS[separator] == "." and all(_is_plain(column.cells) for column in columns):
        return [column.cells for column in columns]
    readings = [_readings(column.cells) for column in columns]
    proven = [_proven_marks(reading) for reading in readings]
    anywhere = {mark for marks in proven for mark in marks}
    # Profilers guard a timestamp with a tab, so it keeps its point where a spreadsheet changes all others.
    unguarded = {
        mark for each, marks in zip(columns, proven, strict=True) if not each.are_stamps for mark in marks
    }
    plain = []
    for column, reading, own in zip(columns, readings, proven, strict=True):
        digits, differ = pc.coalesce(*reading.values()), pc.not_equal(*reading.values())
        for mark, other in OTHER_MARK.items():
            doubtful = pc.and_(differ, pc.match_substring(reading[mark], ".")).fill_null(False)
            likely = own or anywhere & {mark} or unguarded or {USUAL_MARKS[separator]} & {mark}
            digits = pc.if_else(doubtful, reading[other if likely == {other} else mark], digits)
            if doubtful.true_count and len(likely) != 1:
                doubt = say(
                    "has {value} in {column}, where {mark} may set apart decimals or thousands; it was taken "
                    "for decimals. Save the file with commas between cells, decimal points and no thousands "
                    "separators",
                    value=repr(column.cells.filter(doubtful)[0].as_py()),
                    column=verbatim(column.heading),
                    mark=repr(mark),
                )
                warn(Assumption(doubt))
        plain.append(digits)
    return plain


def rounded_to_ns(stamps_ns: pa.Array) -> int:
    """The power of ten that all these dates were rounded to, or 0 if their zeros could be chance."""
    stamps = np.asarray(stamps_ns.drop_null())
    dates = stamps[stamps >= EARLIEST_DATE_NS]
    if not len(dates) or (dates % EXCEL_KEEPS_NS).any():
        return 0
    divisor = str(np.gcd.reduce(dates))
    zeros = len(divisor) - len(divisor.rstrip("0"))
    return 10**zeros if (zeros - 3) * len(np.unique(dates)) >= TELLING_ZEROS else 0


def _is_plain(cells: pa.Array) -> bool:
    try:
        cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _readings(cells: pa.Array) -> dict[str, pa.Array]:
    """For each decimal mark, the cells in plain digits; null for those that do not fit its notation."""
    cells = pc.utf8_normalize(cells, "NFKC")  # full-width digits, and every kind of space
    readings = {}
    for mark, notation in NOTATIONS.items():
        digits = pc.replace_substring_regex(cells, f"[{OTHER_MARK[mark]} '’]", "")
        fits = pc.match_substring_regex(cells, notation)
        readings[mark] = pc.if_else(fits, pc.replace_substring(digits, mark, "."), NO_TEXT)
    return readings


def _proven_marks(readings: Mapping[str, pa.Array]) -> set[str]:
    """The decimal marks that some cell leaves no doubt of."""
    return {
        mark
        for mark, other in OTHER_MARK.items()
        if pc.and_(readings[mark].is_valid(), readings[other].is_null()).true_count
    }
