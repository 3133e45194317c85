import json
import sqlite3
import struct
from collections import Counter
from contextlib import closing
from fractions import Fraction

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reportgen.analysis.iterations import measure
from reportgen.files.journal import Journal
from reportgen.readers import discover
from reportgen.readers.step_trace.markers import in_order
from reportgen.readers.step_trace.records import read_slices

RUN = [[1, 0, 100, 2, 1], [1, 2, 120, 2, 1], [1, 3, 500, 2, 1], [1, 4, 600, 2, 1]]
SLICE = "data/ts_track.data.0.slice_0"


def packed(records):
    return b"".join(
        struct.pack("<xB6xQQQHHH2x", 10, ticks, index, model, stream, 0, tag)
        for model, tag, ticks, stream, index in records
    )


def write(root, files, **info):
    described = {
        "info.json.0": json.dumps({"DeviceInfo": [{"hwts_frequency": "1"}], **info}),
        "start_info.0": '{"collectionTimeBegin": "0", "clockMonotonicRaw": "0"}',
        "dev_start.log.0": "cntvct: 0",
        "host_start.log.0": "[Host]\nclock_monotonic_raw: 0",
    }
    for name, content in (described | files).items():
        path = root / "PROF_1/device_0" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def read(root):
    found = discover([root])
    assert not found.warnings
    return [trace for source in found.sources for trace in source.read()]


def decoded(root, platform="5"):
    return read_slices(list(root.rglob("ts_track*")), platform, Journal(root, ""))[0]


