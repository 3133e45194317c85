"""Small Kineto traces of a job that computes and reduces in turn. Times are in microseconds."""

import json

from reportgen import pipeline
from reportgen.model.settings import Settings
from reportgen.store.languages import in_english

BASE_NS = 1_700_000_000_000_000_000
NCCL = "ncclDevKernel_AllReduce_Sum_bf16"


def event(cat, name, ts, dur, tid=1, args=None, pid=None, **more):
    return {
        "ph": "X",
        "cat": cat,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": ts,
        "dur": dur,
        "args": (args or {}) | more,
    }


def kernel(ts, dur, name="add", link=None, args=None, device=0):
    return event("kernel", name, ts, dur, 7, args, device=device, correlation=link)


def launch(ts, link, name="cudaLaunchKernel", dur=1):
    return event("cuda_runtime", name, ts, dur, correlation=link)


def mark(step, ts, dur=100, pid=None):
    return event("user_annotation", f"ProfilerStep#{step}", ts, dur, pid=pid)


def write(path, events, rank=0, world=1, base=BASE_NS, header=None, **distributed):
    trace = {"schemaVersion": 1, "traceEvents": events, "baseTimeNanoseconds": base, **(header or {})}
    if rank is not None:
        trace["distributedInfo"] = {"rank": rank, "world_size": world, **distributed}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(trace))


def window(
    start, steps, *, pid=None, device=0, work=1000, slowest=None, marked=True, reduction=NCCL, layers=4
):
    """Each layer computes for `work`, waits for a peer that needs `slowest`, and then reduces for 100."""
    period = (slowest or work) + 100
    events = [event("cpu_op", "aten::empty", start, 1, pid=pid)]
    for place, step in enumerate(steps):
        begin = start + place * layers * period
        events += [mark(step, begin, layers * period, pid)] if marked else []
        for at in range(begin, begin + layers * period, period):
            events += [
                kernel(at, work, "gemm", device=device),
                kernel(at + work, period - work, reduction, device=device),
            ]
    return events


def analysed(*paths, **settings):
    return in_english(pipeline.analyse(paths, Settings(jobs=1, **settings), lambda outcomes, _: outcomes))
