"""What is kept of a rank. It is plain bytes and values, so it is cheap to send between processes and to cache."""

from collections.abc import Hashable, Iterable
from typing import Self

import pandas as pd
import pyarrow as pa
from msgspec import Struct

from reportgen.model.capture import Group, LayoutHints, Notice, Origin
from reportgen.model.schema import Tables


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
    packed: dict[str, bytes]  # the tables that have rows, as Arrow streams


def pack(tables: Tables) -> dict[str, bytes]:
    return {name: _stream(table) for name, table in tables.items() if len(table)}


def unpack(streams: Iterable[bytes], like: pd.DataFrame) -> tuple[pd.DataFrame, list[int]]:
    """The streams as one table with the column types of `like`, and how many rows each gave."""
    parts = [pa.ipc.open_stream(stream).read_all() for stream in streams]
    if not parts:
        return like.copy(), []
    whole = pa.concat_tables(parts, promote_options="permissive").combine_chunks()
    table = whole.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get).astype(types_of(like))
    return table, [len(part) for part in parts]


def types_of(table: pd.DataFrame) -> dict[Hashable, str]:
    """By name, so that a `category` takes any categories."""
    return {name: str(dtype) for name, dtype in table.dtypes.items()}


def _with_wide_codes(values: pa.Array) -> pa.Array:
    """pandas picks codes just wide enough for one rank's names, and all ranks together may have more."""
    is_coded = pa.types.is_dictionary(values.type)
    return values.cast(pa.dictionary(pa.int32(), values.type.value_type)) if is_coded else values


def _stream(table: pd.DataFrame) -> bytes:
    columns = {name: _with_wide_codes(pa.array(column.values)) for name, column in table.items()}
    arrow, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, arrow.schema) as writer:
        writer.write_table(arrow)
    return bytes(sink.getvalue())
