"""JSON, gzip files and databases, as users bring them."""

import gzip
import json
import shutil
from dataclasses import replace

import pytest

from fuzz.traces import kineto_trace
from reportgen.simulate import write_captures
from tests.promises.conftest import JOB
from tests.readers.captures import OUTPUT, process, span

MINIFIED, INDENTED = {"separators": (",", ":")}, {"indent": 2}
INVALID_NAMES = [rb"C:\Users\me\train.py", b"C:\\logs\\", b'say "hi"', b"two\nlines", b"\xff\x00\xfe"]


def encoded(trace, **style):
    return json.dumps(trace, **style).encode()


def save(folder, files):
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def outputs(job):
    """The folder of each rank's results, in the order of the ranks."""
    return [
        info.parent / OUTPUT for info in sorted(job.glob("*/profiler_info_*"), key=lambda path: path.name)
    ]


def change(path, how):
    path.write_bytes(how(path.read_bytes()))


def halved(data):
    return data[: len(data) // 2]


def without_device_tables(data):
    return data.replace(b"COMPUTE_TASK", b"XOMPUTE_TASK").replace(b"COMMUNICATION_OP", b"XOMMUNICATION_OP")


def by_rank(outcome, column):
    return outcome.tables["breakdown"].groupby("rank")[column].sum().to_dict()


@pytest.fixture(scope="module")
def original_databases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("databases") / "job"
    write_captures(replace(JOB, form="db"), folder)
    return folder


@pytest.fixture
def databases(original_databases, tmp_path):
    return shutil.copytree(original_databases, tmp_path / "databases")


def test_ascend_json_reads_the_same_however_it_is_laid_out(build, job, clean):
    forms = [
        (MINIFIED, "utf-8"),
        (INDENTED, "utf-8"),
        ({"sort_keys": True}, "utf-8-sig"),
        (INDENTED, "utf-16"),
    ]
    for output, (style, encoding) in zip(outputs(job), forms, strict=True):
        for path in output.parent.rglob("*.json"):
            path.write_text(json.dumps(json.loads(path.read_bytes()), **style), encoding=encoding)
    build(job).assert_same_as(clean)


def test_kineto_json_reads_the_same_however_it_is_laid_out(build, tmp_path):
    forms = [
        lambda trace: encoded(trace, **MINIFIED),
        lambda trace: encoded(trace, **INDENTED),
        lambda trace: encoded(trace, sort_keys=True),
        lambda trace: encoded({"traceEvents": []} | trace),
        lambda trace: json.dumps(trace).encode("utf-16"),
        lambda trace: gzip.compress(encoded(trace)),
    ]
    traces = {f"{rank}.json": kineto_trace(rank, len(forms)) for rank in range(len(forms))}
    plain = build(save(tmp_path / "plain", {name: encoded(trace) for name, trace in traces.items()}))
    changed = {name: form(traces[name]) for name, form in zip(traces, forms, strict=True)}
    build(save(tmp_path / "changed", changed)).assert_same_as(plain)
    assert (plain.ranks, plain.warnings) == (list(range(len(forms))), [])


def test_a_text_rank_among_database_ranks_is_kept(build, original, databases, clean):
    shutil.rmtree(outputs(databases)[1])
    shutil.copytree(outputs(original)[1], outputs(databases)[1])
    mixed = build(databases)
    assert (mixed.ranks, mixed.warnings) == ([0, 1, 2, 3], [])
    assert by_rank(mixed, "computing_us") == pytest.approx(by_rank(clean, "computing_us"))


def test_damaged_json_costs_its_records_and_is_named(build, job, clean):
    first, second, third, fourth = outputs(job)
    cases = [
        (first / "trace_view.json", halved, "cut off"),
        (first / "communication.json", lambda data: b"", "empty"),
        (first.parent / "profiler_info_0.json", halved, "cut off"),
        (second / "trace_view.json", lambda data: b"", "empty"),
        (second / "communication.json", halved, "cut off"),
        (second / "communication_matrix.json", halved, "cut off"),
        (third / "communication.json", lambda data: data.replace(b"0.0,", b"NaN,", 1), "lost 1 record"),
        (
            third / "communication_matrix.json",
            lambda data: data.replace(b'(MB)":', b'(MB)":Infinity,"":', 1),
            "lost 1 record",
        ),
        (third / "trace_view.json", lambda data: halved(gzip.compress(data)), "gzip file that is cut off"),
        (fourth / "communication_matrix.json", lambda data: b'{"step":' * 5000, "nested too deeply"),
        (fourth.parent / "profiler_metadata.json", lambda data: b"", "empty"),
    ]
    for path, how, _ in cases:
        change(path, how)
    outcome = build(job)
    for path, _, cause in cases:
        outcome.assert_warns(path.relative_to(job).as_posix(), cause)
    assert by_rank(outcome, "computing_us") == pytest.approx(by_rank(clean, "computing_us"))
    assert {1, 2} <= set(outcome.tables["links"]["src"])


def test_damaged_databases_cost_their_tables_and_are_named(build, databases, clean):
    first, second, third, fourth = outputs(databases)
    profiler = [next(output.glob("ascend_*.db")) for output in (first, second, third, fourth)]
    cases = [
        (profiler[0], lambda data: b"", "it is empty"),
        (profiler[1], halved, "is cut off"),
        (profiler[2], lambda data: data[:4096] + bytes(len(data) - 4096), "damaged"),
        (profiler[3], without_device_tables, "holds host events but no device events"),
        (fourth / "analysis.db", halved, "is cut off"),
        (third / "analysis.db", bytes, "analysis.db-wal are not merged"),
    ]
    for path, how, _ in cases:
        change(path, how)
    (third / "analysis.db-wal").write_bytes(b"\x37\x7f\x06\x82")
    outcome = build(databases)
    for path, _, cause in cases:
        outcome.assert_warns(path.relative_to(databases).as_posix(), cause)
    assert by_rank(outcome, "computing_us") == pytest.approx(by_rank(clean, "computing_us"))


def test_invalid_json_that_pytorch_writes_costs_one_event_and_nothing_of_the_header(build, tmp_path):
    cases = [(name, style) for name in INVALID_NAMES for style in (MINIFIED, INDENTED)]
    files = {}
    for rank, (name, style) in enumerate(cases):
        data = encoded(kineto_trace(rank, len(cases)), **style).replace(b"gemm", name, 1)
        for text in (b"logs/trace.json", b"Made-up GPU", b"cuda:nccl"):
            data = data.replace(text, name)
        files[f"trace-{len(cases) - rank}.json"] = data
    outcome = build(save(tmp_path / "job", files))
    # Two are of the header, before and after the events, and one of the launch whose kernel that was.
    of_files = [each for each in outcome.summary["warnings"] if each["path"] != "."]
    assert [sorted([each["path"], *each["also"]]) for each in of_files] == [sorted(files)] * 4
    outcome.assert_warns("lost 1 invalid event")
    assert by_rank(outcome, "computing_us") == dict.fromkeys(range(len(cases)), 300)


def test_a_kineto_trace_never_vanishes_in_silence(build, tmp_path):
    cases = [
        (lambda data: b"", "it is empty"),
        (lambda data: data[:12], "cut off"),
        (lambda data: bytes(len(data)), "damaged"),
        (lambda data: b"\0\0" + gzip.compress(data)[2:], "damaged"),
        (lambda data: gzip.compress(data)[:15], "gzip file that is cut off"),
        (lambda data: bytes(8) + data, "invalid JSON before its events"),
        (lambda data: b"WARNING: low memory\n" + data, "invalid JSON before its events"),
        (lambda data: data[: data.index(b"ProfilerStep#2")], "cut off"),
    ]
    files = {f"worker{r}.json": how(encoded(kineto_trace(r, 9))) for r, (how, _) in enumerate(cases)}
    strays = {"notes.json": b"", "log.txt": b"It wrote " + encoded(kineto_trace())}
    outcome = build(save(tmp_path / "job", files | strays | {"worker8.json": encoded(kineto_trace(8, 9))}))
    for name, (_, cause) in zip(files, cases, strict=True):
        outcome.assert_warns(name, cause)
    assert outcome.ranks == [5, 6, 7, 8]
    assert not [warning for warning in outcome.warnings if warning.startswith(tuple(strays))]


def test_an_ascend_trace_of_the_host_alone_is_refused_with_the_remedy(cli, tmp_path):
    events = [process(1, "Python"), span("aten::mm", 1, 1, 5, 2, cat="cpu_op")]
    result = cli("build", save(tmp_path / "job", {"trace_view.json": encoded(events)}))
    assert result.status == 2
    assert "trace_view.json holds host events but no device events; profile with" in result.err
