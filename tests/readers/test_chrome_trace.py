import gzip
import json
from decimal import Decimal

import pytest
from msgspec import Struct

from reportgen.errors import ReportgenError
from reportgen.readers.chrome_trace import ChromeTrace


class Event(Struct):
    name: str
    ts: Decimal


EVENTS = [
    {"ph": "X", "name": f'算子 {i} }}, {{"x": ]', "ts": i, "args": {"of": [{"a": 1}, {"b": 2}]}}
    for i in range(20)
]
PLAIN = [{"ph": "X", "name": f"op{i}", "ts": i, "args": {"a": [1]}} for i in range(20)]


@pytest.fixture(params=[7, 300, 1 << 20])
def stream(request, tmp_path):
    def run(data):
        path, warnings = tmp_path / "trace.json", []
        path.write_bytes(data)
        trace = ChromeTrace(path, Event, warnings.append, piece_bytes=request.param)
        return [event.ts for events in trace for event in events], trace.properties, list(map(str, warnings))

    return run


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"separators": (",", ":"), "ensure_ascii": False}])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: b"\xef\xbb\xbf" + data])
def test_events_and_the_keys_around_them_come_whole(stream, style, pack):
    before, after = {"version": 1}, {"devices": [{"name": "a", "ts": 1}, {"name": "b", "ts": 2}]}
    assert stream(pack(json.dumps(EVENTS, **style).encode())) == (list(range(20)), {}, [])
    wrapped = json.dumps(before | {"traceEvents": EVENTS} | after, **style).encode()
    assert stream(pack(wrapped)) == (list(range(20)), before | after, [])


def test_stamps_keep_every_digit_as_strings_or_numbers(stream):
    data = b'[{"name":"a","ts":1736412474730135.222},{"name":"b","ts":"1736412474730135.223"}]'
    assert [int(ts * 1000) for ts in stream(data)[0]] == [1736412474730135222, 1736412474730135223]


def test_a_trace_cut_anywhere_keeps_its_complete_events(stream):
    data = json.dumps(PLAIN[:3]).encode()
    for length in range(1, len(data)):
        stamps, _, warnings = stream(data[:length])
        assert stamps == list(range(data[:length].count(b"}}")))
        assert "cut off" in warnings[-1]


def test_a_cut_off_archive_keeps_its_first_events(stream):
    stamps, _, warnings = stream(gzip.compress(json.dumps(PLAIN).encode())[:-30])
    assert stamps and stamps == list(range(len(stamps)))
    assert "cut off" in warnings[-1]


@pytest.mark.parametrize("victim", [0, 9, 19])
@pytest.mark.parametrize("name", [rb"C:\path", b"ends\\", b'say "hi', b"two\nlines", b"\xff\xfe", b"\0\0"])
def test_an_invalid_event_costs_only_itself(stream, victim, name):
    data = json.dumps({"traceEvents": PLAIN, "rank": 3}).encode().replace(b'op%d"' % victim, name + b'"')
    stamps, properties, (warning,) = stream(data)
    assert (stamps, properties) == ([i for i in range(20) if i != victim], {"rank": 3})
    assert "1 invalid event" in warning


@pytest.mark.parametrize("data", [b"", b'{"a": [1]}', b"hello"])
def test_other_files_are_refused(stream, data):
    with pytest.raises(ReportgenError):
        stream(data)


def test_a_wrong_checksum_is_named_though_the_trace_looks_whole(stream):
    packed = gzip.compress(json.dumps(PLAIN).encode())
    stamps, _, (warning,) = stream(packed[:-8] + bytes(8))
    assert (len(stamps), "damaged gzip" in warning) == (20, True)


@pytest.mark.parametrize(
    "name", [b'f({"a": 1}, {"b": 2}]', b'x", "deep": ' + b"[" * 2000], ids=["json", "deep"]
)
def test_what_a_damaged_event_holds_is_not_taken_for_events(stream, name):
    stamps, _, (warning,) = stream(json.dumps(PLAIN).encode().replace(b"op5", name))
    assert (len(stamps), "1 invalid event" in warning) == (19, True)


def test_a_trace_whose_start_is_overwritten_keeps_its_later_events(stream):
    data = json.dumps({"traceEvents": PLAIN, "rank": 3}).encode()
    stamps, properties, (warning,) = stream(bytes(30) + data[30:])
    assert (stamps, properties["rank"], "before its events" in warning) == (list(range(1, 20)), 3, True)


@pytest.mark.parametrize(
    ("limit", "filler", "cause"),
    [
        ("LONGEST_VALUE_BYTES", b"\0", "no valid event"),
        ("LONGEST_VALUE_BYTES", b'{"a":', "no valid event"),
        ("MOST_EVENTS", b'{"name":"a","ts":1},', "past the limit"),
    ],
)
def test_reading_stops_at_the_limits(tmp_path, monkeypatch, limit, filler, cause):
    monkeypatch.setattr(f"reportgen.readers.chrome_trace.{limit}", 1000)
    path, warnings = tmp_path / "trace.json.gz", []
    path.write_bytes(gzip.compress(json.dumps(PLAIN).encode()[:-1] + b"," + filler * 10**5))
    events = sum(map(len, ChromeTrace(path, Event, warnings.append, piece_bytes=300)))
    assert 20 <= events < 1100
    assert cause in str(warnings[0])
