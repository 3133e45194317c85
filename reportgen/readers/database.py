"""Read-only access to SQLite files whose tables and columns vary by version."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

ROWS_PER_FETCH = 50_000


class Database:
    """A missing table has no rows, and a missing column is null. `a|b` names a column's spellings."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def rows(self, table: str, *columns: str) -> list[tuple[Any, ...]]:
        return self._select(table, columns, "{}", "1").fetchall()

    def integers(self, table: str, where: str = "1", /, **columns: str) -> pa.Table:
        """The columns as 64-bit integers, under the names of the keywords."""
        cursor = self._select(table, tuple(columns.values()), "CAST({} AS INTEGER)", where)
        schema = pa.schema(dict.fromkeys(columns, pa.int64()))
        batches = []
        while rows := cursor.fetchmany(ROWS_PER_FETCH):
            batches.append(pa.record_batch(list(zip(*rows, strict=True)), schema=schema))
        return pa.Table.from_batches(batches, schema).combine_chunks()

    def _select(self, table: str, columns: tuple[str, ...], form: str, where: str) -> sqlite3.Cursor:
        described = self._connection.execute("SELECT lower(name) FROM pragma_table_info(?)", (table,))
        present = {name for (name,) in described}
        if not present:
            return self._connection.execute("SELECT 1 WHERE 0")
        found = (
            next((f'"{name}"' for name in column.lower().split("|") if name in present), "NULL")
            for column in columns
        )
        return self._connection.execute(
            f"SELECT {', '.join(map(form.format, found))} FROM {table} WHERE {where}"
        )


@contextmanager
def open_database(path: Path) -> Iterator[Database]:
    # Without `immutable`, SQLite may leave lock and journal files beside the input.
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.execute("SELECT count(*) FROM sqlite_master")
        yield Database(connection)
