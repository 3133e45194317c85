"""What is kept of a rank. It is plain bytes and values, so it is cheap to send between processes and to cache."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from reportgen.model.capture import Group, LayoutHints, Notice, Origin, Records
from reportgen.model.schema import NULLABLE
from reportgen.model.tables.table import Reduced, Table

CODEC = pa.Codec("zstd", 1)
SIZE_BYTES = 8
"""Each compressed table begins with its plain size, which the codec needs."""


class DigestGroup(Struct, frozen=True):
    """A Group. Every rank lists the whole world, so evenly spaced members are held as three numbers."""

    id: str
    role: str | None
    listed: tuple[int, ...] = ()
    spaced: tuple[int, int, int] | None = None

    @classmethod
    def of(cls, group: Group) -> Self:
        ranks = group.ranks or ()
        if len(ranks) > 3 and ranks[1] > ranks[0]:
            spacing = (ranks[0], ranks[-1] + 1, ranks[1] - ranks[0])
            if len(range(*spacing)) == len(ranks) and tuple(range(*spacing)) == ranks:
                return cls(group.id, group.role, spaced=spacing)
        return cls(group.id, group.role, listed=tuple(ranks))

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(range(*self.spaced)) if self.spaced else self.listed


class Digest(Struct, frozen=True, kw_only=True):
    """One rank, reduced. It grows with communication ops and distinct operators, never with raw events."""

    origin: Origin
    groups: tuple[DigestGroup, ...]
    hints: LayoutHints
    warnings: tuple[Notice, ...]
    records: Records
    packed: dict[str, bytes]  # the tables that have rows, by name, as compressed Arrow streams
    tiles: dict[
        int, bytes
    ] = {}  # by key. These grow with raw events, so the main process shelves them at once

    def __contains__(self, table: Table) -> bool:
        return table.name in self.packed

    def column(self, table: Table, name: str) -> NDArray[Any]:
        """One column alone, which is far cheaper than the table. A null number is NaN."""
        if table not in self:
            return np.empty(0, np.int64)
        return np.asarray(
            _read(self.packed[table.name])[name].combine_chunks().to_numpy(zero_copy_only=False)
        )


def pack(tables: Reduced) -> dict[str, bytes]:
    return {table.name: _stream(batch) for table, rows in tables.items() if (batch := table.batch(rows))}


def unpack(digests: Iterable[Digest], table: Table) -> tuple[pd.DataFrame, list[int]]:
    """The digests' rows as one table, and how many each gave."""
    parts = [_read(digest.packed[table.name]) if table in digest else () for digest in digests]
    counts = list(map(len, parts))
    if not any(counts):
        return table.empty(), counts
    whole = pa.concat_tables(filter(len, parts)).combine_chunks()
    del parts
    return table.frame(_typed(whole[name], dtype) for name, dtype in table.dtypes.items()), counts


def _read(stream: bytes) -> pa.Table:
    size, packed = int.from_bytes(stream[:SIZE_BYTES]), stream[SIZE_BYTES:]
    return pa.ipc.open_stream(CODEC.decompress(packed, size)).read_all()


def _typed(values: pa.ChunkedArray, dtype: str) -> "pd.Series[Any]":
    series: pd.Series[Any] = values.to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype()}.get if dtype == "Int64" else None
    )
    return series.astype(NULLABLE.get(dtype, dtype))


def _stream(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    stream = sink.getvalue()
    return len(stream).to_bytes(SIZE_BYTES) + bytes(CODEC.compress(stream))
