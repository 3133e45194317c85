"""Simulated jobs with known faults, for the tests of the laws."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy.changes import Sample
from reportgen.simulate import HostStall, Job, SlowCompute, SlowLink, write_captures
from tests import traces

ASCEND = {
    "pipeline": Job(layers=1),
    "deep pipeline": Job(tp=1, dp=2, pp=4, layers=1, plain_p2p=True, seed=1),
    "overlapped": Job(tp=2, dp=2, pp=1, layers=1, microbatches=2, overlap=True, steps=3, seed=2),
    "slow rank 5": Job(layers=1, faults=(SlowCompute(5, 1.4),), seed=3),
    "stalled rank 1": Job(tp=2, dp=2, pp=1, layers=1, faults=(HostStall(1, 20_000),), seed=4),
    "slow link": Job(tp=2, dp=2, pp=2, layers=1, faults=(SlowLink(2, 3, 6),), seed=5),
}
GPU = {"gpu pair": [1000, 1000], "gpu, slow rank 2": [1000, 1000, 1500, 1000]}
"""Each rank's microseconds of work in a layer."""
SCRATCH = TemporaryDirectory()


@cache
def sample(name):
    original = Path(SCRATCH.name) / name / "captures"
    if name in ASCEND:
        write_captures(ASCEND[name], original)
    for rank, work in enumerate(works := GPU.get(name, ())):
        traces.write(original / f"rank{rank}.json", _gpu_rank(work, max(works)), rank, len(works))
    return Sample(original, original.parent / "copy")


def _gpu_rank(work, slowest, steps=4, layers=10):
    """The host launches a step's work at once, and then waits for the device."""
    period, events = slowest + 100, []
    length = layers * period + 100
    for step in range(steps):
        begin = 1_000_000_000 + step * length
        events.append(traces.mark(step + 1, begin, length))
        for layer in range(layers):
            at, link = begin + 50 + layer * period, 2 * (step * layers + layer) + 1
            events += [
                traces.launch(begin + 4 * layer + 1, link),
                traces.launch(begin + 4 * layer + 3, link + 1),
                traces.kernel(at, work, "gemm", link),
                traces.kernel(at + work, period - work, traces.NCCL, link + 1),
            ]
        events.append(traces.launch(begin + 45, 10_000 + step, "cudaDeviceSynchronize", length - 90))
    return events
