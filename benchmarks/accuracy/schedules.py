"""How close the plan comes for more micro-batches and for moved layers.

python -m benchmarks.accuracy.schedules simulated [FIRST_SEED [COUNT]]   against the job simulated that way
python -m benchmarks.accuracy.schedules real FOLDER                      against what `record_schedules` timed
"""

import json
import random
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from reportgen import pipeline
from reportgen.model.run import Run
from reportgen.model.settings import Settings
from reportgen.simulate import HeavyStage, Job, simulate, write_captures

WORLD_SIZES = (8, 16, 32, 64, 128, 256)


class Outcome(NamedTuple):
    job: str
    change: str
    predicted_us: float  # NaN if the plan did not price the change
    measured_us: float

    @property
    def error(self) -> float:
        return self.predicted_us / self.measured_us - 1


def job_of(seed: int) -> Job:
    chance, world = random.Random(seed), WORLD_SIZES[seed % len(WORLD_SIZES)]
    tp, pp = chance.choice([(tp, pp) for tp in (1, 2, 4, 8) for pp in (2, 4, 8) if tp * pp <= world])
    layers, heavy, is_slow = [chance.choice((2, 3))] * pp, chance.randrange(pp), chance.random() < 0.3
    layers[heavy] += 2
    return Job(
        tp=tp,
        pp=pp,
        dp=world // tp // pp,
        microbatches=chance.choice((2, 4, 8)),
        layers_by_stage=tuple(layers),
        faults=(HeavyStage(heavy, 1.3),) * is_slow,
        seed=seed,
        overlap=chance.random() < 0.25,
        prefetch=chance.random() < 0.25,
        plain_p2p=chance.random() < 0.25,
    )


def analysed(folder: Path) -> Run:
    return pipeline.analyse([folder], Settings(jobs=1, cache=False), lambda outcomes, _: outcomes)


def predictions(run: Run) -> dict[str, float]:
    """The step time after each change to the schedule alone."""
    table = run.tables.get("what_if")
    return {
        f"{row.action} {row.setting}": row.step_time_us
        for row in (() if table is None else table.itertuples())
        if row.action in ("more-micro-batches", "move-layers")
    }


def against_the_simulator(job: Job) -> Iterator[Outcome]:
    with TemporaryDirectory() as folder:
        write_captures(job, Path(folder))
        predicted = predictions(analysed(Path(folder)))
    name = f"TP{job.tp} DP{job.dp} PP{job.pp}, {job.microbatches} x {','.join(map(str, job.layers_by_stage))}"
    if not predicted:
        yield Outcome(name, "any", float("nan"), simulate(job).step_time_us)
    for change, predicted_us in predicted.items():
        action, setting = change.split()
        counts = tuple(map(int, setting.split(",")))
        changes = {"layers_by_stage": counts} if action == "move-layers" else {"microbatches": counts[0]}
        yield Outcome(name, change, predicted_us, simulate(replace(job, **changes)).step_time_us)


def against_the_clock(folder: Path) -> Iterator[Outcome]:
    """The changes were timed with no profiler, so each is given as its ratio times the recorded step."""
    run = analysed(folder / "capture")
    for change, ratio in json.loads((folder / "ratios.json").read_text()).items():
        yield Outcome(
            folder.name, change, predictions(run).get(change, float("nan")), ratio * run.info.step_time_us
        )


def summarise(outcomes: Iterable[Outcome], within: float) -> None:
    print(f"{'Job':38}{'Change':30}{'Predicted, ms':>14}{'Measured, ms':>14}{'Error':>8}")
    are_close = []
    for each in outcomes:
        are_close.append(abs(each.error) <= within)
        print(
            f"{each.job:38}{each.change:30}{each.predicted_us / 1e3:14.0f}{each.measured_us / 1e3:14.0f}"
            f"{each.error:+8.1%}{'' if are_close[-1] else '  missed'}"
        )
    print(f"{sum(are_close)} of {len(are_close)} are within {within:.0%}")


def simulated(first_seed: str = "1000", count: str = "12") -> None:
    seeds = range(int(first_seed), int(first_seed) + int(count))
    summarise((each for seed in seeds for each in against_the_simulator(job_of(seed))), 0.05)


def real(root: str) -> None:
    folders = sorted(Path(root).glob("schedule-*"))
    summarise((each for folder in folders for each in against_the_clock(folder)), 0.15)


if __name__ == "__main__":
    {"simulated": simulated, "real": real}[sys.argv[1]](*sys.argv[2:])
