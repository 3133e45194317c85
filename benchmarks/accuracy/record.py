"""Records real PyTorch jobs on CPU over gloo, each once healthy and once with a planted fault.

The ranks time their own steps, so the true saving owes nothing to reportgen. Run nothing else meanwhile.

    python -m benchmarks.accuracy.record FOLDER [FIRST_SEED [COUNT]]
"""

import gc
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch
import torch._dynamo  # the optimizer imports it; here it is loaded once, ahead of the fork
import torch.distributed as dist
from torch import nn
from torch.profiler import ProfilerActivity, profile, schedule
from torch.utils.data import DataLoader, IterableDataset

from benchmarks.accuracy import jobs
from benchmarks.accuracy.plans import PIPELINES, RECORDED_STEPS, WARM_UP_STEPS, Plan, plan_of

GARBAGE_LISTS = 1_000_000


class Batches(IterableDataset):
    def __init__(self, stall_s: float, steps: tuple[int, ...]) -> None:
        self.stall_s, self.steps = stall_s, steps

    def __iter__(self) -> Iterator[torch.Tensor]:
        for step in range(RECORDED_STEPS.stop):
            time.sleep(self.stall_s if step in self.steps else 0)
            yield torch.ones(jobs.ROWS, jobs.WIDTH)


def train(plan: Plan, fault: str | None, delay_s: float, out: Path) -> list[float]:
    """Profiles this rank, with a fault that costs it about `delay_s` a step. Returns each step's seconds."""
    model = jobs.blocks(jobs.BLOCKS * (1 + round(plan.strength) if fault == "heavy" else 1))
    if fault == "compute":
        _add_matmuls(model, delay_s / _calls_in_a_step(plan))
    if fault == "backward":
        stall_s = delay_s / _calls_in_a_step(plan)
        model[2][1].register_full_backward_hook(lambda *_: time.sleep(stall_s))
    garbage = [[] for _ in range(GARBAGE_LISTS if fault == "gc" else 0)]
    collections = max(round(delay_s / _seconds_of(gc.collect)), 1) if garbage else 0
    stalled = {"loader": tuple(range(RECORDED_STEPS.stop)), "some-steps": plan.steps}.get(fault, ())
    batches = iter(DataLoader(Batches(delay_s, stalled), batch_size=None))
    run_passes = jobs.distribute(plan.framework, model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    seconds = []
    with profile(
        activities=[ProfilerActivity.CPU],
        record_shapes=True,
        with_stack=plan.fault == "gc",  # nothing else shows a collection
        schedule=schedule(wait=WARM_UP_STEPS - 1, warmup=1, active=len(RECORDED_STEPS), repeat=1),
        on_trace_ready=lambda p: p.export_chrome_trace(str(out / f"rank{dist.get_rank()}.pt.trace.json.gz")),
    ) as profiler:
        for _ in range(RECORDED_STEPS.stop):
            began = time.perf_counter()
            run_passes(next(batches))
            for _ in range(collections):
                gc.collect()
            optimizer.step()
            optimizer.zero_grad()
            seconds.append(time.perf_counter() - began)
            profiler.step()
    return seconds


def _calls_in_a_step(plan: Plan) -> int:
    return jobs.microbatches(plan.world) if plan.framework in PIPELINES else 1


def _add_matmuls(model: nn.Sequential, seconds: float) -> None:
    """Makes a forward pass of the model compute for about this much longer, spread over its blocks."""
    square = torch.ones(jobs.WIDTH, jobs.WIDTH)
    count = max(round(seconds / len(model) / _seconds_of(lambda: square @ square)), 1)

    def multiply(*_: object) -> None:
        for _ in range(count):
            square @ square

    for block in model:
        block[1].register_forward_hook(multiply)


def _seconds_of(call: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def run_rank(rank: int, plan: Plan, folder: Path, store: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # a deep stage's tiny gradients would slow the stages before it
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=plan.world)
    # The collector would otherwise walk all of PyTorch in some step, and plant a fault of its own.
    gc.freeze()
    healthy = train(plan, None, 0, folder / "healthy")
    dist.barrier()
    delay_s = plan.strength * median(healthy[WARM_UP_STEPS:])
    faulty = train(plan, plan.fault if rank == plan.culprit else None, delay_s, folder / "faulty")
    times = [None] * plan.world
    dist.all_gather_object(times, {"healthy": healthy, "faulty": faulty})
    if rank == 0:
        (folder / "truth.json").write_text(json.dumps({"plan": asdict(plan), "seconds": times}))
    dist.destroy_process_group()


def record(seed: int, root: Path) -> None:
    plan = plan_of(seed)
    folder = root / f"{seed}-{plan.name}"
    for side in ("healthy", "faulty"):
        (folder / side).mkdir(parents=True)
    with TemporaryDirectory() as scratch:
        # Forked ranks need not import PyTorch again, which takes longer than the job.
        arguments = (plan, folder, f"{scratch}/store")
        torch.multiprocessing.start_processes(run_rank, arguments, plan.world, start_method="fork")


def main(root: str, first_seed: str = "1000", count: str = "45") -> None:
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        record(seed, Path(root))


if __name__ == "__main__":
    main(*sys.argv[1:])