def plain(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


def described(trace):
    for row in plain(measure(trace.iterations).drop(columns=["overlaps", "wait"])):
        key = ("graph", row["model"], row["iteration"])
        own = [span for span in plain(trace.spans) if (row["kind"], span["model"], span["iteration"]) == key]
        yield row | {
            kind.replace("-", "_"): [[span["start"], span["end"]] for span in own if span["kind"] == kind]
            for kind in ("all-reduce", "get-next")
        }


def test_reference_sequences_give_their_order_and_iterations(expected, tmp_path):
    for case in expected("step-trace.json")["sequences"]:
        root = write(tmp_path / case["name"], {SLICE: packed(case["records"])})
        assert [at for own in in_order(decoded(root), Counter()) for at in own] == case["order"], case["name"]
        if case["iterations"]:
            assert list(described(*read(root))) == case["iterations"], case["name"]
        else:
            with pytest.raises(Exception, match="no whole iteration"):
                read(root)


def test_reference_bytes_decode(expected, tmp_path):
    for case in expected("step-trace.json")["decoding"]:
        slices = {f"data/{name}": bytes.fromhex(text) for name, text in case["slices_hex"].items()}
        records = decoded(write(tmp_path / case["name"], slices), case["platform_version"])
        assert plain(pd.DataFrame(records)) == case["step_records"], case["name"]


def test_reference_clocks_are_exact_to_the_nanosecond(expected, tmp_path):
    for case in expected("step-trace.json")["clock"]:
        files = {
            SLICE: packed(RUN),
            "start_info.0": json.dumps(case),
            "dev_start.log.0": f"cntvct: {case['dev_start_cntvct']}",
            "host_start.log.0": f"[Host]\nclock_monotonic_raw: {case['host_start_clock_monotonic_raw']}\n"
            f"cntvct_diff: {case['host_start_cntvct_diff']}\n[Other]\ncntvct_diff: 9",
        }
        (trace,) = read(write(tmp_path, files, DeviceInfo=[case], CPU=[{"Frequency": case["cpu_frequency"]}]))
        for point in case["points"]:
            assert round(trace.clock.wall_us(point["ticks"]), 3) == Fraction(point["wall_us"])


@given(st.lists(st.integers(0, 160), max_size=12))
def test_slices_cut_at_any_byte_decode_alike(tmp_path_factory, cuts):
    edges, data = [0, *sorted(cuts), 160], packed(RUN)
    slices = {f"data/ts_track.data.0.slice_{k}": data[edges[k] : edges[k + 1]] for k in range(len(cuts) + 1)}
    records = decoded(write(tmp_path_factory.mktemp("cut"), slices))
    assert list(map(list, records[["model", "tag", "ticks", "stream", "index"]].tolist())) == RUN


def test_a_cut_off_slice_warns_with_its_offset_and_keeps_the_rest(tmp_path):
    (trace,) = read(write(tmp_path, {SLICE: packed([*RUN, [1, 2, 700, 2, 2], [1, 3, 800, 2, 2]])[:-9]}))
    (warning,) = trace.warnings
    assert warning.path == f"PROF_1/device_0/{SLICE}"
    assert "offset 200" in str(warning.message)
    assert len(trace.iterations) == 1
    assert {str(cause): count for cause, count in trace.dropped.items()} == {
        "iterations unfinished when the capture ends": 1
    }


@pytest.mark.parametrize("begin", ["9999999999999999999", "1e999999999", "NaN"])
def test_an_impossible_start_costs_only_the_date(tmp_path, begin):
    start = json.dumps({"collectionTimeBegin": begin, "clockMonotonicRaw": "0"})
    (trace,) = read(write(tmp_path, {SLICE: packed(RUN), "start_info.0": start}))
    assert (len(trace.iterations), trace.clock.wall_us(100)) == (1, None)
    assert "has no date" in str(trace.warnings[-1].message)


def test_an_export_cut_between_its_spans_loses_that_row(tmp_path):
    text = (
        "Iteration ID,Iteration End,Iteration Time(us),Model ID,Reduce Start(us),Reduce Duration(us)\n"
        "1,900,100,7,810,18446744073709551.6\n2,1000,100,7\n3,1100,100,7,1010\n4,1200,100,7"
    )
    (trace,) = read(write(tmp_path, {"summary/step_trace_0.csv": text}))
    assert [row["all_reduce"] for row in described(trace)] == [[[810_000, None]], []]
    assert "lines 4, 5" in str(trace.warnings[-1].message)


def test_an_eager_capture_gives_nothing(tmp_path):
    assert read(write(tmp_path, {SLICE: packed([[1, 11, 5, 2, 9]]) + bytes(40)})) == []


@pytest.mark.parametrize(
    ("version", "marks"), [("8.0.RC1", [(130, 140)]), ("9.1.0", [(130, None), (140, None)])]
)
def test_marks_pair_up_only_in_older_versions(tmp_path, version, marks):
    records = [*RUN, [1, 11, 130, 2, 9], [1, 11, 140, 2, 9]]
    (trace,) = read(write(tmp_path, {SLICE: packed(records)}, cannVersion=version))
    assert [(span["start"], span["end"]) for span in plain(trace.spans)] == marks


def test_the_database_stands_in_for_the_slices(tmp_path):
    write(tmp_path, {"sqlite/step_trace.db": b""})
    with closing(sqlite3.connect(next(tmp_path.rglob("*.db")))) as database, database:
        database.execute("CREATE TABLE StepTrace(model_id, tag_id, timestamp, stream_id, index_id, task_id)")
        database.executemany("INSERT INTO StepTrace VALUES (?, ?, ?, ?, ?, 0)", RUN)
    (row,) = described(*read(tmp_path))
    assert (row["time"], row["fp_to_bp"], row["refresh"]) == (500, 380, 100)


@pytest.mark.parametrize("separator", ",;")
def test_a_ragged_csv_loses_only_its_broken_row(tmp_path, separator):
    text = (
        "Title\nDevice_id,Iteration ID,FP Start,BP End,Iteration End,Iteration Time(us),Model ID,"
        "Reduce Start(us),Reduce Duration(us),Reduce Start(us),Reduce Duration(us)\n"
        "0,1,N/A,N/A,1735689600000100.001\t,100,7,1735689600000010,5,1735689600000020,-3\n\n"
        "3,1,N/A,N/A,900,100,7\n0,2,17\n"
    )
    files = {"../mindstudio_profiler_output/step_trace_20250101.csv": text.replace(",", separator)}
    first, second = read(write(tmp_path, files))
    (row,), zero = described(first), 1735689600000000000
    assert (first.device, second.device, row["start"], row["fp"]) == (0, 3, zero + 1, None)
    assert row["all_reduce"] == [[zero + 10_000, zero + 15_000], [zero + 20_000, None]]
    assert "line 6" in str(first.warnings[0].message)


def test_the_real_timeline_matches_its_ticks(samples, expected):
    case = next(each for each in expected("step-trace.json")["sequences"] if each["name"] == "real-device-0")
    first, _ = read(samples / "data/ascend/step-trace/two-device-timeline")
    for row, reference in zip(described(first), case["iterations"], strict=True):
        for name in ("time", "fp_to_bp", "refresh", "data_aug"):
            assert row[name] == (reference[name] and reference[name] * 10)


def test_timelines_that_repeat_give_each_iteration_once_with_its_fetch(tmp_path):
    events = [
        {"ph": "M", "name": "thread_name", "tid": 5, "args": {"name": "Model ID:4"}},
        {"ph": "X", "cat": "GetNext Time", "tid": 5, "ts": 8, "dur": 1.5},
        {"ph": "X", "cat": "Iteration Time", "tid": 5, "ts": "10", "dur": "20", "args": {"Iteration ID": 1}},
        {"ph": "X", "cat": "Iteration Time", "tid": 5, "ts": "soon", "args": {"Iteration ID": 2}},
    ]
    files = {f"timeline/step_trace_0_4_{n}.json": json.dumps(events) for n in (1, 2)}
    (trace,) = read(write(tmp_path, files))
    (row,) = described(trace)
    assert (row["model"], row["time"], row["fp"], row["get_next"]) == (4, 20_000, None, [[8000, 9500]])
    assert "event 4" in str(trace.warnings[0].message)
