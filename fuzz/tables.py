"""Targets for tables, and for the files that people write: each is read, and analysed where sizes matter."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
import pandas as pd

from reportgen.analysis import experts, fusion, iterations
from reportgen.assemble import assemble
from reportgen.cli.config import load_settings
from reportgen.errors import ReportgenError
from reportgen.files.journal import Reader
from reportgen.model.job import Job
from reportgen.model.settings import ExpertSettings, Settings
from reportgen.readers import discover
from reportgen.readers.ascend import cluster, csv_files
from reportgen.readers.experts.counter import read_counter
from reportgen.readers.experts.json_files import read_deployment, read_logical_count
from reportgen.readers.step_trace import exports
from reportgen.simulate.fusion import dump_text
from reportgen.simulate.iterations import write_iterations

NEXT_FILE = b"\n=====\n"
SETTINGS = Settings(experts=ExpertSettings(ranks=2), fusion={"s0": 64})

KERNELS = '''Step Id,Device_id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes,aic_total_cycles
1,0,matmul,MatMul,AI_CORE,1735689600000010.125\t,1892.921,"""8,64;64,64""",2659547
1,0,hcom_allReduce__271_0_1,hcom_allReduce_,HCCL,1735689600002011.5\t,48.68,N/A,N/A
2,0,加法,Add,AI_VECTOR_CORE,1735689600003012.75\t,6.282,"""8,64""",0
'''
STEPS = """Device_id,Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free,Preparing
0,1,231290.1,420174.26,0.0,420174.26,158558.0,206.25
0,2,231391.4,420075.5,0.0,420075.5,158459.75,207.5
"""
MEMORY = """Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB),Device Type
APP,1735689600000010.44\t,,11925.015625,NPU:0
PTA,1735689600000021.44\t,4304.957,4400.0,NPU:0
"""
CLUSTER_STEPS = """Step,Type,Index,Computing,Communication(Not Overlapped),Free,DP Index,PP Index,TP Index
2,rank,0,75174.57,146614.02,69909.5,0,0,0
2,rank,1,75422.22,151303.54,67860.8,1,0,0
2,stage,"(0, 1)",75422.22,151303.54,69909.5,,,
"""
ITERATIONS = (
    "Device_id,Iteration ID,FP Start(us),BP End(us),Iteration End(us),Iteration Time(us),Model ID,"
    "Reduce Start(us),Reduce Duration(us),Reduce Start(us),Reduce Duration(us)\n"
    "0,1,1735689600000011.5\t,1735689600000061.5\t,1735689600000101.5\t,100,7,1735689600000071.5,5.5,N/A,N/A\n"
    "0,2,N/A,N/A,1735689600000203.5\t,100,7\n"
    "0,3,1735689600000211.5\t,1735689600000261.5\t,1735689600000305.5\t,100,7,1735689600000271.5,5.5\n"
)
TIMELINE = json.dumps(
    [
        {"ph": "M", "name": "thread_name", "tid": 5, "args": {"name": "Model ID:4"}},
        {"ph": "X", "cat": "GetNext Time", "tid": 5, "ts": 8, "dur": 1.5},
        {
            "ph": "X",
            "cat": "Iteration Time",
            "tid": 5,
            "ts": "10",
            "dur": 20,
            "args": {"Iteration ID": 1, "FP Start": 12},
        },
        {"ph": "X", "cat": "Reduce", "tid": 5, "ts": 14.5, "dur": "2", "args": {"Iteration ID": 1}},
    ]
)
COUNTER = "1200,340,56\n78,9100,23\n2400,690,112\n150,18100,48\n"
EXPERT_FILES = {
    "decode_0.csv": COUNTER,
    "decode_1.csv": COUNTER,
    "model_gen_config.json": '{"num_moe_layers": 2, "num_of_experts": 4, "collection_Interval": 8, '
    '"num_dangling_shared_experts": 0}',
    "decode_global_deployment.json": json.dumps(
        {
            "moe_layer_count": 2,
            "layer_list": [
                {
                    "layer_id": layer,
                    "device_list": [{"device_id": n, "device_expert": [2 * n, 2 * n + 1, 0]} for n in (0, 1)],
                }
                for layer in (0, 1)
            ],
        }
    ),
    "load.json": '{"logical_count": [[0, 0, 0, 0], [900, 5, 70, 1], [3, 60, 800, 2]]}',
}
SYMBOLIC_GRAPH = 's0 = graph.create_size("s0")\n' + dump_text("g", (16, 41)).replace(
    "[4096, ", "[Max(s0 * 2, Mod(s0, 3) + 1) ** 2 / Rational(1, 2), "
)
TOML = """name = "run"
steps = "3-7,9"
tags = {team = "infra"}
layout = {algorithm = "megatron", tp = 2}
[thresholds]
high_share = 0.1
reference_gb_per_s = {HCCS = 20}
[experts]
dense_layers = [0, 1]
[fusion]
s0 = 4096
"""
OPERATIONS = pd.DataFrame(
    {"optype": ["forward-compute", "forward-send"], "start_ts": [0.0, 1.0], "duration": 0.5}
    | dict.fromkeys(("rank", "dp_rank", "stage", "step", "seq_id", "mc"), 0)
)


@contextmanager
def written(files: Mapping[str, bytes]) -> Iterator[Path]:
    """A folder with these files, in which a refusal that names its cause is no crash."""
    with tempfile.TemporaryDirectory() as folder, suppress(ReportgenError, msgspec.MsgspecError):
        for name, data in files.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        yield Path(folder)


def read_with(reader: Reader[object], data: bytes) -> None:
    with written({"file": data}) as folder:
        reader(folder / "file", lambda _: None)


def analyse_with(analyse: Callable[[Job], object], files: Mapping[str, bytes]) -> None:
    with written(files) as folder:
        if found := [each for source in discover([folder]).sources for each in source.read()]:
            analyse(assemble([], SETTINGS, found))


def step_export(reader: Reader[object], name: str, data: bytes) -> None:
    read_with(reader, data)
    analyse_with(iterations.analyse, {name: data})


def step_markers(data: bytes) -> None:
    names = (
        "info.json.0",
        "start_info.0",
        "dev_start.log.0",
        "host_start.log.0",
        "data/ts_track.data.0.slice_0",
    )
    files = zip(names, data.split(NEXT_FILE, len(names) - 1), strict=False)
    analyse_with(iterations.analyse, {f"device_0/{name}": part for name, part in files})


def marker_seeds() -> list[bytes]:
    with written({}) as folder:
        write_iterations(folder, 0)
        patterns = ("info.json.0", "start_info.0", "dev_start.log.0", "host_start.log.0", "ts_track.data.0.*")
        return [NEXT_FILE.join(next(folder.rglob(pattern)).read_bytes()[:1200] for pattern in patterns)]


def expert_files(data: bytes) -> None:
    files = dict(zip(EXPERT_FILES, data.split(NEXT_FILE), strict=False))
    read_with(read_counter, files["decode_0.csv"])
    read_with(read_deployment, files.get("decode_global_deployment.json", b""))
    read_with(read_logical_count, files.get("load.json", b""))
    analyse_with(experts.analyse, files)


def expert_seeds() -> list[bytes]:
    parts = [text.encode() for text in EXPERT_FILES.values()]
    return [NEXT_FILE.join(parts[:count]) for count in (1, 3, 5)]


def graph_dump(data: bytes) -> None:
    analyse_with(fusion.analyse, {"py_code_g.py": data})


def operations_meta(data: bytes) -> None:
    with written({"meta-a.yaml": data, "trace-a.parquet": OPERATIONS.to_parquet()}) as folder:
        list(discover([folder]).sources[0].read())


def settings(data: bytes) -> None:
    with written({"settings.toml": data}) as folder:
        load_settings(folder / "settings.toml", layout={"dp": 2}, tags={"a": "b"})


def saved_ways(text: str) -> list[bytes]:
    semicolons = text.replace(",", ";").replace(".", ",")
    return [
        text.encode(),
        f"Title\n\n{semicolons}".encode("gbk"),
        text.replace("\n", "\r\n").encode("utf-16"),
    ]


def texts(*seeds: str) -> Callable[[], list[bytes]]:
    return lambda: [seed.encode() for seed in seeds]


TARGETS: dict[str, tuple[Callable[[bytes], None], Callable[[], list[bytes]]]] = {
    "kernel-csv": (partial(read_with, csv_files.read_kernels), partial(saved_ways, KERNELS)),
    "step-csv": (partial(read_with, csv_files.read_steps), partial(saved_ways, STEPS)),
    "memory-csv": (partial(read_with, csv_files.read_memory), partial(saved_ways, MEMORY)),
    "cluster-csv": (partial(read_with, cluster.read_csv_steps), partial(saved_ways, CLUSTER_STEPS)),
    "iteration-csv": (
        partial(step_export, exports.read_table, "step_trace.csv"),
        partial(saved_ways, ITERATIONS),
    ),
    "iteration-timeline": (partial(step_export, exports.read_timeline, "step_trace.json"), texts(TIMELINE)),
    "iteration-markers": (step_markers, marker_seeds),
    "experts": (expert_files, expert_seeds),
    "graph-dump": (graph_dump, texts(dump_text("g", (16, 41)), SYMBOLIC_GRAPH)),
    "operations-meta": (operations_meta, texts("dp_size: 4\npp_size: 2\ntp_size: 8\n")),
    "settings": (settings, texts(TOML)),
}
