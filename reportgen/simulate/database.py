"""Writes a recording as the profiler's two SQLite databases."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

from reportgen.simulate.communication import TOTAL, Document, link_summary, operator_summary
from reportgen.simulate.events import autograd_links, host_ops, tasks
from reportgen.simulate.recording import COMMUNICATION_STREAM, COMPUTE_STREAM, NO_ID, Recording

Tables = defaultdict[str, list[tuple[Any, ...]]]
Strings = Mapping[str, int]

_ANALYSIS_SCHEMA = """
CREATE TABLE StepTraceTime (deviceId INTEGER, step TEXT, computing NUMERIC,
    communication_not_overlapped NUMERIC, overlapped NUMERIC, communication NUMERIC, free NUMERIC,
    stage NUMERIC, bubble NUMERIC, communication_not_overlapped_and_exclude_receive NUMERIC,
    preparing NUMERIC);
CREATE TABLE CommAnalyzerTime (hccl_op_name TEXT, group_name TEXT, start_timestamp NUMERIC,
    elapse_time NUMERIC, transit_time NUMERIC, wait_time NUMERIC, synchronization_time NUMERIC,
    idle_time NUMERIC, step TEXT, type TEXT);
CREATE TABLE CommAnalyzerBandwidth (hccl_op_name TEXT, group_name TEXT, transport_type TEXT,
    transit_size NUMERIC, transit_time NUMERIC, bandwidth NUMERIC, large_packet_ratio NUMERIC,
    package_size NUMERIC, count NUMERIC, total_duration NUMERIC, step TEXT, type TEXT);
CREATE TABLE CommAnalyzerMatrix (hccl_op_name TEXT, group_name TEXT, src_rank TEXT, dst_rank TEXT,
    transport_type TEXT, transit_size NUMERIC, transit_time NUMERIC, bandwidth NUMERIC, step TEXT,
    type TEXT, op_name TEXT);
"""
_PROFILER_SCHEMA = """
CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE META_DATA (name TEXT, value TEXT);
CREATE TABLE NPU_INFO (id INTEGER, name TEXT);
CREATE TABLE HOST_INFO (hostUid TEXT, hostName TEXT);
CREATE TABLE RANK_DEVICE_MAP (rankId INTEGER, deviceId INTEGER);
CREATE TABLE STEP_TIME (id INTEGER, startNs INTEGER, endNs INTEGER);
CREATE TABLE TASK (startNs INTEGER, endNs INTEGER, deviceId INTEGER, connectionId INTEGER,
    globalTaskId INTEGER, globalPid INTEGER, taskType INTEGER, contextId INTEGER, streamId INTEGER,
    taskId INTEGER, modelId INTEGER);
CREATE TABLE COMPUTE_TASK_INFO (name INTEGER, globalTaskId INTEGER PRIMARY KEY, blockDim INTEGER,
    mixBlockDim INTEGER, taskType INTEGER, opType INTEGER, inputFormats INTEGER, inputDataTypes INTEGER,
    inputShapes INTEGER, outputFormats INTEGER, outputDataTypes INTEGER, outputShapes INTEGER,
    attrInfo INTEGER);
CREATE TABLE TASK_PMU_INFO (globalTaskId INTEGER, name INTEGER, value NUMERIC);
CREATE TABLE COMMUNICATION_OP (opName INTEGER, startNs INTEGER, endNs INTEGER, connectionId INTEGER,
    groupName INTEGER, opId INTEGER PRIMARY KEY, relay INTEGER, retry INTEGER, dataType INTEGER,
    algType INTEGER, count NUMERIC, opType INTEGER, deviceId INTEGER);
CREATE TABLE COMMUNICATION_TASK_INFO (name INTEGER, globalTaskId INTEGER, taskType INTEGER,
    planeId INTEGER, groupName INTEGER, notifyId INTEGER, rdmaType INTEGER, srcRank INTEGER,
    dstRank INTEGER, transportType INTEGER, size INTEGER, dataType INTEGER, linkType INTEGER, opId INTEGER);
CREATE TABLE MEMORY_RECORD (component INTEGER, timestamp INTEGER, totalAllocated INTEGER,
    totalReserved INTEGER, totalActive INTEGER, streamPtr INTEGER, deviceId INTEGER);
