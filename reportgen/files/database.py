"""Read-only access to SQLite files whose tables and columns vary by version."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from reportgen import units
from reportgen.errors import ReportgenError
from reportgen.files.journal import Warn

T = TypeVar("T")
Row = tuple[Any, ...]

ROWS_PER_FETCH = 50_000
MAGIC = b"SQLite format 3\0"
HEADER_BYTES = 100
DAMAGE = (sqlite3.DatabaseError, UnicodeDecodeError)  # SQLite's message may quote the damaged bytes


class Database:
    """A missing or damaged table has no rows, and a missing column is null. `a|b` names a column's spellings."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.damaged: set[str] = set()  # among the tables read so far

    def rows(self, table: str, *columns: str) -> list[Row]:
        return [row for rows in self._fetch(table, columns, "{}", "1", list) for row in rows]

    def integers(self, table: str, where: str = "1", /, **columns: str) -> pa.Table:
        """The columns as 64-bit integers, under the names of the keywords."""
        schema = pa.schema(dict.fromkeys(columns, pa.int64()))

        def batch(rows: list[Row]) -> pa.RecordBatch:
            return pa.record_batch(list(zip(*rows, strict=True)), schema=schema)

        batches = self._fetch(table, tuple(columns.values()), "CAST({} AS INTEGER)", where, batch)
        return pa.Table.from_batches(batches, schema).combine_chunks()

    def _fetch(
        self, table: str, columns: tuple[str, ...], form: str, where: str, pack: Callable[[list[Row]], T]
    ) -> list[T]:
        try:
            cursor = self._select(table, columns, form, where)
            return [pack(rows) for rows in iter(lambda: cursor.fetchmany(ROWS_PER_FETCH), [])]
        except DAMAGE:
            self.damaged.add(table)
            return []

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
def open_database(path: Path, warn: Warn) -> Iterator[Database]:
    size, stated_size = path.stat().st_size, _stated_size(path)
    # Without `immutable`, SQLite may leave lock and journal files beside the input.
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
        connection.text_factory = lambda data: data.decode(errors="replace")
        cut = (
            f"is cut off after {units.size(size)} of {units.size(stated_size)}" if size < stated_size else ""
        )
        try:
            if cut:  # SQLite opens a file that is shorter than its header says only in this mode
                connection.execute("PRAGMA writable_schema = ON")
            connection.execute("SELECT count(*) FROM sqlite_master")
        except DAMAGE as error:
            raise ReportgenError(f"it {cut}" if cut else "its list of tables is damaged") from error
        if cut:
            warn(cut)
        for log in filter(_is_unmerged, logs_of(path)):
            warn(
                f"may be incomplete, as the changes in {log.name} are not merged into it; close the program "
                "that has it open, or run: sqlite3 FILE 'PRAGMA wal_checkpoint'"
            )
        yield (database := Database(connection))
        if database.damaged:
            warn(
                f"lost {units.counted(len(database.damaged), 'damaged table')}: {', '.join(sorted(database.damaged))}"
            )


def _stated_size(path: Path) -> int:
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    if not header:
        raise ReportgenError("it is empty")
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise ReportgenError("it is not a SQLite database")
    if len(header) < HEADER_BYTES:
        raise ReportgenError("it is cut off within its header")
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
