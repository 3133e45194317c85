"""The rows of a CSV file as text: what separates their cells, and which lines are broken."""

import csv
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from reportgen.files.journal import Warn
from reportgen.messages import Message, say, say_plural

ENCODINGS = ["utf_8", "utf_16", "gb18030", "latin_1"]  # the likeliest first
SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 30
HEADER_WITHIN_BYTES = 1 << 15
LONGEST_ROW = 1 << 17  # in characters: that of Python's csv module, and at most half of Arrow's block
LINES_OF_A_ROW = 20
LINES_COMPARED = 1000


class Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]
    headings: list[str]  # the cells as `plain` gives them


def decode(data: bytes) -> str:
    """Text whose lines all end alike, and whose accents are composed."""
    fitting = from_bytes(data, cp_isolation=ENCODINGS, steps=1, chunk_size=64, threshold=math.inf)
    text = str(min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=""))
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text) if "\r" in text else text)


def plain(heading: str) -> str:
    """Only the letters and digits, in one case and width."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold().replace("μ", "u"))


def cells_of(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:LONGEST_ROW]], delimiter=separator))


def possible_headers(text: str) -> Iterator[Header]:
    """Each of the first lines, split at each separator."""
    for number, line in enumerate(text[:HEADER_WITHIN_BYTES].split("\n")[:HEADER_WITHIN_LINES], 1):
        for separator in SEPARATORS:
            cells = cells_of(line, separator)
            yield Header(number, separator, cells, [plain(cell) for cell in cells])


def split(
    text: str, header: Header, wanted: Mapping[str, int], ends: Collection[int], warn: Warn
) -> pa.Table:
    """The cells at the wanted positions, with a row for each line below the header: empty, if it is broken.

    A row is whole if it is as wide as the header, or if it stops just before a position in `ends`.
    """
    warn_of_cut(text, header.separator, warn)
    with suppress(pa.ArrowInvalid):
        cells = _parse(text, header, wanted)
        if len(cells) == text.count("\n") + 2 - header.line:  # else a quote has swallowed lines
            return cells
    return _parse(_repaired(text, header, ends, warn), header, wanted)


def warn_of_cut(text: str, separator: str, warn: Warn) -> None:
    """Some editors end a file without a line break, so only a number shorter than all above it is suspect."""
    if not (last := re.search(rf"[{separator}]([+-]?\d*[.,]?)\Z", text[-64:])):
        return
    *above, _ = text.rsplit("\n", LINES_COMPARED)
    if all(len(line.rpartition(separator)[2]) > len(last[1]) for line in above if separator in line):
        where = at([text.count("\n") + 1])
        ending = repr(last[1]) if last[1] else say("an empty cell")
        warn(
            say(
                "seems cut off: it ends in {ending} with no line break, so that value may be wrong ({lines})",
                ending=ending,
                lines=where,
            )
        )


def at(lines: Sequence[int]) -> Message:
    shown = ", ".join(map(str, lines[:3])) + (", …" if len(lines) > 3 else "")
    return say_plural("line {numbers}", "lines {numbers}", len(lines), numbers=shown)


def _parse(text: str, header: Header, wanted: Mapping[str, int]) -> pa.Table:
    names = [str(position) for position in range(len(header.headings))]
    columns = [names[position] for position in wanted.values()]
    return arrow_csv.read_csv(
        pa.BufferReader(f"{text}\n\n".encode()),
        arrow_csv.ReadOptions(use_threads=False, skip_rows=header.line, column_names=names),
        arrow_csv.ParseOptions(delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(include_columns=columns, column_types=dict.fromkeys(columns, pa.string())),
    ).rename_columns(list(wanted))


def _repaired(text: str, header: Header, ends: Collection[int], warn: Warn) -> str:
    """Every row at the header's width and on its own line number, with the broken ones emptied."""
    lines, separator, width = text.split("\n"), header.separator, len(header.headings)
    unclosed, uneven = [], []
    for index in range(header.line, len(lines)):
        row = _whole_row(lines, index, header)
        cells = cells_of(row or "", separator)
        lines[index] = ""
        if row is None:
            unclosed.append(index + 1)
        elif not row.strip(f'{separator}" \t\x1a'):
            continue
        elif len(cells) == width:
            lines[index] = row
        elif len(cells) in ends and index + 1 < len(lines):  # with no line break, it may be cut
            lines[index] = row + separator * (width - len(cells))
        elif len(cells) > width and not any(cells[width:]) and row.endswith(separator * (len(cells) - width)):
            lines[index] = row[: width - len(cells)]
        else:
            uneven.append(index + 1)
    if unclosed:
        warn(
            say_plural(
                "lost {count:,} row cut off or with a quote that is never closed ({lines})",
                "lost {count:,} rows cut off or with a quote that is never closed ({lines})",
                len(unclosed),
                lines=at(unclosed),
            )
        )
    if uneven:
        warn(
            say_plural(
                "lost {count:,} row cut off or with the wrong number of cells ({lines})",
                "lost {count:,} rows cut off or with the wrong number of cells ({lines})",
                len(uneven),
                lines=at(uneven),
            )
        )
    return "\n".join(lines)


def _whole_row(lines: list[str], first: int, header: Header) -> str | None:
    """The row that begins at a line, taking from `lines` those that a quoted cell runs on to."""
    separator = re.escape(header.separator)
    cell = rf'(?:"(?:[^"]|"")*+"|(?!"))[^{separator}\n]*+'
    for end in range(first + 1, min(first + LINES_OF_A_ROW, len(lines)) + 1):
        row = "\n".join(lines[first:end])
        if len(row) <= LONGEST_ROW and re.fullmatch(rf"{cell}(?:{separator}{cell})*+", row):
            break
    else:
        return None
    if end > first + 1:
        # A stray quote makes a row of another width, or a cell that holds a row's worth of separators.
        cells, width = cells_of(row, header.separator), len(header.headings)
        if len(cells) != width or any(each.count(header.separator) >= width - 1 for each in cells):
            return None
        lines[first + 1 : end] = [""] * (end - first - 1)
    return row
