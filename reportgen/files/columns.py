"""Readers work on Arrow columns, which are cheap to filter and join, and build each DataFrame once."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from reportgen.model.schema import Schema

_TEXT = pd.StringDtype(na_value=np.nan)
_ARROW_TYPES = {"str": pa.string(), "category": pa.string(), "float64": pa.float64(), "bool": pa.bool_()}


def to_frame(schema: Schema, table: pa.Table | None) -> pd.DataFrame:
    """The model's table for these columns. Those left out are unknown, and extra ones are dropped."""
    if table is None or not len(table):
        return schema.empty()
    present = set(table.column_names)
    columns = {}
    for name, dtype in schema.dtypes.items():
        values = _whole(table[name]) if name in present else pa.nulls(len(table), _arrow_type(dtype))
        columns[name] = _to_pandas(values, dtype)
    return schema.frame(columns.values())


def from_rows(schema: Schema, rows: Sequence[tuple[Any, ...]]) -> pd.DataFrame:
    """The model's table for tuples in the order of its columns. Those left off the end are unknown."""
    if not rows:
        return schema.empty()
    columns = zip(schema.dtypes.items(), zip(*rows, strict=True), strict=False)
    arrays = {name: pa.array(values, _arrow_type(dtype)) for (name, dtype), values in columns}
    return to_frame(schema, pa.table(arrays))


def stack(tables: Sequence[pa.Table | None]) -> pa.Table | None:
    present = [table for table in tables if table is not None]
    return pa.concat_tables(present, promote_options="default") if present else None


def with_columns(table: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def lookup(keys: pa.Array, among: pa.Array, values: pa.Array) -> pa.Array:
    """For each key, the value beside its first match; null where there is none."""
    return pc.take(values, pc.index_in(keys, value_set=among, skip_nulls=True))


def paired(first: ArrayLike, second: ArrayLike) -> pa.Array:
    """One key for two integers, scattered over 64 bits so that different pairs do not meet."""
    return pa.array(np.asarray(first, np.int64) * np.int64(0x61C8864680B583EB) + np.asarray(second, np.int64))


def translate(values: pa.Array, function: Callable[[Any], Any], result: pa.DataType) -> pa.Array:
    """Applies a Python function once for each distinct value."""
    distinct = pc.unique(values).drop_null()
    return lookup(values, distinct, pa.array([function(value) for value in distinct.to_pylist()], result))


def integers(values: pa.Array, unknown: int = -1) -> NDArray[np.int64]:
    return np.asarray(values.fill_null(unknown) if values.null_count else values, np.int64)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # which would copy even one


def _arrow_type(dtype: str) -> pa.DataType:
    return _ARROW_TYPES.get(dtype, pa.int64())


def _to_pandas(values: pa.Array, dtype: str) -> Any:
    if dtype == "category":
        return _categorical(values)
    if dtype == "str":
        return pd.array(values, dtype=_TEXT)
    if dtype == "Int64":
        return pd.arrays.IntegerArray(integers(values).copy(), np.array(values.is_null()))
    return np.asarray(values, dtype=dtype)


def _categorical(values: pa.Array) -> Any:
    encoded = values.dictionary_encode()
    categories = encoded.dictionary.take(encoded.indices.unique()).unique().drop_null().sort()
    codes = pc.index_in(encoded.dictionary, value_set=categories).take(encoded.indices).fill_null(-1)
    dtype = _category_type(tuple(categories.to_pylist()))
    return pd.Categorical.from_codes(np.asarray(codes), dtype=dtype, validate=False)


@lru_cache(maxsize=32)
def _category_type(categories: tuple[str, ...]) -> pd.CategoricalDtype:
    """Ranks mostly have the same names, and pandas is slow to check and index them."""
    return pd.CategoricalDtype(pd.Index(categories, dtype=_TEXT))
