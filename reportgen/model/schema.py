"""The columns of a table, declared once."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

NULLABLE: dict[str, Any] = {
    "Int64": pd.Int64Dtype(),
    "str": pd.StringDtype(na_value=np.nan),
}  # looking one up by name is slow
ARROW = {
    "int64": pa.int64(),
    "Int64": pa.int64(),
    "float64": pa.float64(),
    "bool": pa.bool_(),
    "str": pa.large_string(),
    "category": pa.dictionary(pa.int32(), pa.large_string()),
}

Columns = Mapping[str, Any] | pd.DataFrame
"""A table's values by column. A scalar fills its column, a column left out is unknown, and `{}` has no rows."""


class Schema:
    """Column names and their pandas types. `Int64`, `float64`, `str` and `category` can hold "unknown"."""

    def __init__(self, **dtypes: str) -> None:
        self.dtypes = dtypes

    def table(self, columns: Columns) -> pd.DataFrame:
        """A table of exactly this schema."""
        given, length = self._given(columns)
        if not length:
            return self.empty()
        typed = {name: _column(given.get(name), dtype, length) for name, dtype in self.dtypes.items()}
        return self.frame(typed.values())

    def batch(self, columns: Columns) -> pa.RecordBatch | None:
        """The same in Arrow, which is far quicker to make. None if there are no rows."""
        given, length = self._given(columns)
        if not length:
            return None
        arrays = [_arrow_column(given.get(name), dtype, length) for name, dtype in self.dtypes.items()]
        return pa.RecordBatch.from_arrays(arrays, schema=self.arrow)

    @cached_property
    def arrow(self) -> pa.Schema:
        return pa.schema({name: ARROW[dtype] for name, dtype in self.dtypes.items()})

    def _given(self, columns: Columns) -> tuple[dict[str, Any], int]:
        given = {name: columns[name] for name in self.dtypes if name in columns} if len(columns) else {}
        return given, next((len(values) for values in given.values() if pd.api.types.is_list_like(values)), 0)

    def frame(self, arrays: Iterable[Any]) -> pd.DataFrame:
        """A table of arrays that already have this schema's order and types."""
        table = pd.DataFrame(dict(enumerate(arrays)), copy=False)
        table.columns = self._columns
        return table

    def from_rows(self, rows: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
        return self.table(columns_of(rows))

    def empty(self) -> pd.DataFrame:
        return self._empty.copy(deep=False)

    @cached_property
    def _columns(self) -> pd.Index:
        """Shared by all tables, as pandas would otherwise index the names anew for each."""
        return pd.Index(list(self.dtypes))

    @cached_property
    def _empty(self) -> pd.DataFrame:
        return self.frame(pd.Series(dtype=dtype) for dtype in self.dtypes.values())


def columns_of(rows: Sequence[Mapping[Any, Any]]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in set[str]().union(*rows)}


def _arrow_column(values: Any, dtype: str, length: int) -> pa.Array:
    if not pd.api.types.is_list_like(values):
        return _arrow_column([values], dtype, 1).take(np.zeros(length, np.intp))
    values = values.values if isinstance(values, pd.Series | pd.Index) else values
    if dtype not in (*NULLABLE, "category"):
        return pa.array(np.asarray(values, dtype))
    array = pa.array(values, from_pandas=True)
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return (pa.nulls(length) if array.null_count == length else array).cast(ARROW[dtype])


def _column(values: Any, dtype: str, length: int) -> Any:
    if not pd.api.types.is_list_like(values):
        return _column([values], dtype, 1).take(np.zeros(length, np.intp))
    if dtype == "category":
        values = values.array if isinstance(values, pd.Series) else values
        return values if isinstance(values, pd.Categorical) else pd.Categorical(pd.array(values, dtype="str"))
    if dtype in NULLABLE:
        return pd.array(values, dtype=NULLABLE[dtype], copy=False)
    if dtype == "float64" and isinstance(values, pd.Series):
        return values.to_numpy(dtype, na_value=np.nan)
    return np.asarray(values, dtype=dtype)