CREATE TABLE PYTORCH_API (startNs TEXT, endNs TEXT, globalTid INTEGER, connectionId INTEGER, name INTEGER,
    sequenceNumber INTEGER, fwdThreadId INTEGER, inputDtypes INTEGER, inputShapes INTEGER,
    callchainId INTEGER, type INTEGER);
CREATE TABLE CONNECTION_IDS (id INTEGER, connectionId INTEGER);
CREATE TABLE ENUM_API_TYPE (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE ENUM_HCCL_DATA_TYPE (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE ENUM_HCCL_LINK_TYPE (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE ENUM_HCCL_TRANSPORT_TYPE (id INTEGER PRIMARY KEY, name TEXT);
"""
_OP, _BFP16, _INVALID = 50_001, 11, 65_535
_LINKS = {"ON_CHIP": 0, "HCCS": 1, "ROCE": 3, "INVALID_TYPE": _INVALID}
_TRANSPORTS = {"SDMA": 0, "RDMA": 1, "LOCAL": 2}
_COUNTERS = (
    *("aic_total_time", "aic_total_cycles", "aic_mac_time", "aic_mac_ratio", "aic_mte2_time"),
    *("aic_mte2_ratio", "aiv_total_time", "aiv_total_cycles", "aiv_vec_time", "aiv_vec_ratio"),
    *("aiv_mte2_time", "aiv_mte2_ratio"),
)
_TIMES = [f"{name} Time(ms)" for name in ("Elapse", "Transit", "Wait", "Synchronization", "Idle")]
_RATE = ("Transit Size(MB)", "Transit Time(ms)", "Bandwidth(GB/s)")


def write_databases(recording: Recording, metadata: Document, folder: Path) -> None:
    _write(folder / "analysis.db", _ANALYSIS_SCHEMA, _analysis_tables(recording))
    if recording.job.detail != "summary":
        path = folder / f"ascend_pytorch_profiler_{recording.rank}.db"
        _write(path, _PROFILER_SCHEMA, _profiler_tables(recording, metadata))


def _write(path: Path, schema: str, tables: Tables) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; {schema}")
        for name, rows in tables.items():
            database.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(rows[0]))})", rows)


def _entries(document: Document) -> Iterator[tuple[list[str], tuple[str, str], Document]]:
    """Each entry's name and group, its step and section, and its content."""
    for step, sections in document.items():
        for section, entries in sections.items():
            yield from ((key.split("@"), (step, section), entries[key]) for key in entries if key != TOTAL)


def _analysis_tables(recording: Recording) -> Tables:
    tables: Tables = defaultdict(list)
    for step, times_us in recording.step_breakdown():
        tables["StepTraceTime"].append((recording.device, step, *times_us))
    for names, place, entry in _entries(operator_summary(recording)):
        times = map(entry["Communication Time Info"].get, ["Start Timestamp(us)", *_TIMES])
        tables["CommAnalyzerTime"].append((*names, *times, *place))
        for transport, block in entry["Communication Bandwidth Info"].items():
            rate = [*map(block.get, _RATE), block["Large Packet Ratio"]]
            for size, uses in block["Size Distribution"].items():
                tables["CommAnalyzerBandwidth"].append((*names, transport, *rate, size, *uses, *place))
    for names, place, entry in _entries(link_summary(recording)):
        for link, cell in entry.items():
            route = *link.split("-"), cell["Transport Type"]
            row = *names, *route, *map(cell.get, _RATE), *place, cell.get("Op Name", "")
            tables["CommAnalyzerMatrix"].append(row)
    return tables


def _profiler_tables(recording: Recording, metadata: Document) -> Tables:
    strings: defaultdict[str, int] = defaultdict(count().__next__)
    tables: Tables = defaultdict(list)
    tables["META_DATA"] = [(name, json.dumps(value)) for name, value in metadata.items()]
    tables["NPU_INFO"] = [(recording.device, "Ascend910B")]
    tables["HOST_INFO"] = [(str(recording.host), recording.host_name)]
    tables["RANK_DEVICE_MAP"] = [(recording.rank, recording.device)]
    tables["STEP_TIME"] = list(recording.steps)
    tables["ENUM_API_TYPE"] = [(_OP, "op")]
    tables["ENUM_HCCL_DATA_TYPE"] = [(_BFP16, "BFP16")]
    tables["ENUM_HCCL_LINK_TYPE"] = [(number, name) for name, number in _LINKS.items()]
    tables["ENUM_HCCL_TRANSPORT_TYPE"] = [(number, name) for name, number in _TRANSPORTS.items()]
    tables["MEMORY_RECORD"] = [
        (strings[component], time_ns, allocated, reserved, allocated, 0, recording.device)
        for time_ns, allocated, reserved in recording.memory()
        for component in ("PTA", "PTA+GE")
    ]
    _add_kernels(recording, strings, tables)
    _add_communication(recording, strings, tables)
    if recording.job.detail == "trace":
        _add_host_ops(recording, strings, tables)
    tables["STRING_IDS"] = [(number, text) for text, number in strings.items()]
    return tables


def _add_task(
    recording: Recording, tables: Tables, span: tuple[int, int], connection: int, kind: int, stream: int
) -> int:
    """Add a device task, and return its id."""
    task = len(tables["TASK"])
    row = *span, recording.device, connection, task, recording.pid, kind, NO_ID, stream, task, NO_ID
    tables["TASK"].append(row)
    return task


def _add_kernels(recording: Recording, strings: Strings, tables: Tables) -> None:
    counter_names, idle = [strings[name] for name in _COUNTERS], (0,) * 6
    for run in recording.kernels:
        kernel = run.kernel
        kind = strings["KERNEL_AICORE" if kernel.on_cube else "KERNEL_AIVEC"]
        task = _add_task(recording, tables, (run.start_ns, run.end_ns), run.id, kind, COMPUTE_STREAM)
        texts = [kernel.core, kernel.type]
        for tensors in (kernel.inputs, kernel.outputs):
            texts += [tensors.formats, tensors.types, f'"{tensors.shapes}"']
        described = [strings[text] for text in (*texts, "N/A")]
        tables["COMPUTE_TASK_INFO"].append((strings[kernel.name], task, kernel.blocks, 0, *described))
        busy = kernel.counters(run.end_ns - run.start_ns)
        counters = zip(counter_names, busy + idle if kernel.on_cube else idle + busy, strict=True)
        tables["TASK_PMU_INFO"] += [(task, name, value) for name, value in counters]


def _add_communication(recording: Recording, strings: Strings, tables: Tables) -> None:
    for run in recording.communication:
        name, group = strings[run.name], strings[run.group.id]
        payload = _BFP16, strings["MESH-RING"], run.message.size_bytes // 2
        row = name, run.start_ns, run.end_ns, run.id, group, run.id, 0, 0, *payload
        tables["COMMUNICATION_OP"].append((*row, strings[f"hcom_{run.message.kind}_"], recording.device))
        for task in tasks(run) if recording.job.detail == "trace" else ():
            kind, span = strings[task.type], (task.start_ns, task.end_ns)
            number = _add_task(recording, tables, span, run.id, kind, COMMUNICATION_STREAM)
            identity = name, number, kind, task.plane, group, 0, _INVALID
            route = run.group.position, task.dst, _TRANSPORTS[task.transport]
            content = task.size_bytes, _BFP16, _LINKS[task.link]
            tables["COMMUNICATION_TASK_INFO"].append((*identity, *route, *content, run.id))


def _add_host_ops(recording: Recording, strings: Strings, tables: Tables) -> None:
    def add(name: str, thread: int, start_ns: int, end_ns: int, connection: int | None = None) -> None:
        row = start_ns, end_ns, recording.pid << 32 | thread, connection, strings[name]
        tables["PYTORCH_API"].append((*row, -1, 0, None, None, None, _OP))

    for step, start_ns, end_ns in recording.steps:
        add(f"ProfilerStep#{step}", recording.pid, start_ns, end_ns)
    for op in host_ops(recording):
        add(op.name, op.thread, op.start_ns, op.end_ns, op.launches.id if op.launches else None)
        if op.launches:
            tables["CONNECTION_IDS"].append((op.launches.id, op.launches.id))
    first_unused = recording.job.steps * len(recording.program)
    for link, ends in enumerate(autograd_links(recording), first_unused):
        tables["CONNECTION_IDS"] += [(run.id, link) for run in ends]
