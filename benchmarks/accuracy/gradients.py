"""Records DDP jobs on CPU over gloo, really makes the change that each needs, and prints predicted beside measured.

Run nothing else meanwhile.

    python -m benchmarks.accuracy.gradients [ROUNDS]
"""

import gc
import os
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch
import torch._dynamo  # the optimizer imports it; here it is loaded once, ahead of the fork
import torch.distributed as dist
from torch import nn
from torch.profiler import ProfilerActivity, profile, schedule

from benchmarks.accuracy import jobs
from reportgen import pipeline
from reportgen.model.settings import Settings
from reportgen.model.tables import results

WORLD, BLOCKS, ROWS, MICRO_BATCHES = 2, 16, 32, 4
BUFFER_ELEMENTS = 8_000_000
ACTIONS = ("no-sync", "no-buffer-broadcast")

Step = Callable[[], None]


def step_of(action: str, *, is_fixed: bool) -> Step:
    """A training step of the job that needs this action, before or after it."""
    layers, count = jobs.blocks(BLOCKS), MICRO_BATCHES if action == "no-sync" else 1
    if action == "no-buffer-broadcast":
        layers.register_buffer("table", torch.ones(BUFFER_ELEMENTS))
    model = nn.parallel.DistributedDataParallel(layers, broadcast_buffers=not is_fixed)
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-4), torch.ones(ROWS, jobs.WIDTH)

    def step() -> None:
        for left in reversed(range(count)):
            with model.no_sync() if is_fixed and left else nullcontext():
                model(batch).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    # DDP rebuilds its buckets in the second step.
    step()
    step()
    return step


def seconds_of(step: Step) -> float:
    dist.barrier()
    began = time.perf_counter()
    step()
    return time.perf_counter() - began


def run_rank(rank: int, action: str, folder: Path, rounds: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=WORLD)
    gc.freeze()
    before, after = step_of(action, is_fixed=False), step_of(action, is_fixed=True)
    with profile(
        activities=[ProfilerActivity.CPU],
        record_shapes=True,
        schedule=schedule(wait=0, warmup=1, active=4, repeat=1),
        on_trace_ready=lambda p: p.export_chrome_trace(str(folder / f"capture/rank{rank}.pt.trace.json")),
    ) as profiler:
        for _ in range(5):
            before()
            profiler.step()
    # In turns, since the machine's speed drifts.
    ratio = median(seconds_of(after) / seconds_of(before) for _ in range(rounds))
    if rank == 0:
        (folder / "ratio").write_text(str(ratio))
    dist.destroy_process_group()


def compared(action: str, folder: Path) -> str:
    run = pipeline.analyse([folder / "capture"], Settings(jobs=1, cache=False), lambda outcomes, _: outcomes)
    what_if, step_ms = run[results.WHAT_IF], run.info.step_time_us / 1e3
    measured_ms = step_ms * float((folder / "ratio").read_text())
    line = f"{action:<20} recorded {step_ms:6.1f} ms, measured after {measured_ms:6.1f}, "
    if (predicted_us := what_if["step_time_us"][what_if["action"] == action]).empty:
        return line + "NOT FOUND"
    predicted_ms = predicted_us.iloc[0] / 1e3
    return line + f"predicted {predicted_ms:6.1f} ({predicted_ms / measured_ms - 1:+.0%})"


def main(rounds: str = "21") -> None:
    with TemporaryDirectory() as scratch:
        folders = {action: Path(scratch, action) for action in ACTIONS}
        for action, folder in folders.items():
            (folder / "capture").mkdir(parents=True)
            arguments = (action, folder, int(rounds))
            torch.multiprocessing.start_processes(run_rank, arguments, WORLD, start_method="fork")
        print(*(compared(action, folder) for action, folder in folders.items()), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
