"""Tens of millions of rows of integers, held in as few bytes as their values need."""

from array import array
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

WIDTHS = (np.int8, np.int16, np.int32, np.int64)


class Rows:
    """`add` takes a list with a value for each column. Times, whose names end in `_ns`, are never narrowed."""

    def __init__(self, *names: str) -> None:
        self._recent = array("q")
        self._bytes = {name: bytearray() for name in names}
        self._types = {name: np.dtype(np.int64 if name.endswith("_ns") else np.int8) for name in names}
        self.add = self._recent.fromlist

    def settle(self) -> None:
        """Moves the recent rows into the columns, and widens those that have outgrown their type."""
        if not self._recent:
            return
        rows = np.array(self._recent, np.int64).reshape(-1, len(self._bytes))
        del self._recent[:]
        largest = np.maximum(rows.max(axis=0), ~rows.min(axis=0)).tolist()
        for name, values, bound in zip(self._bytes, rows.T, largest, strict=True):
            needed = np.dtype(next(width for width in WIDTHS if bound <= np.iinfo(width).max))
            if needed.itemsize > self._types[name].itemsize:
                self._bytes[name] = bytearray(self._column(name).astype(needed).data)
                self._types[name] = needed
            self._bytes[name] += values.astype(self._types[name]).tobytes()

    def columns(self) -> dict[str, NDArray[Any]]:
        """Hands the rows over, and keeps none."""
        self.settle()
        columns = {name: self._column(name) for name in self._bytes}
        self._bytes = {name: bytearray() for name in self._bytes}
        return columns

    def table(self) -> pa.Table:
        """The same, with every column in 64 bits."""
        return pa.table({name: np.asarray(values, np.int64) for name, values in self.columns().items()})

    def _column(self, name: str) -> NDArray[Any]:
        return np.frombuffer(self._bytes[name], self._types[name])
