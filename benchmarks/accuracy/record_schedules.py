"""Records real pipelines on CPU over gloo, then really makes each change and times it. Run nothing else meanwhile.

python -m benchmarks.accuracy.record_schedules FOLDER [ROUNDS]
"""

import gc
import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch
import torch._dynamo  # the optimizer imports it; here it is loaded once, ahead of the fork
import torch.distributed as dist
from torch.profiler import ProfilerActivity, profile, schedule

from benchmarks.accuracy import jobs
from benchmarks.accuracy.plans import PIPELINES
from benchmarks.accuracy.schedules import analysed, predictions

WORLD, MICRO_BATCHES, ROWS = 2, 4, 128
UNEVEN = (6, 14)
EVEN = "move-layers 10,10"
"""Timed if the plan names no split, so that the miss is reported."""


def step_of(framework: str, micro_batches: int, layers: tuple[int, ...]) -> Callable[[], None]:
    model = jobs.blocks(layers[dist.get_rank()])
    run_passes = jobs.pipeline(framework, model, micro_batches)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch = torch.ones(micro_batches * ROWS, jobs.WIDTH)

    def step() -> None:
        run_passes(batch)
        optimizer.step()
        optimizer.zero_grad()

    step()
    return step


def seconds_of(step: Callable[[], None]) -> float:
    """Of the second of two steps, as the first stage may begin a step before the last has ended the one before."""
    dist.barrier()
    step()
    began = time.perf_counter()
    step()
    return time.perf_counter() - began


def run_rank(rank: int, framework: str, folder: Path, store: str, rounds: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=WORLD)
    gc.freeze()
    steps = {"recorded": step_of(framework, MICRO_BATCHES, UNEVEN)}
    with profile(
        activities=[ProfilerActivity.CPU],
        record_shapes=True,
        schedule=schedule(wait=1, warmup=1, active=4, repeat=1),
        on_trace_ready=lambda p: p.export_chrome_trace(str(folder / f"capture/rank{rank}.pt.trace.json.gz")),
    ) as profiler:
        for _ in range(6):
            steps["recorded"]()
            profiler.step()
    dist.barrier()
    planned = [list(predictions(analysed(folder / "capture"))) if rank == 0 else None]
    dist.broadcast_object_list(planned)
    steps[f"more-micro-batches {2 * MICRO_BATCHES}"] = step_of(framework, 2 * MICRO_BATCHES, UNEVEN)
    move = next((each for each in planned[0] if re.fullmatch(r"move-layers [\d,]+", each)), EVEN)
    steps[move] = step_of(framework, MICRO_BATCHES, tuple(map(int, move.split()[1].split(","))))
    # In turns, since the machine's speed drifts.
    turns = [{name: seconds_of(step) for name, step in steps.items()} for _ in range(rounds)]
    if rank == 0:
        ratios = {name: median(turn[name] / turn["recorded"] for turn in turns) for name in list(steps)[1:]}
        (folder / "ratios.json").write_text(json.dumps(ratios))
    dist.destroy_process_group()


def main(root: str, rounds: str = "11") -> None:
    for framework in PIPELINES:
        folder = Path(root, f"schedule-{framework}")
        (folder / "capture").mkdir(parents=True)
        with TemporaryDirectory() as scratch:
            arguments = (framework, folder, f"{scratch}/store", int(rounds))
            torch.multiprocessing.start_processes(run_rank, arguments, WORLD, start_method="fork")


if __name__ == "__main__":
    main(*sys.argv[1:])
