"""The profiler's database holds every name once, and its tables hold the keys."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from reportgen.files.columns import translate
from reportgen.files.database import Database
from reportgen.files.values import text, whole
from reportgen.readers.ascend.names import STEP_MARK, group_hash


class Strings:
    def __init__(self, database: Database) -> None:
        self._database = database
        rows = (
            (key, str(value).strip('"')) for key, value in database.rows("STRING_IDS", "id", "value") if value
        )
        self._by_key = {whole(key): name for key, name in rows if name not in ("", "N/A")}
        self._keys = pa.array(self._by_key.keys(), pa.int64())
        self._names = pa.array(self._by_key.values(), pa.string())

    def get(self, key: int) -> str | None:
        return self._by_key.get(key)

    def keys_of(self, name: str) -> list[int]:
        return list(self._keys.filter(pc.equal(self._names, name)).to_pylist())

    def names(self, keys: pa.ChunkedArray) -> pa.Array:
        return pa.DictionaryArray.from_arrays(pc.index_in(keys.combine_chunks(), self._keys), self._names)

    def hashes(self, groups: pa.Array) -> pa.Array:
        return translate(groups, lambda key: (name := self.get(key)) and group_hash(name), pa.string())

    def steps(self) -> dict[int, int]:
        """The number of the step that each `ProfilerStep#N` marks, by its key."""
        marks = ((key, STEP_MARK.fullmatch(name)) for key, name in self._by_key.items())
        return {key: int(mark[1]) for key, mark in marks if mark}

    def enum(self, table: str) -> Callable[[int], str | None]:
        """Older databases have no table for an enumeration, and keep its names with the other strings."""
        members = {key: text(name) for key, name in self._database.rows(table, "id", "name")}
        return lambda key: members.get(key) or self.get(key)
