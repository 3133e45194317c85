"""Valid inputs, damaged at random: never a crash, and never a loss without a warning."""

import json
import sqlite3
from contextlib import closing
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.traces import TARGETS, kineto_trace, simulated
from reportgen.errors import ReportgenError
from reportgen.readers.ascend.comm_json import read_ops
from reportgen.readers.kineto.events import read_trace

STYLES = st.sampled_from([{"separators": (",", ":")}, {"indent": 1}])
GARBAGE = st.sampled_from([b"\xff", b"\0", b"\xe4\xb8", b"\x01\x9c"])
OTHER_TYPES = st.sampled_from([None, True, -1, 1.5, "", "x", [], {}, [[1], "a"], 2**63 - 1, 2**64, 1e30])
SPANS = 18  # in the made-up trace, with its flows


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damage") / "file.json"


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from places(tree[key])


def with_bytes_changed(data, random):
    at = random.randrange(len(data))
    removed, added = random.choice([(len(data), 0), (1, 1), (0, 3), (5, 0)])
    return data[:at] + random.randbytes(added) + data[at + removed :]


def with_value_changed(data, value, random):
    if not data.startswith(b"SQLite"):
        tree = json.loads(data)
        parent, key = random.choice(list(places(tree)))
        parent[key] = value
        return json.dumps(tree).encode()
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(data)
        listed = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE NOT c.pk"
        table, column = random.choice(database.execute(listed).fetchall())
        database.execute(f"UPDATE {table} SET \"{column}\" = json_extract(?, '$')", [json.dumps(value)])
        return database.serialize()


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=4)
@given(value=OTHER_TYPES, random=st.integers().map(Random))
def test_damage_is_read_or_refused_in_words(name, value, random):
    """A target raises whatever would reach the user as a Python error."""
    read, seeds = TARGETS[name]
    assert read(with_bytes_changed(seeds()[0], random)) is None
    assert read(with_value_changed(seeds()[0], value, random)) is None


@settings(max_examples=100)
@given(style=STYLES, garbage=GARBAGE, overwrites=st.booleans(), at=st.integers(0, 10**6))
def test_garbage_anywhere_in_a_trace_costs_one_event_at_most_and_is_named(
    path, style, garbage, overwrites, at
):
    data, warnings = json.dumps(kineto_trace(), **style).encode(), []
    at = 4 + at % (len(data) - 4)
    path.write_bytes(data[:at] + garbage + data[at + overwrites :])
    assert read_trace(path, warnings.append, warnings.append).spans.size >= SPANS - 1
    assert warnings


@given(style=STYLES, at=st.integers(0, 10**6))
def test_a_cut_trace_gives_no_wrong_value_and_is_named(path, style, at):
    whole = kineto_trace(rank=12, world_size=16)
    data, warnings = json.dumps(whole, **style).encode(), []
    path.write_bytes(data[: at % len(data)])
    try:
        properties = read_trace(path, warnings.append, warnings.append).properties
    except ReportgenError:
        assert b'"traceEvents"' not in data[: max(at % len(data) - 3, 0)]
    else:
        assert (properties["rank"], "cut off" in str(warnings[-1])) == (12, True)
        assert properties.get("baseTimeNanoseconds") in (None, whole["baseTimeNanoseconds"])


@given(garbage=GARBAGE, cut=st.booleans(), at=st.integers(0, 10**6))
def test_damaged_communication_gives_only_true_records_and_is_named(path, garbage, cut, at):
    data, warnings = simulated()["communication.json"], []
    path.write_bytes(data)
    ops = read_ops(path, warnings.append)
    first = data.index(b"hcom_")
    at = first + at % (len(data) - first)
    path.write_bytes(data[:at] + garbage + (b"" if cut else data[at:]))
    kept = read_ops(path, warnings.append)
    assert warnings
    assert all(op in ops for op in kept)
    assert len(kept) >= (data[:at].count(b"hcom_") if cut else len(ops)) - 1
