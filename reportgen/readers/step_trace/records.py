"""Marker records, from raw slices or from the database that holds them decoded."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reportgen.files.database import open_database
from reportgen.files.journal import Journal, Warn
from reportgen.messages import say, say_plural

Records = NDArray[Any]
RECORD = np.dtype([(name, np.int64) for name in ("model", "tag", "ticks", "stream", "task", "index")])
RECORD_BYTES = 40
STEP_KIND = 10

_HEAD = [("", "u1"), ("kind", "u1"), ("", "V6"), ("ticks", "<u8"), ("index", "<u8"), ("model", "<u8")]
NARROW = np.dtype([*_HEAD, ("stream", "<u2"), ("task", "<u2"), ("tag", "<u2"), ("", "V2")])
NARROW_STREAM_MASK = 0x7FF
WIDE = np.dtype([*_HEAD, ("tag", "<u2"), ("stream", "<u2"), ("task", "<u4")])
WIDE_PLATFORMS = ("15", "16")


def read_slices(paths: Sequence[Path], platform: str, journal: Journal) -> tuple[Records, int]:
    """The step records of the slices, and the number of records of other kinds."""
    runs: list[list[tuple[Path, bytes]]] = []
    for path in sorted(paths, key=_number):
        if (data := journal.read(path, lambda file, _: file.read_bytes())) is None:
            continue
        if runs and _number(path) == _number(runs[-1][-1][0]) + 1:
            runs[-1].append((path, data))
            continue
        if runs:
            journal.warn(
                path, say("follows a missing slice, so the iteration across the gap is not reliable")
            )
        runs.append([(path, data)])
    layout = WIDE if platform in WIDE_PLATFORMS else NARROW
    raw = np.frombuffer(b"".join(_whole_records(run, journal) for run in runs), layout)
    steps = raw[raw["kind"] == STEP_KIND]
    records = np.empty(len(steps), RECORD)
    for name in RECORD.names or ():
        records[name] = steps[name]
    if layout is NARROW:
        records["stream"] &= NARROW_STREAM_MASK
    return records, len(raw) - len(steps)


def _number(path: Path) -> int:
    return int(path.name.rpartition("_")[2])


def _whole_records(run: list[tuple[Path, bytes]], journal: Journal) -> bytes:
    """Consecutive slices joined, without the part of a record at the end that was cut."""
    data = b"".join(part for _, part in run)
    odd = len(data) % RECORD_BYTES
    if not odd:
        return data
    (first, _), (last, tail) = run[0], run[-1]
    if _number(first) == 0:
        journal.warn(
            last,
            say_plural(
                "is cut off inside a record: lost {count:,} byte from offset {offset}",
                "is cut off inside a record: lost {count:,} bytes from offset {offset}",
                odd,
                offset=max(len(tail) - odd, 0),
            ),
        )
        return data[:-odd]
    journal.warn(
        first,
        say_plural(
            "begins inside a record, as older slices are gone: lost {count:,} byte from offset 0",
            "begins inside a record, as older slices are gone: lost {count:,} bytes from offset 0",
            odd,
        ),
    )
    return data[odd:]


def read_database(path: Path, warn: Warn) -> Records:
    with open_database(path, warn) as database:
        table = database.integers(
            "StepTrace",
            model="model_id",
            tag="tag_id",
            ticks="timestamp",
            stream="stream_id",
            task="task_id",
            index="index_id",
        )
    whole = table.drop_null()
    if lost := len(table) - len(whole):
        warn(
            say_plural(
                "lost {count:,} row of StepTrace with an empty cell",
                "lost {count:,} rows of StepTrace with an empty cell",
                lost,
            )
        )
    records = np.empty(len(whole), RECORD)
    for name in whole.column_names:
        records[name] = whole[name].to_numpy()
    return records
