"""Read-only access to SQLite files whose tables and columns vary by version."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from reportgen import units
from reportgen.errors import ReportgenError
from reportgen.files.journal import Warn
from reportgen.messages import listed, say, say_plural

Row = tuple[Any, ...]

BATCH_ROWS = 1_000_000
MAGIC = b"SQLite format 3\0"
HEADER_BYTES = 100
DAMAGE = (sqlite3.DatabaseError, UnicodeDecodeError)  # SQLite's message may quote the damaged bytes


class Database:
    """A missing or damaged table has no rows, and a missing column is null. `a|b` names a column's spellings."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.damaged: set[str] = set()  # among the tables read so far

    def rows(self, table: str, *columns: str) -> list[Row]:
        with self._noting_damage(table):
            if found := self._found(table, columns):
                return self._connection.execute(f"SELECT {', '.join(found)} FROM {table}").fetchall()
        return []

    def integers(self, table: str, where: str = "1", /, **columns: str) -> pa.Table:
        """The columns as 64-bit integers, under the names of the keywords."""
        schema = pa.schema(dict.fromkeys(columns, pa.int64()))
        with self._noting_damage(table):
            if found := self._found(table, columns.values()):
                return pa.Table.from_batches(
                    list(self._batches(table, found, where, schema)), schema
                ).combine_chunks()
        return schema.empty_table()

    def _batches(
        self, table: str, found: list[str], where: str, schema: pa.Schema
    ) -> Iterator[pa.RecordBatch]:
        """SQLite joins each column into one JSON array, which is far quicker than a Python tuple for each row."""
        cast = ", ".join(f"CAST({column} AS INTEGER) AS c{place}" for place, column in enumerate(found))
        joined = ", ".join(f"json_group_array(c{place})" for place in range(len(found)))
        query = f"SELECT {joined} FROM (SELECT {cast} FROM {table} WHERE {where} LIMIT {BATCH_ROWS} OFFSET ?)"
        for offset in count(0, BATCH_ROWS):
            arrays = self._connection.execute(query, (offset,)).fetchone()
            batch = pa.record_batch(
                [pa.array(msgspec.json.decode(each), pa.int64()) for each in arrays], schema=schema
            )
            yield batch
            if len(batch) < BATCH_ROWS:
                return

    def _found(self, table: str, columns: Iterable[str]) -> list[str]:
        """Each column as this table spells it, or NULL. Nothing, if there is no such table."""
        described = self._connection.execute("SELECT lower(name) FROM pragma_table_info(?)", (table,))
        present = {name for (name,) in described}
        spellings = (column.lower().split("|") for column in columns if present)
        return [next((f'"{name}"' for name in names if name in present), "NULL") for names in spellings]

    @contextmanager
    def _noting_damage(self, table: str) -> Iterator[None]:
        try:
            yield
        except DAMAGE:
            self.damaged.add(table)


@contextmanager
def open_database(path: Path, warn: Warn) -> Iterator[Database]:
    size, stated_size = path.stat().st_size, _stated_size(path)
    # Without `immutable`, SQLite may leave lock and journal files beside the input.
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
        connection.text_factory = lambda data: data.decode(errors="replace")
        is_cut, sizes = size < stated_size, {"size": units.size(size), "whole": units.size(stated_size)}
        try:
            if is_cut:  # SQLite opens a file that is shorter than its header says only in this mode
                connection.execute("PRAGMA writable_schema = ON")
            connection.execute("SELECT count(*) FROM sqlite_master")
        except DAMAGE as error:
            raise ReportgenError(
                say("it is cut off after {size} of {whole}", **sizes)
                if is_cut
                else say("its list of tables is damaged")
            ) from error
        if is_cut:
            warn(say("is cut off after {size} of {whole}", **sizes))
        for log in filter(_is_unmerged, logs_of(path)):
            warn(
                say(
                    "may be incomplete, as the changes in {file} are not merged into it; close the program "
                    "that has it open, or run: sqlite3 FILE 'PRAGMA wal_checkpoint'",
                    file=log.name,
                )
            )
        yield (database := Database(connection))
        if database.damaged:
            warn(
                say_plural(
                    "lost {count:,} damaged table: {tables}",
                    "lost {count:,} damaged tables: {tables}",
                    len(database.damaged),
                    tables=listed(sorted(database.damaged)),
                )
            )


def _stated_size(path: Path) -> int:
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    if not header:
        raise ReportgenError(say("it is empty"))
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise ReportgenError(say("it is not a SQLite database"))
    if len(header) < HEADER_BYTES:
        raise ReportgenError(say("it is cut off within its header"))
    page_bytes, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
    return pages * (1 << 16 if page_bytes == 1 else page_bytes)


def logs_of(path: Path) -> list[Path]:
    """The files in which SQLite keeps changes that it has not finished."""
    return [log for kind in ("wal", "journal") if (log := path.with_name(f"{path.name}-{kind}")).is_file()]


def _is_unmerged(log: Path) -> bool:
    """A log that is done with is empty, or starts with zeros."""
    with suppress(FileNotFoundError, PermissionError), log.open("rb") as file:
        return any(file.read(8))
    return log.exists()
