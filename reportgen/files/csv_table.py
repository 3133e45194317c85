"""Typed columns from a CSV file, as the profiler wrote it or as a spreadsheet saved it again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from reportgen.errors import ReportgenError
from reportgen.files import csv_rows
from reportgen.files.csv_numbers import EXCEL_KEEPS_NS, NO_TEXT, Numbers, plain_numbers, rounded_to_ns
from reportgen.files.csv_rows import Header, plain
from reportgen.files.journal import Warn
from reportgen.files.values import exact_ns
from reportgen.messages import Message, clauses, listed, say, say_plural, verbatim

MISSING = pa.array(["", "N/A", "NA", "n/a", "#N/A", "None", "nan", "NaN", "null", "NULL"])
SHORTENED_STAMP = r"^\d(\.\d{0,8})?[eE]\+?1\d$"  # 1.69512E+15
LARGEST_NUMBER = pa.scalar(2.0**65)
LARGEST_US = pa.scalar(4e15)  # two of them add up within 64 bits of nanoseconds
TYPES = {"text": pa.string(), "number": pa.float64()}
NO_NUMBER = pa.scalar(None, pa.float64())
AS_WRITTEN = say("use the file as the profiler wrote it")


class Column(NamedTuple):
    """A wanted column. A `duration` or an `instant` is read as microseconds and given as nanoseconds."""

    kind: Literal["text", "number", "id", "duration", "instant"]
    headings: tuple[str, ...]
    required: bool = False
    rough: bool = False  # an instant whose rows are of use even if it is badly rounded
    repeats: bool = False  # given as `name 0`, `name 1`…; a row may end before each of the first such column


def has_columns(path: Path, columns: Mapping[str, Column]) -> bool:
    """Whether the file begins like a table with the required columns."""
    try:
        with path.open("rb") as file:
            _find_header(csv_rows.decode(file.read(csv_rows.HEADER_WITHIN_BYTES)), columns)
    except (OSError, ReportgenError):
        return False
    return True


def read_csv(path: Path, columns: Mapping[str, Column], warn: Warn) -> pa.Table:
    """Every wanted column, null where the file has no value. Rows that lack a required one are left out."""
    text = csv_rows.decode(path.read_bytes())
    header = _find_header(text, columns)
    present, positions = _present(header, columns)
    raw = csv_rows.split(text, header, positions, _row_ends(header, columns), warn)
    sheet = _Sheet(header, present, raw, warn)
    table = sheet.typed()
    for name, column in columns.items():
        if name not in table and not column.repeats:
            table[name] = pa.nulls(len(raw), TYPES.get(column.kind, pa.int64()))
    return pa.table(table).filter(pa.array(sheet.kept))


def _positions(header: Header, column: Column) -> list[int]:
    names = [plain(heading) for heading in column.headings]
    return [at for name in names for at, heading in enumerate(header.headings) if heading == name]


def _find_header(text: str, columns: Mapping[str, Column]) -> Header:
    """The first line that holds the required headings, with the separator that makes it so."""
    fewest_missing = required = [column for column in columns.values() if column.required]
    for header in csv_rows.possible_headers(text):
        missing = [column for column in required if not _positions(header, column)]
        if not missing:
            return header
        fewest_missing = min(fewest_missing, missing, key=len)
    if not text.strip():
        raise ReportgenError(say("it is empty, or is not text"))
    headings = [column.headings[0] for column in fewest_missing]
    raise ReportgenError(
        say_plural(
            "it has no column {columns}",
            "it lacks the columns {columns}",
            len(headings),
            columns=listed(headings),
        )
    )


def _present(header: Header, columns: Mapping[str, Column]) -> tuple[dict[str, Column], dict[str, int]]:
    """The wanted columns that the header has, and their positions."""
    present, positions = {}, {}
    for name, column in columns.items():
        for number, position in enumerate(_positions(header, column)[: None if column.repeats else 1]):
            own = f"{name} {number}" if column.repeats else name
            present[own], positions[own] = column, position
    return present, positions


def _row_ends(header: Header, columns: Mapping[str, Column]) -> set[int]:
    """A row may stop before the header's last, unnamed columns, and between groups of repeated ones."""
    named = max(at for at, heading in enumerate(header.headings, 1) if heading)
    group = next((_positions(header, column) for column in columns.values() if column.repeats), [])
    return {*range(named, len(header.headings)), *group}


