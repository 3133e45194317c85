"""Small made-up captures, for the forms that no real sample shows."""

import json
import sqlite3
from contextlib import closing

from reportgen.readers import discover

OUTPUT = "ASCEND_PROFILER_OUTPUT"
STEPS = "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free\n3,10.5,2,1,3,4\n"
KERNEL_HEADER = "Name,Type,Accelerator Core,Start Time(us),Duration(us)\n"
KERNELS = KERNEL_HEADER + "mm,MatMul,AI_CORE,1736412474730135.222\t,5.5\n"
PP_HASH = "3985310405473756128"  # of group_name_19


def write(folder, files):
    """Text as it is, a dict under a `.db` name as tables of rows, and anything else as JSON."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        elif path.suffix == ".db":
            _write_database(path, content)
        else:
            path.write_text(json.dumps(content), encoding="utf-8")
    return folder


def _write_database(path, tables):
    with closing(sqlite3.connect(path)) as database, database:
        for table, (header, *rows) in tables.items():
            columns = [f'"{column}"' for column in header.split()]
            database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)


def read(*paths):
    return [capture for source in discover(paths).sources for capture in source.read()]


def record(start_us, elapse_ms, **traffic_mb):
    return {
        "Communication Time Info": {
            "Start Timestamp(us)": start_us,
            "Elapse Time(ms)": elapse_ms,
            "Wait Time(ms)": 0.001,
        },
        "Communication Bandwidth Info": {
            transport: {"Transit Size(MB)": size, "Transit Time(ms)": 0.5, "Size Distribution": {}}
            for transport, size in traffic_mb.items()
        },
    }


def span(name, pid, tid, ts, dur, **more):
    return {"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": str(ts), "dur": dur, **more}


def process(pid, name):
    return {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": name}}


def lane(pid, tid, name):
    return {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}
