"""The columns of a table, declared once."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

NULLABLE: dict[str, Any] = {
    "Int64": pd.Int64Dtype(),
    "str": pd.StringDtype(na_value=np.nan),
}  # looking one up by name is slow


class Schema:
    """Column names and their pandas types. `Int64`, `float64`, `str` and `category` can hold "unknown"."""

    def __init__(self, **dtypes: str) -> None:
        self.dtypes = dtypes

    def table(self, columns: Mapping[str, Any] | pd.DataFrame) -> pd.DataFrame:
        """A table of exactly this schema. A scalar fills its column, and a column left out is unknown."""
        given = {name: columns[name] for name in self.dtypes if name in columns}
        length = next((len(values) for values in given.values() if pd.api.types.is_list_like(values)), 0)
        if not length:
            return self.empty()
        typed = {name: _column(given.get(name), dtype, length) for name, dtype in self.dtypes.items()}
        return self.frame(typed.values())

    def frame(self, arrays: Iterable[Any]) -> pd.DataFrame:
        """A table of arrays that already have this schema's order and types."""
        table = pd.DataFrame(dict(enumerate(arrays)), copy=False)
        table.columns = self._columns
        return table

    def from_rows(self, rows: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
        return self.table({name: [row.get(name) for row in rows] for name in self.dtypes})

    def empty(self) -> pd.DataFrame:
        return self._empty.copy(deep=False)

    @cached_property
    def _columns(self) -> pd.Index:
        """Shared by all tables, as pandas would otherwise index the names anew for each."""
        return pd.Index(list(self.dtypes))

    @cached_property
    def _empty(self) -> pd.DataFrame:
        return self.frame(pd.Series(dtype=dtype) for dtype in self.dtypes.values())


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
