"""Finished iterations, from the CSV and the timeline that msprof exports. A tick is a nanosecond here."""

import csv
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import msgspec
from charset_normalizer import from_bytes

from reportgen.errors import ReportgenError
from reportgen.model.step_trace import NO_MODEL
from reportgen.readers.csv_table import ENCODINGS, HEADER_WITHIN_LINES, SEPARATORS
from reportgen.readers.journal import Warn
from reportgen.readers.json_file import read_json
from reportgen.readers.step_trace.rows import Iteration, Rows, Span
from reportgen.units import counted

REQUIRED = {"iterationid", "iterationend", "iterationtime"}
LONGEST_NS = 10**18  # one of msprof's writers subtracts the wrong way round, and wraps
BAD_VALUE = (ValueError, ArithmeticError, KeyError)


def merged(iterations: Iterable[Iteration]) -> Rows:
    """Each iteration once, however many exports repeat it."""
    rows = Rows()
    for row in {(row.model, row.iteration, row.end): row for row in iterations}.values():
        rows.add(row)
    return rows


def read_table(path: Path, warn: Warn) -> dict[int | None, list[Iteration]]:
    """The iterations by device, which is None if the file names none."""
    lines = str(from_bytes(path.read_bytes(), cp_isolation=ENCODINGS).best() or "").splitlines()
    first, separator, headings = _header(lines)
    by_device, lost = defaultdict(list), []
    for number, written in enumerate(csv.reader(lines[first:], delimiter=separator), first + 1):
        cells = [cell.strip().replace(",", ".") for cell in written]
        if not any(cells):
            continue
        known = {at: cell for at, cell in enumerate(cells) if cell.upper() not in ("", "N/A")}
        named = {heading: known[at] for at, heading in enumerate(headings) if at in known}
        try:
            row = _table_row(named)
            if "reducestart" in headings:
                pairs = range(headings.index("reducestart"), len(cells), 2)
                row.spans = [_reduce(known[at], known.get(at + 1)) for at in pairs if at in known]
            if "modelid" in headings and len(cells) <= headings.index("modelid"):
                raise KeyError("modelid")
            by_device[int(named["deviceid"]) if "deviceid" in named else None].append(row)
        except BAD_VALUE:
            lost.append(number)
    if lost:
        warn(f"lost {counted(len(lost), 'row')} cut off or with a bad number (first at line {lost[0]})")
    return by_device


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], 1):
        for separator in SEPARATORS:
            headings = [re.sub(r"\(us\)|[\W_]", "", cell.lower()) for cell in line.split(separator)]
            if REQUIRED.issubset(headings):
                return number, separator, headings
    raise ReportgenError("it lacks one of the columns Iteration ID, Iteration End and Iteration Time")


def _table_row(cells: dict[str, str]) -> Iteration:
    end = _ns(cells["iterationend"])
    return Iteration(
        model=int(cells.get("modelid", NO_MODEL)),
        iteration=int(cells["iterationid"]),
        start=end - _ns(cells["iterationtime"]),
        end=end,
        fp=_instant(cells.get("fpstart")),
        bp=_instant(cells.get("bpend")),
    )


def _reduce(start: str, duration: str | None) -> Span:
    span = Span("all-reduce", _ns(start))
    if duration and 0 <= Decimal(duration) * 1000 <= LONGEST_NS:
        span.end = span.start + _ns(duration)
    return span


def _ns(microseconds: str) -> int:
    nanoseconds = Decimal(microseconds) * 1000
    if abs(nanoseconds) >= 2**62:
        raise OverflowError(microseconds)
    return round(nanoseconds)


def _instant(microseconds: str | None) -> int | None:
    """msprof writes N/A or 0 for an instant that was not recorded."""
    return None if microseconds is None or microseconds == "N/A" else _ns(microseconds) or None


class _Event(msgspec.Struct):
    ph: str = ""
    cat: str = ""
    name: str = ""
    tid: int | str = 0
    ts: str | int = ""
    dur: str | int = ""
    args: dict[str, object] = {}


def read_timeline(path: Path, warn: Warn) -> list[Iteration]:
    # Decimals stay text, as a float would round a date to a quarter of a microsecond.
    decoder = msgspec.json.Decoder(float_hook=str)
    models: dict[int | str, int] = {}
    events, lost = [], []
    for number, raw in enumerate(read_json(path, list[msgspec.Raw]), 1):
        try:
            event = msgspec.convert(decoder.decode(raw), _Event)
        except msgspec.ValidationError:
            lost.append(number)
            continue
        if event.ph == "X":
            events.append((number, event))
        elif named := re.search(r"Model ID:\s*(\d+)", str(event.args.get("name"))):
            models[event.tid] = int(named[1])

    rows: dict[int, dict[int, Iteration]] = defaultdict(dict)
    fetches: dict[int, list[Span]] = defaultdict(list)
    for number, event in sorted(events, key=lambda each: each[1].cat != "Iteration Time"):
        model = models.get(event.tid, NO_MODEL)
        try:
            if event.cat == "Iteration Time":
                row = _timeline_row(event, model)
                rows[model][row.iteration] = row
            elif event.cat == "Reduce":
                owner = rows[model][int(str(event.args["Iteration ID"]))]
                owner.spans.append(_reduce(str(event.ts), str(event.dur)))
            elif event.cat == "GetNext Time":
                start = _ns(str(event.ts))
                fetches[model].append(Span("get-next", start, start + _ns(str(event.dur))))
        except BAD_VALUE:
            lost.append(number)
    if lost:
        warn(f"lost {counted(len(lost), 'event')} with a missing or bad value (first: event {min(lost)})")
    if late := sum(_place(spans, rows[model].values()) for model, spans in fetches.items()):
        warn(f"lost {counted(late, 'get-next span')} that no iteration follows")
    return [row for own in rows.values() for row in own.values()]


def _timeline_row(event: _Event, model: int) -> Iteration:
    fp, bp, end = (
        _instant(str(event.args.get(name) or 0)) for name in ("FP Start", "BP End", "Iteration End")
    )
    start = _ns(str(event.ts))
    number = int(str(event.args["Iteration ID"]))
    return Iteration(model, start, end or start + _ns(str(event.dur)), number, fp, bp)


def _place(fetches: list[Span], iterations: Iterable[Iteration]) -> int:
    """Gives each fetch to the first iteration that ends after it starts, and counts those left over."""
    rows = sorted(iterations, key=lambda row: row.end)
    late = 0
    for span in fetches:
        at = bisect_right(rows, span.start, key=lambda row: row.end)
        if at < len(rows):
            rows[at].spans.append(span)
        else:
            late += 1
    return late
