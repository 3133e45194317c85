"""The memory that one 4 GB trace takes: a real trace's events, repeated one after another in time.

python -m benchmarks.large_trace [GIGABYTES]      needs REPORTGEN_SAMPLES
"""

import gzip
import os
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks.measure import build_cost, megabytes_in

TRACES = {
    "Ascend": "ascend/text-level2/rank0_ascend_pt/ASCEND_PROFILER_OUTPUT/trace_view.json",
    "Kineto": "kineto/trace_diff/control/control.json.gz",
    "Kineto, nine tenths Python frames": "jobs/sglang-prefill/sglang_Qwen3-8B_prefilldecode.json.gz",
}
COUNTER = re.compile(rb'("ts":"?|"(?:id|correlation)":"?|ProfilerStep#)(\d+)')
"""What must differ between the copies: times, the ids that link events, and step numbers."""


def write_repeated(sample: Path, target: Path, size: float) -> None:
    trace = msgspec.json.decode((gzip.decompress if sample.suffix == ".gz" else bytes)(sample.read_bytes()))
    events = trace if isinstance(trace, list) else trace.pop("traceEvents")
    head, tail = (
        (b"[", b"]") if trace is events else (msgspec.json.encode(trace)[:-1] + b',"traceEvents":[', b"]}")
    )
    text = msgspec.json.encode(events)[1:-1]
    template = COUNTER.sub(rb"\1%d", text.replace(b"%", b"%%"))
    counters = [(int(value), _stride(key)) for key, value in COUNTER.findall(text)]
    with target.open("wb") as file:
        file.write(head + text)
        for copy in range(1, round(size / len(text))):
            file.write(b"," + template % tuple(value + copy * stride for value, stride in counters))
        file.write(tail)


def _stride(key: bytes) -> int:
    return 10 if key.startswith(b"Profiler") else 2_000_000 if key.startswith(b'"ts') else 1_000_000_007


def main(gigabytes: float = 4) -> None:
    if not (samples := os.environ.get("REPORTGEN_SAMPLES")):
        print("Large traces: not measured, as REPORTGEN_SAMPLES is not set")
        return
    for vendor, name in TRACES.items():
        with TemporaryDirectory() as scratch:
            captures, out = Path(scratch, "captures"), Path(scratch, "report")
            plain = captures / Path(name).name.removesuffix(".gz")
            captures.mkdir()
            write_repeated(Path(samples, "data", name), plain, gigabytes * 1e9)
            print(f"{vendor} trace of {megabytes_in(plain):,.0f} MB: {build_cost(captures, out)}", flush=True)
            with plain.open("rb") as source, gzip.open(f"{plain}.gz", "wb", compresslevel=1) as packed:
                shutil.copyfileobj(source, packed, 1 << 24)
            plain.unlink()
            print(f"The same, gzipped: {build_cost(captures, out)}", flush=True)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
