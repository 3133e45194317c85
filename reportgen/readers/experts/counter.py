"""MindIE's CSV of token counts. It has no header: a row's layer is its place in the file."""

import math
import re
import unicodedata
from pathlib import Path
from statistics import mode

import numpy as np

from reportgen.errors import ReportgenError
from reportgen.files.csv_rows import SEPARATORS, at, cells_of, decode, warn_of_cut
from reportgen.files.journal import Warn
from reportgen.messages import say, say_plural
from reportgen.model.experts import MOST_IDS, MOST_TOKENS, Counts

GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,' ])\d{3})(?:\1\d{3})*(?=$|(?!\1)[.,]0+$)")
PADDING = f'{SEPARATORS}" \x1a'


def read_counter(path: Path, warn: Warn) -> Counts:
    """A damaged row stays, as unknown, so that the rows after it keep their layers."""
    text = unicodedata.normalize("NFKC", decode(path.read_bytes()))
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip(PADDING)}
    separator = _separator(list(lines.values())[len(lines) // 2] if lines else "")
    warn_of_cut(text, separator, warn)
    cells = {number: _cells(line, separator) for number, line in lines.items()}
    # In 12.000, the zeros are decimals if every count has them. Otherwise a whole number has none.
    grouped = not all(
        re.search(r"[.,]000$", cell) for row in cells.values() for cell in row if cell[:1].isdigit()
    )
    rows = {number: [_count(cell, grouped=grouped) for cell in row] for number, row in cells.items()}
    first = next((number for number, row in rows.items() if not all(map(math.isnan, row))), None)
    if first is None:
        raise ReportgenError(say("it holds no token counts"))
    width = mode(len(row) for number, row in rows.items() if number >= first)
    if width > MOST_IDS:
        raise ReportgenError(say("it has over {limit:,} slots", limit=MOST_IDS))
    # A title is passed over. A line as wide as the counts could also be a layer that was lost.
    if headings := [number for number, row in rows.items() if number < first and len(row) >= width]:
        warn(
            say_plural(
                "has {count:,} row with no counts, taken for a heading ({lines})",
                "has {count:,} rows with no counts, taken for a heading ({lines})",
                len(headings),
                lines=at(headings),
            )
        )
    rows = {number: row for number, row in rows.items() if number >= first}
    if uneven := [number for number, row in rows.items() if len(row) != width]:
        warn(
            say_plural(
                "has {count:,} row whose number of cells is not {width:,} ({lines}), drawn as absent",
                "has {count:,} rows whose number of cells is not {width:,} ({lines}), drawn as absent",
                len(uneven),
                width=width,
                lines=at(uneven),
            )
        )
    if invalid := [number for number, row in rows.items() if math.isnan(sum(row))]:
        warn(
            say_plural(
                "has {count:,} row with a cell that is not a count ({lines}), drawn as absent",
                "has {count:,} rows with a cell that is not a count ({lines}), drawn as absent",
                len(invalid),
                lines=at(invalid),
            )
        )
    if len(rows) > 2 * sum(len(row) == width for row in rows.values()) + 1:
        raise ReportgenError(say("most of its rows differ in their number of cells"))
    return np.array([row if len(row) == width else [math.nan] * width for row in rows.values()])


def _separator(line: str) -> str:
    """The one that leaves the least of the line outside counts, and of those the one that finds most."""

    def misfit(separator: str) -> tuple[int, int]:
        cells = _cells(line, separator)
        return sum(len(cell) for cell in cells if math.isnan(_count(cell, grouped=True))), -len(cells)

    return min(SEPARATORS, key=misfit)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip('" \t') for cell in cells_of(line.rstrip(f"{SEPARATORS} \x1a"), separator)]


def _count(cell: str, *, grouped: bool) -> float:
    if grouped and (thousands := GROUPED.match(cell)):
        cell = thousands[0].replace(thousands[1], "")
    try:
        count = float(cell.replace(",", "."))
    except ValueError:
        return math.nan
    return count if 0 <= count < MOST_TOKENS and count.is_integer() else math.nan
