"""Typed columns from a CSV file, as the profiler wrote it or as a spreadsheet saved it again."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from reportgen.errors import ReportgenError
from reportgen.readers.journal import Warn
from reportgen.units import counted

ENCODINGS = ["utf_8", "utf_16", "gb18030", "latin_1"]
SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 30
HEADER_WITHIN_BYTES = 1 << 15
MISSING = pa.array(["", "N/A", "NA", "n/a", "#N/A", "None", "nan", "NaN", "null", "NULL"])
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$"
ROUNDED_STAMP = r"^\d(\.\d{0,13})?[eE]\+?1\d$"
FULL_STAMP_LENGTH = 20  # with its three decimals
LARGEST = pa.scalar(9e15)  # as microseconds, still within 64 bits of nanoseconds
TYPES = {"text": pa.string(), "number": pa.float64()}
NO_TEXT = pa.scalar(None, pa.string())


class Column(NamedTuple):
    """A wanted column. A `duration` or an `instant` is read as microseconds and given as nanoseconds."""

    kind: Literal["text", "number", "integer", "duration", "instant"]
    headings: tuple[str, ...]
    required: bool = False


class _Header(NamedTuple):
    line: int
    separator: str
    width: int
    positions: dict[str, int]


def has_columns(path: Path, columns: Mapping[str, Column]) -> bool:
    """Whether the file begins like a table with the required columns."""
    try:
        with path.open("rb") as file:
            _find_header(_decode(file.read(HEADER_WITHIN_BYTES)), columns)
    except (OSError, ReportgenError):
        return False
    return True


def read_csv(path: Path, columns: Mapping[str, Column], warn: Warn) -> pa.Table:
    """Every wanted column, null where the file has no value. Rows that lack a required one are left out."""
    text = _decode(path.read_bytes())
    header = _find_header(text, columns)
    cells, ragged = _split(text, header)
    broken = [row.number for row in ragged if row.text.strip(f'{header.separator}" \t\x1a')]
    if broken:
        warn(f"lost {counted(len(broken), 'row')} cut off or with the wrong number of cells ({_at(broken)})")

    def lines(mask: pa.Array) -> list[int]:
        numbers = np.arange(len(cells) + len(ragged)) + header.line + 1
        return list(np.setdiff1d(numbers, [row.number for row in ragged])[np.asarray(mask)])

    table = {}
    for name, column in columns.items():
        if name not in cells.column_names:
            table[name] = pa.nulls(len(cells), TYPES.get(column.kind, pa.int64()))
            continue
        written = _tidy(cells[name].combine_chunks())
        digits = written
        if column.kind != "text" and header.separator != ",":
            digits = pc.replace_substring(written, ",", ".")
        table[name] = _convert(digits, column)
        if table[name].null_count > written.null_count:
            wrong = pc.and_(table[name].is_null(), written.is_valid())
            example = written.filter(wrong)[0].as_py()[:40]
            warn(f"has {example!r} for a number in {column.headings[0]} ({_at(lines(wrong))})")
        if column.kind == "instant" and (example := _rounded(digits)):
            warn(
                f"has timestamps that a spreadsheet rounded ({example}), so the order and overlap of its "
                "rows are lost; use the file as the profiler wrote it"
            )

    result = pa.table(table)
    required = [name for name, column in columns.items() if column.required and table[name].null_count]
    if not required:
        return result
    complete = np.all([table[name].is_valid() for name in required], axis=0)
    lost = ~complete & np.any([_tidy(values).is_valid() for values in cells.columns], axis=0)
    if lost.any():
        lacking = [name for name in required if table[name].filter(lost).null_count]
        headings = " or ".join(columns[name].headings[0] for name in lacking)
        warn(f"lost {counted(int(lost.sum()), 'row')} with no {headings} ({_at(lines(lost))})")
    return result.filter(complete)


def _decode(data: bytes) -> str:
    return str(from_bytes(data, cp_isolation=ENCODINGS, steps=1, chunk_size=64).best() or "")


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold().replace("μ", "u"))


def _find_header(text: str, columns: Mapping[str, Column]) -> _Header:
    """The first line that holds the required headings, with the separator that makes it so."""
    required = [name for name, column in columns.items() if column.required]
    fewest_missing = required
    head = io.StringIO(text[:HEADER_WITHIN_BYTES], newline=None)
    for number, line in enumerate(islice(head, HEADER_WITHIN_LINES), 1):
        for separator in SEPARATORS:
            cells = [_plain(cell) for cell in next(csv.reader([line], delimiter=separator))]
            positions = {
                name: cells.index(heading)
                for name, column in columns.items()
                for heading in map(_plain, reversed(column.headings))
                if heading in cells
            }
            missing = [name for name in required if name not in positions]
            if not missing:
                return _Header(number, separator, len(cells), positions)
            fewest_missing = min(fewest_missing, missing, key=len)
    headings = " or ".join(columns[name].headings[0] for name in fewest_missing)
    raise ReportgenError(f"it has no column {headings}" if text.strip() else "it is empty, or is not text")


def _split(text: str, header: _Header) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
    """The wanted cells as text, and the rows that do not fit the header."""
    ragged = []

    def skip(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    wanted = {position: name for name, position in header.positions.items()}
    names = [wanted.get(position, f"#{position}") for position in range(header.width)]
    body = text.rstrip("\r\n").encode() + b"\n"
    cells = arrow_csv.read_csv(
        pa.BufferReader(body),
        arrow_csv.ReadOptions(use_threads=False, skip_rows=header.line, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        ),
        arrow_csv.ConvertOptions(
            include_columns=list(wanted.values()), column_types=dict.fromkeys(wanted.values(), pa.string())
        ),
    )
    return cells, ragged


def _tidy(cells: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim(cells, ' \t\r\n"\xa0')
    return pc.if_else(pc.is_in(trimmed, value_set=MISSING), NO_TEXT, trimmed)


def _convert(cells: pa.Array, column: Column) -> pa.Array:
    """The cells as the column's kind, with null for each that is not one."""
    if column.kind == "text":
        return cells
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        numbers = pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, NO_TEXT).cast(pa.float64())
    sane = pc.less(pc.abs(numbers), LARGEST)
    if column.kind == "instant":
        # A double resolves epoch microseconds to only 0.25 µs, so the digits go through a decimal.
        exact = pc.if_else(sane, cells, NO_TEXT).cast(pa.decimal128(38, 3), safe=False)
        return exact.view(pa.decimal128(38, 0)).cast(pa.int64())
    numbers = pc.if_else(sane, numbers, pa.scalar(None, pa.float64()))
    if column.kind == "number":
        return numbers
    scale = pa.scalar(1000.0 if column.kind == "duration" else 1.0, pa.float64())
    return pc.round(pc.multiply(numbers, scale)).cast(pa.int64())


def _rounded(stamps: pa.Array) -> str | None:
    short = stamps.filter(pc.less(pc.binary_length(stamps), pa.scalar(FULL_STAMP_LENGTH, pa.int32())))
    rounded = short.filter(pc.match_substring_regex(short, ROUNDED_STAMP))
    return rounded[0].as_py() if len(rounded) else None


def _at(lines: Sequence[int]) -> str:
    shown = ", ".join(map(str, lines[:3]))
    return f"line {shown}" if len(lines) == 1 else f"lines {shown}{', …' if len(lines) > 3 else ''}"
