"""The memory that a long serving trace takes. It is simulated, and each step has an annotation of its own.

python -m benchmarks.serving_steps [STEPS]
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import build_cost, megabytes_in

LIMIT_MB = 600
STEP_US = 1000
KERNELS = ("gemm", "flash_fwd_kernel", "rms_norm_kernel", "act_and_mul_kernel")


def step_events(step: int) -> Iterator[dict[str, object]]:
    """One decode step. vLLM's annotation holds the length of the cache, which differs every time."""

    def event(category: str, name: str, at_us: int, duration_us: int, **args: int) -> dict[str, object]:
        times = {"ts": 1_000_000 + step * STEP_US + at_us, "dur": duration_us}
        thread = 7 if category == "kernel" else 1
        return {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": thread, **times, "args": args}

    generation = f"generation_8(sq8sk{800 + 8 * step}sqsq8sqsk{800 + 8 * step})"
    yield event("user_annotation", f"execute_8_context_0(sq0sk0sqsq0sqsk0)_{generation}", 0, 950)
    for place, name in enumerate(KERNELS):
        at_us, link = 10 + 200 * place, 1 + step * len(KERNELS) + place
        yield event("cpu_op", f"vllm::{name}", at_us, 30)
        yield event("cuda_runtime", "cudaLaunchKernel", at_us + 5, 10, correlation=link)
        yield event("kernel", name, at_us + 20, 180, correlation=link, device=0, stream=7)


def write_trace(path: Path, steps: int) -> None:
    """A step at a time, as a child process starts from its parent's peak memory."""
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [')
        for step in range(steps):
            file.write(("," if step else "") + json.dumps(list(step_events(step)))[1:-1])
        file.write("]}")


def main(steps: int = 20_000) -> None:
    with TemporaryDirectory() as scratch:
        trace = Path(scratch, "serving.pt.trace.json")
        write_trace(trace, steps)
        cost = build_cost(trace, Path(scratch, "report"))
        print(f"{steps:,} serving steps in {megabytes_in(trace):,.0f} MB: {cost}", flush=True)
    if cost.megabytes > LIMIT_MB:
        sys.exit(f"That is over the limit of {LIMIT_MB} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
