import sqlite3
from contextlib import closing

import pytest

from reportgen.errors import ReportgenError
from reportgen.files.database import open_database
from tests.readers.captures import write

PAGE_BYTES = 4096


@pytest.fixture
def path(tmp_path):
    """Its pages hold the list of tables, then FIRST, then SECOND."""
    return write(tmp_path, {"a.db": {"FIRST": ["n", (1,)], "SECOND": ["n", (2,)]}}) / "a.db"


def read(path):
    warnings = []
    with open_database(path, warnings.append) as database:
        tables = [database.rows(table, "n") for table in ("FIRST", "SECOND")]
    return tables, list(map(str, warnings))


def test_a_cut_costs_the_tables_beyond_it(path):
    path.write_bytes(path.read_bytes()[: 2 * PAGE_BYTES])
    tables, warnings = read(path)
    assert (tables, warnings[0]) == ([[(1,)], []], "is cut off after 8 KiB of 12 KiB")


def test_a_damaged_page_costs_its_table(path):
    data = path.read_bytes()
    path.write_bytes(data[:PAGE_BYTES] + bytes(PAGE_BYTES) + data[2 * PAGE_BYTES :])
    assert read(path) == ([[], [(2,)]], ["lost 1 damaged table: FIRST"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[:10], "cut off within its header"),
        (lambda data: b"text" * 50, "not a SQLite database"),
        (lambda data: data.replace(b"CREATE", b"\xffREATE"), "list of tables is damaged"),
    ],
)
def test_a_file_beyond_use_is_refused_with_its_cause(path, change, cause):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ReportgenError, match=cause):
        read(path)


def test_changes_that_wait_in_a_log_are_named_until_they_are_merged(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; INSERT INTO FIRST VALUES (3)")
        assert "a.db-wal are not merged" in read(path)[1][0]
    assert read(path) == ([[(1,), (3,)], [(2,)]], [])


def test_integers_keep_their_order_nulls_and_range_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("reportgen.files.database.BATCH_ROWS", 2)
    values = [2**63 - 1, None, -(2**63), "17", 2.9]
    path = write(tmp_path, {"a.db": {"T": ["n", *((value,) for value in values)]}}) / "a.db"
    with open_database(path, pytest.fail) as database:
        table = database.integers("T", n="n", absent="m")
    assert table.to_pydict() == {"n": [2**63 - 1, None, -(2**63), 17, 2], "absent": [None] * 5}
