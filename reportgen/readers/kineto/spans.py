"""Tens of millions of events, held in as few bytes as their values need."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
"""Or narrower ones."""

WIDTHS = (np.int8, np.int16, np.int32, np.int64)


class _Column:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, spans: "Spans", owner: type) -> Integers:
        values = spans.columns[self._name]
        return values if spans.rows is None else values[spans.rows]


@dataclass(frozen=True)
class Spans:
    """Some of a trace's events, by column. A column is copied only when it is asked for.

    A flow's end is a span of no length.
    """

    columns: Mapping[str, Integers]
    rows: NDArray[Any] | None = None

    rank = _Column()  # only in a merged trace
    role = _Column()
    name = _Column()  # position in Trace.names
    place = _Column()  # the thread of a host event, the device of a device event
    start_ns = _Column()
    end_ns = _Column()
    link = _Column()  # the correlation, or a flow's id
    inputs = _Column()  # position in Trace.inputs
    collective = _Column()  # position in Trace.collectives

    def take(self, rows: NDArray[Any]) -> "Spans":
        if self.rows is not None:
            return Spans(self.columns, self.rows[rows])
        numbers = np.arange(self.size, dtype=np.min_scalar_type(self.size))
        return Spans(self.columns, numbers[rows])

    def having(self, *roles: int) -> "Spans":
        role = self.role
        return self.take(np.logical_or.reduce([role == int(each) for each in roles]))

    @property
    def size(self) -> int:
        return len(self.columns["role"] if self.rows is None else self.rows)


class SpanRows:
    """Collects spans a row at a time, in the order of their columns."""

    def __init__(self) -> None:
        names = [name for name, value in vars(Spans).items() if isinstance(value, _Column)]
        self._recent = array("q")
        self._bytes = {name: bytearray() for name in names}
        self._types = {name: np.dtype(np.int64 if name.endswith("_ns") else np.int8) for name in names}
        self.add = self._recent.fromlist

    def settle(self) -> None:
        """Moves the recent rows into the columns, and widens those that have outgrown their type."""
        rows = np.array(self._recent, np.int64).reshape(-1, len(self._bytes))
        del self._recent[:]
        for name, values in zip(self._bytes, rows.T, strict=True):
            largest = np.abs(values).max(initial=0)
            needed = np.dtype(next(width for width in WIDTHS if largest <= np.iinfo(width).max))
            if needed.itemsize > self._types[name].itemsize:
                self._bytes[name] = bytearray(self._column(name).astype(needed).data)
                self._types[name] = needed
            self._bytes[name] += values.astype(self._types[name]).tobytes()

    def spans(self) -> Spans:
        self.settle()
        return Spans({name: self._column(name) for name in self._bytes})

    def _column(self, name: str) -> Integers:
        return np.frombuffer(self._bytes[name], self._types[name])
