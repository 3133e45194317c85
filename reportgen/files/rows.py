"""Tens of millions of rows of integers, held in as few bytes as their values need."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from reportgen.files.values import UNKNOWN

WIDTHS = (np.int8, np.int16, np.int32, np.int64)


class Rows:
    """Times, whose names end in `_ns`, are never narrowed."""

    def __init__(self, *names: str) -> None:
        self._bytes = {name: bytearray() for name in names}
        self._types = {name: np.dtype(np.int64 if name.endswith("_ns") else np.int8) for name in names}

    def extend(self, columns: Mapping[str, ArrayLike], kept: NDArray[np.bool_]) -> None:
        """Adds the kept rows. A column that is left out is unknown, and one that outgrows its type is widened."""
        for name in self._bytes:
            values = np.broadcast_to(columns.get(name, UNKNOWN), len(kept))[kept]
            bound = max(values.max(initial=0), ~values.min(initial=0))
            needed = np.dtype(next(width for width in WIDTHS if bound <= np.iinfo(width).max))
            if needed.itemsize > self._types[name].itemsize:
                self._bytes[name] = bytearray(self._column(name).astype(needed).data)
                self._types[name] = needed
            self._bytes[name] += values.astype(self._types[name]).tobytes()

    def columns(self) -> dict[str, NDArray[Any]]:
        """Hands the rows over, and keeps none."""
        columns = {name: self._column(name) for name in self._bytes}
        self._bytes = {name: bytearray() for name in self._bytes}
        return columns

    def table(self) -> pa.Table:
        """The same, with every column in 64 bits."""
        return pa.table({name: np.asarray(values, np.int64) for name, values in self.columns().items()})

    def _column(self, name: str) -> NDArray[Any]:
        return np.frombuffer(self._bytes[name], self._types[name])
