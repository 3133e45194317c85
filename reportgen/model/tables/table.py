"""A table's declaration. Code looks a table up by this object, so that a wrong name fails the type checker."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from reportgen.messages import Message
from reportgen.model.schema import Columns, Schema


class Column(NamedTuple):
    dtype: str
    meaning: Message | str  # a Message if a page shows it; otherwise it is only documentation


class Table(Schema):
    """A column's name ends in its unit, as in `total_us` or `size_bytes`."""

    def __init__(self, name: str, row: str, columns: Mapping[str, Column]) -> None:
        super().__init__(**{column: each.dtype for column, each in columns.items()})
        self.name, self.row, self.columns = name, row, columns

    def tooltip(self, column: str) -> Message:
        """The column's meaning, for a page."""
        if not isinstance(meaning := self.columns[column].meaning, Message):
            raise TypeError(f"a page shows the meaning of {self.name}.{column}, so declare it with `say`")
        return meaning

    def __repr__(self) -> str:
        return f"Table({self.name!r})"


Tables = Mapping[Table, pd.DataFrame]
Reduced = Mapping[Table, Columns]
"""Tables on their way into a digest, which need not be DataFrames."""


class Catalogue(dict[str, Table]):
    """The tables of one stage, by name."""

    def declare(self, name: str, row: str, /, **columns: Column) -> Table:
        """`row` says what the table has a row for."""
        if name in self:
            raise ValueError(f"the table {name} is declared twice")
        self[name] = Table(name, row, columns)
        return self[name]


def by_name(*parts: Tables) -> dict[str, pd.DataFrame]:
    """The tables that have rows, as a Run holds them."""
    tables = [(table.name, rows) for part in parts for table, rows in part.items()]
    if len(dict(tables)) < len(tables):
        raise ValueError(f"one of these tables is given twice: {', '.join(name for name, _ in tables)}")
    return {name: rows for name, rows in tables if len(rows)}


def integer(meaning: Message | str) -> Column:
    return Column("int64", meaning)


def optional_integer(meaning: Message | str) -> Column:
    return Column("Int64", meaning)


def number(meaning: Message | str) -> Column:
    return Column("float64", meaning)


def text(meaning: Message | str) -> Column:
    return Column("str", meaning)


def prose(meaning: Message | str) -> Column:
    """Messages, which are saved as text. "O" is NumPy's object type, spelled apart from that of lists."""
    return Column("O", meaning)


def flag(meaning: Message | str) -> Column:
    return Column("bool", meaning)


def items(meaning: Message | str) -> Column:
    """A list in each row."""
    return Column("object", meaning)


RANK = integer("The global rank.")
STEP = integer("The step; −1 where the run marked none.")
GROUP = text("The process group's id.")
ROLE = text("The group's role, such as tp or dp.")
TRANSPORT = text("HCCS, PCIE, SIO, RDMA, SDMA or LOCAL.")
