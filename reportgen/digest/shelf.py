"""Where tiles wait for the diagnosis to choose among them. It is on disk, so that memory does not grow with them."""

import sqlite3

from msgspec import structs

from reportgen.errors import ReportgenError
from reportgen.model.digest import Digest


class Shelf:
    def __init__(self) -> None:
        # With no name, SQLite makes a temporary file that goes with the connection, even if the process is killed.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE tiles (key INTEGER UNIQUE, data BLOB)")

    def without_tiles(self, digest: Digest) -> Digest:
        try:
            self._database.executemany("INSERT OR IGNORE INTO tiles VALUES (?, ?)", digest.tiles.items())
        except sqlite3.OperationalError as error:
            raise ReportgenError(
                f"cannot keep the timeline's events in a temporary file: {error}. Name a folder with room in TMPDIR"
            ) from error
        return structs.replace(digest, tiles={})

    def tile(self, key: int) -> bytes:
        return bytes(self._database.execute("SELECT data FROM tiles WHERE key = ?", [key]).fetchone()[0])

    def close(self) -> None:
        self._database.close()