class _Sheet:
    """The wanted cells of every line, and which lines are still kept as rows."""

    def __init__(self, header: Header, columns: Mapping[str, Column], raw: pa.Table, warn: Warn) -> None:
        self._header, self._columns, self._raw, self._warn = header, columns, raw, warn
        self._cells = {name: _tidy(raw[name].combine_chunks()) for name in columns}
        self.kept = np.any([cells.is_valid() for cells in self._cells.values()], axis=0)

    def typed(self) -> dict[str, pa.Array]:
        if not self.kept.any():
            self._warn(say("has no rows below its header"))
        numeric = {name: column for name, column in self._columns.items() if column.kind != "text"}
        self._drop_repeated_headers(numeric)
        written = [
            Numbers(column.headings[0], self._cells[name], are_stamps=column.kind == "instant")
            for name, column in numeric.items()
        ]
        digits = plain_numbers(written, self._header.separator, self._warn)
        table = dict(self._cells)
        for (name, column), own in zip(numeric.items(), digits, strict=True):
            table[name] = _convert(own, column)
            self._check_numbers(name, table[name])
            if column.kind == "instant":
                self._check_rounding(name, own, table[name])
        for name, column in self._columns.items():
            if column.required and (lost := self._drop(table[name].is_null())).any():
                self._warn(
                    say_plural(
                        "lost {count:,} row with no {column} ({lines})",
                        "lost {count:,} rows with no {column} ({lines})",
                        lost.sum(),
                        column=verbatim(column.headings[0]),
                        lines=self._at(lost),
                    )
                )
        return table

    def _drop_repeated_headers(self, numeric: Mapping[str, Column]) -> None:
        name = next(name for name, column in numeric.items() if column.required)
        heading = self._header.cells[_positions(self._header, numeric[name])[0]].strip()
        again = np.asarray(pc.equal(self._cells[name], heading).fill_null(False))
        if again.any():
            self._warn(
                say(
                    "has its header again ({lines}): joined files may count rows twice", lines=self._at(again)
                )
            )
            self.kept &= ~again

    def _check_numbers(self, name: str, values: pa.Array) -> None:
        """A bad measure costs itself. A bad id, such as "Total", costs its row, which belongs nowhere."""
        cells, column = self._cells[name], self._columns[name]
        if values.null_count == cells.null_count:
            return
        heading = column.headings[0]
        wrong = np.asarray(pc.and_(values.is_null(), cells.is_valid())) & self.kept
        if not wrong.any():
            return
        facts = {
            "value": repr(cells.filter(wrong)[0].as_py()[:40]),
            "column": verbatim(heading),
            "lines": self._at(wrong),
        }
        if column.required or (column.kind == "id" and values.null_count < len(values)):
            self._warn(
                say_plural(
                    "lost {count:,} row with {value} for a number in {column} ({lines})",
                    "lost {count:,} rows with {value} for a number in {column} ({lines})",
                    self._drop(wrong).sum(),
                    **facts,
                )
            )
        else:
            self._warn(say("has {value} for a number in {column} ({lines})", **facts))

    def _check_rounding(self, name: str, digits: pa.Array, stamps_ns: pa.Array) -> None:
        """Rounded by more than a kernel lasts, times would give wrong figures that look right."""
        # The profiler ends a timestamp with a tab, which keeps a spreadsheet from taking it for a number.
        unguarded = pc.invert(pc.ends_with(self._raw[name].combine_chunks(), "\t"))
        judged = np.asarray(pc.and_(unguarded, stamps_ns.is_valid())) & self.kept
        if not judged.any():
            return
        step_ns = rounded_to_ns(stamps_ns.filter(judged))
        shortened = np.asarray(pc.match_substring_regex(digits, SHORTENED_STAMP).fill_null(False))
        spoiled = judged if step_ns > EXCEL_KEEPS_NS else judged & shortened
        if not spoiled.any():
            if step_ns:
                fault = say(
                    "has timestamps that a spreadsheet rounded to 10 µs, so shorter gaps and overlaps are not reliable"
                )
                self._warn(clauses(fault, AS_WRITTEN))
            return
        example = str(self._cells[name].filter(spoiled)[0])
        if self._columns[name].rough:
            fault = say(
                "has timestamps that a spreadsheet rounded ({example}), so its values hold but their times do not",
                example=example,
            )
            self._warn(clauses(fault, AS_WRITTEN))
        elif np.array_equal(spoiled, self.kept):
            fault = say(
                "it has timestamps that a spreadsheet rounded ({example}), so the order "
                "and overlap of its rows are lost",
                example=example,
            )
            raise ReportgenError(clauses(fault, AS_WRITTEN))
        else:
            self._warn(
                say_plural(
                    "lost {count:,} row with timestamps that a spreadsheet rounded ({example}) ({lines})",
                    "lost {count:,} rows with timestamps that a spreadsheet rounded ({example}) ({lines})",
                    self._drop(spoiled).sum(),
                    example=example,
                    lines=self._at(spoiled),
                )
            )

    def _drop(self, rows: ArrayLike) -> NDArray[np.bool_]:
        """Gives those of the rows that were still kept."""
        lost: NDArray[np.bool_] = np.asarray(rows) & self.kept
        self.kept &= ~lost
        return lost

    def _at(self, rows: NDArray[np.bool_]) -> Message:
        return csv_rows.at((np.flatnonzero(rows)[:4] + self._header.line + 1).tolist())


def _tidy(cells: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim(cells, ' \t\n"\xa0')
    return pc.if_else(pc.is_in(trimmed, value_set=MISSING), NO_TEXT, trimmed)


def _convert(digits: pa.Array, column: Column) -> pa.Array:
    """The cells as the column's kind, with null for each that is not one."""
    if column.kind == "instant":
        return exact_ns(digits)
    numbers = digits.cast(pa.float64())
    sane = pc.less(pc.abs(numbers), LARGEST_NUMBER if column.kind == "number" else LARGEST_US)
    if column.kind == "id":
        sane = pc.and_(sane, pc.equal(pc.floor(numbers), numbers))
    numbers = pc.if_else(sane, numbers, NO_NUMBER)
    if column.kind == "duration":
        numbers = pc.round(pc.multiply(numbers, pa.scalar(1000.0, pa.float64())))
    return numbers if column.kind == "number" else numbers.cast(pa.int64(), safe=False)
