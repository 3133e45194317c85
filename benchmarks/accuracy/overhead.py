"""Fits what the profiler costs for each operator, frame and memory event, on CPU jobs that are timed both ways.

The figures belong in reportgen/plan/overhead.py. Run nothing else meanwhile.

    python -m benchmarks.accuracy.overhead [ROUNDS]
"""

import json
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

from benchmarks.accuracy.timing import STEPS, Step, in_turns, record, step_us
from reportgen.plan import overhead

WIDTH = 16
"""So narrow that nearly all of a step is the host's work."""
OPTIONS = (
    {},
    {"record_shapes": True},
    {"record_shapes": True, "with_stack": True},
    {"record_shapes": True, "profile_memory": True},
)


def small_jobs() -> dict[str, Step]:
    mlp = nn.Sequential(*(part for _ in range(20) for part in (nn.Linear(WIDTH, WIDTH), nn.ReLU())))
    layers = nn.Sequential(*(nn.TransformerEncoderLayer(WIDTH, 2, WIDTH) for _ in range(3)))
    batch = torch.randn(4, 2, WIDTH)

    def train(model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        model(batch).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return {
        "MLP": partial(train, mlp, torch.optim.SGD(mlp.parameters(), lr=1e-4)),
        "transformer": partial(train, layers, torch.optim.AdamW(layers.parameters())),
        "inference": torch.no_grad()(lambda: [mlp(batch) for _ in range(4)]),
    }


def profiled_us(step: Step, options: dict[str, bool]) -> float:
    with profile(activities=[ProfilerActivity.CPU], **options):
        return step_us(step)


def events_in_a_step(trace: Path) -> list[float]:
    events = json.loads(trace.read_text())["traceEvents"]
    counts = Counter("memory" if event.get("name") == "[memory]" else event.get("cat") for event in events)
    operators = counts["cpu_op"] + counts["user_annotation"]
    return [count / STEPS for count in (operators, counts["python_function"], counts["memory"])]


def main(rounds: str = "15") -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    names, counts, times_us = [], [], []
    with TemporaryDirectory() as folder:
        for name, step in small_jobs().items():
            measures = [partial(step_us, step), *(partial(profiled_us, step, each) for each in OPTIONS)]
            plain_us, *profiled = in_turns(measures, int(rounds))
            for options, time_us in zip(OPTIONS, profiled, strict=True):
                names.append(" ".join((name, *options)))
                counts.append(events_in_a_step(record(step, Path(folder, f"{len(names)}.json"), **options)))
                times_us.append((plain_us, time_us))
    events, (plain, profiled) = np.array(counts), np.array(times_us).T
    fitted = np.linalg.lstsq(events / plain[:, None], profiled / plain - 1)[0]
    in_use = np.array([overhead.OPERATOR_US, overhead.FRAME_US, overhead.MEMORY_EVENT_US])
    print(f"{'Step, in µs':42}{'Profiled':>9}{'Unprofiled':>12}{'As fitted':>11}{'As in use':>11}")
    for name, own, plain_us, time_us in zip(names, events, plain, profiled, strict=True):
        print(
            f"{name:42}{time_us:9.0f}{plain_us:12.0f}{time_us - own @ fitted:11.0f}{time_us - own @ in_use:11.0f}"
        )
    for label, costs_us in (("Fitted", fitted), ("In use", in_use)):
        print("{}: {:.2f} µs an operator, {:.2f} a frame, {:.2f} a memory event".format(label, *costs_us))


if __name__ == "__main__":
    main(*sys.argv[1:])
