"""Selections of a trace's events that share its columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reportgen.arrays import innermost

Integers = NDArray[np.int64]
"""Or narrower ones."""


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
    process = _Column()  # position in Trace.processes
    role = _Column()
    name = _Column()  # position in Trace.names
    place = _Column()  # the thread of a host event, the device of a device event
    stream = _Column()
    start_ns = _Column()
    end_ns = _Column()
    link = _Column()  # the correlation, or a flow's id
    bytes = _Column()  # of a copy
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

    def around(self, threads: Integers, times_ns: Integers) -> Integers:
        """For each instant, the row of the innermost span around it on its thread, else -1."""
        return innermost(self.place, self.start_ns, self.end_ns, threads, times_ns)

    @property
    def size(self) -> int:
        return len(self.columns["role"] if self.rows is None else self.rows)


COLUMNS = tuple(name for name, value in vars(Spans).items() if isinstance(value, _Column))
