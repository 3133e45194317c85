"""Targets for the readers of JSON, gzip and databases. Each puts its bytes where a capture has that file."""

import gzip
import json
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct

from reportgen.digest.reduction import reduce
from reportgen.errors import ReportgenError
from reportgen.model.capture import Capture
from reportgen.readers import discover
from reportgen.readers.chrome_trace import ChromeTrace
from reportgen.simulate import Job, write_captures

Target = tuple[Callable[[bytes], None], Callable[[], list[bytes]]]

STEPS = "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free\n1,10,2,1,3,4\n"
DEVICE_INFO = b'{"rank_id": 3, "hostname": "node", "collectionTimeEnd": "1700000000000000"}'
ROWS_KEPT = 12


class _Event(Struct):
    ph: str


def stream(data: bytes) -> None:
    """Small pieces, so that a short input meets every boundary."""
    with TemporaryDirectory() as folder, suppress(ReportgenError):
        (path := Path(folder, "trace.json")).write_bytes(data)
        list(ChromeTrace(path, _Event, lambda _: None, piece_bytes=64))


def read_as(name: str, data: bytes) -> None:
    with TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(data)
        if name.startswith(("profiler_", "info.")):  # these describe a capture, and are not one
            Path(folder, "step_trace_time.csv").write_text(STEPS, encoding="utf-8")
        for source in discover([Path(folder)]).sources:
            with suppress(ReportgenError):
                for capture in source.read():
                    if isinstance(capture, Capture):
                        reduce(capture)


def kineto_trace(rank: int = 0, world_size: int = 2) -> dict[str, Any]:
    """Two made-up steps on a GPU, with an event of each kind that is read."""
    ranks = list(range(world_size))
    collective = {"Collective name": "allreduce", "In msg nelems": 8, "Out msg nelems": 8, "dtype": "Float"}
    collective |= {"Process Group Name": "0", "Process Group Ranks": str(ranks), "Group size": world_size}
    memory = {"Device Type": 1, "Device Id": 0, "Bytes": 512, "Total Allocated": 512, "Total Reserved": 1024}
    events: list[dict[str, Any]] = []
    for step in (1, 2):
        at, link = 1000 * step, 10 * step
        spans = [
            ("user_annotation", f"ProfilerStep#{step}", 0, 900, {}),
            ("cpu_op", "aten::mm", 10, 50, {"Input Dims": [[2, 3], [3, 4]], "Input type": ["float"] * 2}),
            ("cuda_runtime", "cudaLaunchKernel", 20, 5, {"correlation": link}),
            ("kernel", "gemm", 100, 300, {"device": 0, "correlation": link}),
            ("cpu_op", f"MmBackward{step}", 70, 10, {}),
            ("cuda_runtime", "cudaLaunchKernel", 90, 5, {"correlation": link + 1}),
            (
                "kernel",
                "ncclDevKernel_AllReduce",
                400,
                200,
                {"device": 0, "correlation": link + 1} | collective,
            ),
        ]
        events += [
            {"ph": "X", "cat": cat, "name": name, "tid": 1, "ts": at + start, "dur": duration, "args": args}
            for cat, name, start, duration, args in spans
        ]
        events += [
            {"ph": "s", "cat": "fwdbwd", "id": step, "tid": 1, "ts": at + 10},
            {"ph": "f", "cat": "fwdbwd", "id": step, "tid": 1, "ts": at + 70},
            {"ph": "i", "name": "[memory]", "ts": at + 15, "args": memory},
        ]
    group = {"pg_name": "0", "pg_desc": "default_pg", "backend_config": "cuda:nccl", "pg_size": world_size}
    job = {"backend": "nccl", "rank": rank, "world_size": world_size, "pg_config": [group | {"ranks": ranks}]}
    return {
        "schemaVersion": 1,
        "deviceProperties": [{"id": 0, "name": "Made-up GPU"}],
        "distributedInfo": job,
        "traceEvents": events,
        "traceName": "logs/trace.json",
        "baseTimeNanoseconds": 1_700_000_000 * 10**9,
    }


def kineto_seeds() -> list[bytes]:
    trace = kineto_trace()
    events = trace["traceEvents"]
    on_host = trace | {"traceEvents": [event for event in events if event.get("cat") != "kernel"]}
    merged = [event | {"args": event.get("args", {}) | {"rank": rank}} for rank in (0, 1) for event in events]
    seeds = [json.dumps(each).encode() for each in (trace, on_host, {"traceEvents": merged})]
    return [*seeds, json.dumps(trace, indent=1).encode(), gzip.compress(seeds[0], mtime=0)]


@cache
def simulated() -> dict[str, bytes]:
    """The files of a simulated rank, as text and as databases, cut down to a few records of each kind."""
    files = {}
    with TemporaryDirectory() as folder:
        for form in ("text", "db"):
            job = Job(tp=2, dp=1, pp=1, steps=1, layers=1, microbatches=1, detail="trace", form=form)
            write_captures(job, Path(folder, form))
            for path in min(Path(folder, form).iterdir()).rglob("*.*"):
                if path.suffix == ".db":
                    _shorten(path)
                files[path.name] = path.read_bytes()
    kinds: dict[object, list[object]] = {}
    for event in json.loads(files["trace_view.json"]):
        kinds.setdefault((event["ph"], event.get("cat"), event["pid"], event.get("tid")), []).append(event)
    files["trace_view.json"] = json.dumps([event for kind in kinds.values() for event in kind[:2]]).encode()
    return files


def cluster_seeds() -> list[bytes]:
    """A cluster's file has each group's members above the steps, and each rank below an op."""
    steps = json.loads(simulated()["communication.json"])
    merged = {
        step: {name: {"0": op, "1": op} for name, op in list(kinds["collective"].items())[:2]}
        for step, kinds in steps.items()
    }
    return [json.dumps({"(0, 1)": merged}).encode()]


def _shorten(path: Path) -> None:
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if table != "STRING_IDS":
                kept = f"SELECT rowid FROM {table} LIMIT {ROWS_KEPT}"
                database.execute(f"DELETE FROM {table} WHERE rowid NOT IN ({kept})")
        database.executescript("PRAGMA page_size = 512; VACUUM")


def _ascend_file(name: str) -> Target:
    return lambda data: read_as(name, data), lambda: [simulated()[name]]


TARGETS: dict[str, Target] = {
    "chrome-trace": (stream, kineto_seeds),
    "kineto": (lambda data: read_as("rank0.pt.trace.json", data), kineto_seeds),
    "ascend-trace": _ascend_file("trace_view.json"),
    "communication": _ascend_file("communication.json"),
    "communication-matrix": _ascend_file("communication_matrix.json"),
    "profiler-info": _ascend_file("profiler_info_0.json"),
    "profiler-metadata": _ascend_file("profiler_metadata.json"),
    "profiler-database": _ascend_file("ascend_pytorch_profiler_0.db"),
    "analysis-database": _ascend_file("analysis.db"),
    "device-info": (lambda data: read_as("info.json.0", data), lambda: [DEVICE_INFO]),
    "cluster-communication": (lambda data: read_as("cluster_communication.json", data), cluster_seeds),
}
