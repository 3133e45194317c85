"""Finished iterations, from the CSV and the timeline that msprof exports. A tick is a nanosecond here."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import msgspec

from reportgen.files.csv_table import Column, read_csv
from reportgen.files.journal import Warn
from reportgen.files.json_file import read_json
from reportgen.messages import say_plural
from reportgen.model.step_trace import NO_MODEL
from reportgen.readers.step_trace.rows import Iteration, Rows, Span

COLUMNS = {
    "device": Column("id", ("Device_id",)),
    "model": Column("id", ("Model ID",)),
    "iteration": Column("id", ("Iteration ID",), required=True),
    "end": Column("instant", ("Iteration End(us)", "Iteration End"), required=True),
    "time": Column("duration", ("Iteration Time(us)", "Iteration Time"), required=True),
    "fp": Column("instant", ("FP Start(us)", "FP Start")),
    "bp": Column("instant", ("BP End(us)", "BP End")),
    "reduce_start": Column("instant", ("Reduce Start(us)", "Reduce Start"), repeats=True),
    "reduce_us": Column("number", ("Reduce Duration(us)", "Reduce Duration"), repeats=True),
}
LONGEST_US = 1e15  # one of msprof's writers subtracts the wrong way round, and wraps
BAD_VALUE = (ValueError, ArithmeticError, KeyError)


def merged(iterations: Iterable[Iteration]) -> Rows:
    """Each iteration once, however many exports repeat it."""
    rows = Rows()
    for row in {(row.model, row.iteration, row.end): row for row in iterations}.values():
        rows.add(row)
    return rows


def read_table(path: Path, warn: Warn) -> dict[int | None, list[Iteration]]:
    """The iterations by device, which is None if the file names none."""
    table = read_csv(path, COLUMNS, warn)
    reduces = [name.split()[1] for name in table.column_names if name.startswith("reduce_start ")]
    by_device = defaultdict(list)
    for row in table.to_pylist():
        spans = [
            _reduce(start, row.get(f"reduce_us {number}"))
            for number in reduces
            if (start := row[f"reduce_start {number}"]) is not None
        ]
        by_device[row["device"]].append(
            Iteration(
                model=NO_MODEL if row["model"] is None else row["model"],
                iteration=row["iteration"],
                start=row["end"] - row["time"],
                end=row["end"],
                fp=row["fp"] or None,
                bp=row["bp"] or None,
                spans=spans,
            )
        )
    return by_device


def _reduce(start: int, duration_us: float | None) -> Span:
    span = Span("all-reduce", start)
    if duration_us is not None and 0 <= duration_us <= LONGEST_US:
        span.end = start + round(duration_us * 1000)
    return span


def _ns(microseconds: str) -> int:
    nanoseconds = Decimal(microseconds) * 1000
    if abs(nanoseconds) >= 2**61:
        raise OverflowError(microseconds)
    return round(nanoseconds)


def _instant(microseconds: str) -> int | None:
    """msprof writes N/A or 0 for an instant that was not recorded."""
    return None if microseconds == "N/A" else _ns(microseconds) or None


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
        except (msgspec.MsgspecError, UnicodeError):
            lost.append(number)
            continue
        if event.ph == "X":
            events.append((number, event))
        elif named := re.search(r"Model ID:\s*(\d{1,18})", str(event.args.get("name"))):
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
                owner = rows[model][_iteration_number(event)]
                owner.spans.append(_reduce(_ns(str(event.ts)), float(event.dur) if event.dur != "" else None))
            elif event.cat == "GetNext Time":
                start = _ns(str(event.ts))
                fetches[model].append(Span("get-next", start, start + _ns(str(event.dur))))
        except BAD_VALUE:
            lost.append(number)
    if lost:
        warn(
            say_plural(
                "lost {count:,} event with a missing or bad value (first: event {first})",
                "lost {count:,} events with a missing or bad value (first: event {first})",
                len(lost),
                first=min(lost),
            )
        )
    if late := sum(_place(spans, rows[model].values()) for model, spans in fetches.items()):
        warn(
            say_plural(
                "lost {count:,} get-next span that no iteration follows",
                "lost {count:,} get-next spans that no iteration follows",
                late,
            )
        )
    return [row for own in rows.values() for row in own.values()]


def _iteration_number(event: _Event) -> int:
    written = re.fullmatch(r"\s*(\d{1,18})(?:\.0*)?\s*", str(event.args["Iteration ID"]))
    if not written:
        raise ValueError("Iteration ID")
    return int(written[1])


def _timeline_row(event: _Event, model: int) -> Iteration:
    fp, bp, end = (
        _instant(str(event.args.get(name) or 0)) for name in ("FP Start", "BP End", "Iteration End")
    )
    start = _ns(str(event.ts))
    number = _iteration_number(event)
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
