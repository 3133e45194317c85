"""Records small jobs on a CPU, really makes each fix, and prints the predicted step beside the measured one.

Both are without the profiler. Place and After are the action's places in the plans before and after the fix.
Run nothing else meanwhile.

    python -m benchmarks.accuracy.cpu_fixes [ROUNDS [ACTION...]]
"""

import gc
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset

from benchmarks.accuracy import jobs
from benchmarks.accuracy.fixes import analysed, place_in_plan, priced
from benchmarks.accuracy.timing import Step, in_turns, record, step_us

READING_S = 0.02


def training(
    model: nn.Module,
    rows: int = 128,
    forward: Callable[[torch.Tensor], torch.Tensor] | None = None,
    optimizer: torch.optim.Optimizer | None = None,
) -> Step:
    optimizer, batch = (
        optimizer or torch.optim.SGD(model.parameters(), lr=1e-4),
        torch.randn(rows, jobs.WIDTH),
    )

    def step() -> None:
        (forward or model)(batch).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


class SlowStorage(Dataset):
    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(READING_S)
        return torch.ones(jobs.WIDTH)


def loading(is_fixed: bool) -> Step:
    batches = iter(
        DataLoader(
            SlowStorage(), batch_size=None, num_workers=2 * is_fixed, prefetch_factor=1 if is_fixed else None
        )
    )
    train = training(jobs.blocks(4))
    return lambda: (next(batches), train())


def collecting(is_fixed: bool) -> Step:
    train, kept = training(jobs.blocks(4)), [[] for _ in range(300_000)]
    return lambda: (train(), kept, is_fixed or gc.collect())


def detecting_anomalies(is_fixed: bool) -> Step:
    train = training(jobs.blocks(4))

    def step() -> None:
        with torch.autograd.set_detect_anomaly(not is_fixed):
            train()

    return step


def recomputing(is_fixed: bool) -> Step:
    model = nn.Sequential(jobs.blocks(2), jobs.blocks(2))

    def in_checkpoints(hidden: torch.Tensor) -> torch.Tensor:
        for part in model:
            hidden = checkpoint(part, hidden, use_reentrant=False)
        return hidden

    return training(model, forward=None if is_fixed else in_checkpoints)


def updating(is_fixed: bool) -> Step:
    model = jobs.blocks(12)
    return training(model, 8, optimizer=torch.optim.AdamW(model.parameters(), fused=is_fixed))


def chaining(is_fixed: bool) -> Step:
    """Inference through a written-out RMSNorm and gate."""
    weight, batch = torch.randn(jobs.WIDTH), torch.randn(4096, jobs.WIDTH)

    def forward(hidden: torch.Tensor) -> torch.Tensor:
        hidden = hidden * torch.rsqrt(hidden.pow(2).mean(-1, keepdim=True) + 1e-6) * weight
        return (torch.relu(hidden) * hidden + batch) * 0.5

    return partial(torch.compile(forward) if is_fixed else forward, batch)


JOBS = {
    "loader-workers": loading,
    "less-gc": collecting,
    "no-debug-mode": detecting_anomalies,
    "less-recompute": recomputing,
    "fused-optimizer": updating,
    "compile": chaining,
}


def compare(action: str, rounds: int, folder: Path) -> str:
    steps = [JOBS[action](is_fixed) for is_fixed in (False, True)]
    options = {"record_shapes": True, "with_stack": action == "less-gc"}  # nothing else shows a collection
    before, after = (
        analysed(record(step, folder / f"{action}-{side}.json", **options)) for side, step in enumerate(steps)
    )
    before_us, after_us = in_turns([partial(step_us, step) for step in steps], rounds)
    if (row := priced(before, action)) is None:
        return f"{action:17} was not detected"
    # The recording is one sample of a machine that drifts, so the predicted share is applied to the timed step.
    predicted_us = before_us * row["unprofiled_step_time_us"] / before.info.unprofiled_step_time_us
    return (
        f"{action:17}{place_in_plan(before, action):>6}{before_us / 1e3:9.1f}{predicted_us / 1e3:11.1f}"
        f"{after_us / 1e3:10.1f}{predicted_us / after_us - 1:+7.0%}{place_in_plan(after, action):>7}"
    )


def main(rounds: str = "7", *actions: str) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    print(
        f"{'CPU fix, in ms':17}{'Place':>6}{'Before':>9}{'Predicted':>11}{'Measured':>10}{'Error':>7}{'After':>7}"
    )
    with TemporaryDirectory() as folder:
        for action in actions or JOBS:
            gc.freeze()  # or a collection would walk all of PyTorch
            can_run = action != "compile" or shutil.which("g++")
            print(compare(action, int(rounds), Path(folder)) if can_run else "compile needs g++", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
