"""How often the diagnosis finds a planted fault, and how close its estimate is. All jobs are simulated.

Each job is written as Ascend captures and read by the ordinary readers. The true saving is the difference
from the same job, with the same noise, simulated without the fault.

    python -m benchmarks.accuracy.simulated [FIRST_SEED [COUNT]]
"""

import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from reportgen import pipeline
from reportgen.model.run import Finding
from reportgen.model.settings import Settings
from reportgen.simulate import (
    Fault,
    HeavyStage,
    HostStall,
    Job,
    SlowCompute,
    SlowHost,
    SlowLink,
    UnevenWork,
    simulate,
    write_captures,
)
from reportgen.simulate.job import RANKS_PER_HOST

FAMILIES = (
    *("healthy", "slow-compute", "host-stall", "slow-link", "heavy-stage"),
    *("healthy", "slow-compute", "uneven-work", "slow-host", "two-culprits"),
)
WORLD_SIZES = {8: 6, 16: 6, 32: 4, 64: 2, 128: 0.7, 256: 0.5}
COSTS = (0.02, 0.03, 0.05, 0.1, 0.2)
SAVING_WITHIN = 0.1
SMALL_SHARE = 0.05


@dataclass(frozen=True)
class Trial:
    family: str
    job: Job
    saving_us: float


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    step_us: float
    findings: tuple[Finding, ...]

    @property
    def yields(self) -> bool:
        """Whether the verdict's rule puts a cost that holds over a third of the step before so small a fault."""
        if not self.trial.job.faults or len(self.findings) < 2:
            return False
        first, second = self.findings[:2]
        small_us = SMALL_SHARE * self.step_us * (2 if self.trial.family == "uneven-work" else 1)
        dominates = first.nature == "general" and first.worth_us > self.step_us / 3
        return dominates and second.worth_us < small_us

    @property
    def found(self) -> tuple[Finding, ...]:
        """The findings from the one that should name the fault."""
        return self.findings[1:] if self.yields else self.findings

    @property
    def is_right(self) -> bool:
        """Whether the first finding has the right kind, place and cause."""
        job = self.trial.job
        if not job.faults:
            return all(each.severity == "note" or each.nature == "general" for each in self.findings)
        if not self.found:
            return False
        first, truths = self.found[0], [_truth(job, fault) for fault in job.faults]
        if len(truths) == 1:
            kind, ranks, cause = truths[0]
            return (first.kind, first.ranks, first.cause) == (kind, ranks, cause)
        # Of two culprits, the first finding may name either or both, and nobody else.
        causes = {ranks[0]: cause for _, ranks, cause in truths}
        return (
            first.kind == "slow-rank"
            and set(first.ranks) <= set(causes)
            and first.cause in map(causes.get, first.ranks)
        )

    @property
    def error(self) -> float | None:
        """The estimate's relative error, for jobs with one slow rank, host or link."""
        if self.trial.family not in ("slow-compute", "host-stall", "slow-host", "slow-link"):
            return None
        estimate_us = self.found[0].saving_us if self.found else None
        return (estimate_us or 0) / self.trial.saving_us - 1


def trial_of(seed: int, most_ranks: int = 256) -> Trial:
    """A random job whose fault costs at least a chosen share of its step."""
    chance, family = random.Random(seed), FAMILIES[seed % len(FAMILIES)]
    while True:
        job = _random_job(chance, seed, most_ranks)
        if family == "healthy":
            return Trial(family, job, 0)
        if not _can_show(job, family):
            continue
        healthy_us, cost, places = simulate(job).step_time_us, chance.choice(COSTS), chance.random()
        for strength in (0.02 * 1.25**power for power in range(32)):
            faulty = replace(job, faults=_faults(job, family, strength, healthy_us, random.Random(places)))
            step_us = simulate(faulty).step_time_us
            if step_us - healthy_us >= cost * step_us:
                return Trial(family, faulty, step_us - healthy_us)


def _random_job(chance: random.Random, seed: int, most_ranks: int) -> Job:
    sizes = {size: weight for size, weight in WORLD_SIZES.items() if size <= most_ranks}
    (world,) = chance.choices(list(sizes), list(sizes.values()))
    tp, pp = chance.choice([(tp, pp) for tp in (1, 2, 4, 8) for pp in (1, 2, 4, 8) if tp * pp * 2 <= world])
    return Job(
        tp=tp,
        pp=pp,
        dp=world // tp // pp,
        steps=chance.choice((2, 3)) + 2 * (seed % 9 == 0),
        microbatches=max(pp, chance.choice((4, 6))),
        layers=chance.choice((1, 2)),
        seed=seed,
        noise=chance.choice((0.005, 0.01, 0.02)),
        clock_skew_s=chance.choice((0, 0.005, 3)),
        overlap=chance.random() < 0.25,
        hidden_barrier=chance.random() < 0.2,
        plain_p2p=chance.random() < 0.25,
        form=chance.choice(("text", "text", "text", "db")),
        prefetch=seed % 7 < 2,
        ragged=seed % 9 == 0,
    )


def _can_show(job: Job, family: str) -> bool:
    # A host that holds whole stages leaves its ranks no healthy peer: it is a heavy stage by any measure.
    return {
        "heavy-stage": job.pp > 1,
        "slow-host": job.tp * job.dp > RANKS_PER_HOST,
        "two-culprits": job.tp * job.dp > 2,
    }.get(family, True)


def _faults(
    job: Job, family: str, strength: float, step_us: float, chance: random.Random
) -> tuple[Fault, ...]:
    rank, other = chance.sample(range(job.world_size), 2)
    stall_us = strength * step_us / job.microbatches
    match family:
        case "slow-compute":
            return (SlowCompute(rank, 1 + strength, kernel=chance.choice(("", "", "MatMul"))),)
        case "host-stall":
            return (HostStall(rank, stall_us),)
        case "heavy-stage":
            return (HeavyStage(chance.randrange(job.pp), 1 + strength),)
        case "uneven-work":
            return (UnevenWork(min(strength, 0.5)),)
        case "slow-host":
            return (SlowHost(chance.randrange(job.hosts), 1 + strength),)
        case "two-culprits":
            return SlowCompute(rank, 1 + strength), chance.choice(
                (SlowCompute(other, 1 + strength), HostStall(other, stall_us / 2))
            )
    stage_size = job.tp * job.dp
    # The next rank along a tensor-parallel ring, a data-parallel ring or the pipeline.
    neighbours = [rank - rank % stage_size + (rank + job.tp) % stage_size]
    neighbours += [rank - rank % job.tp + (rank + 1) % job.tp] * (job.tp > 1)
    neighbours += [rank + stage_size] * (rank + stage_size < job.world_size)
    return (SlowLink(rank, chance.choice(neighbours), 1.5 + 10 * strength),)


def _truth(job: Job, fault: Fault) -> tuple[str, tuple[int, ...], str | None]:
    match fault:
        case SlowCompute():
            return "slow-rank", (fault.rank,), "compute"
        case HostStall():
            return "slow-rank", (fault.rank,), "host"
        case SlowHost():
            return (
                "slow-rank",
                tuple(range(fault.host * RANKS_PER_HOST, (fault.host + 1) * RANKS_PER_HOST)),
                "compute",
            )
        case SlowLink():
            return "slow-link", tuple(sorted((fault.src, fault.dst))), None
        case HeavyStage():
            return "stage-imbalance", tuple(job.stage_ranks(fault.stage)), None
        case UnevenWork():
            return "uneven-work", (), "compute"


def diagnose(trial: Trial) -> Outcome:
    with TemporaryDirectory() as folder:
        write_captures(trial.job, Path(folder))
        run = pipeline.analyse([Path(folder)], Settings(jobs=1, cache=False), lambda outcomes, _: outcomes)
    return Outcome(trial, run.info.step_time_us, run.findings)


def run_seed(seed: int) -> Outcome:
    return diagnose(trial_of(seed))


def summarise(outcomes: list[Outcome]) -> None:
    for outcome in outcomes:
        if not outcome.is_right or abs(outcome.error or 0) > SAVING_WITHIN:
            said = [(finding.kind, finding.ranks[:8], finding.worth()) for finding in outcome.found[:2]]
            print(
                f"missed: {outcome.trial.job}\n  true saving {outcome.trial.saving_us / 1e3:.3g} ms; found {said}"
            )
    print(f"{'Fault':14}{'Jobs':>6}{'Right':>7}{'Of them second':>16}{'Saving within 10%':>19}")
    for family in (*dict.fromkeys(FAMILIES), "all faults"):
        own = [
            each
            for each in outcomes
            if each.trial.family == family or (family == "all faults" and each.trial.job.faults)
        ]
        errors = [each.error for each in own if each.error is not None]
        close = f"{sum(abs(error) <= SAVING_WITHIN for error in errors)} of {len(errors)}" if errors else ""
        second = sum(each.is_right and each.yields for each in own)
        print(f"{family:14}{len(own):6}{sum(each.is_right for each in own):7}{second:16}{close:>19}")
    print("Ranks:", dict(sorted(Counter(each.trial.job.world_size for each in outcomes).items())))


def main(first_seed: int = 1000, count: int = 200) -> None:
    with ProcessPoolExecutor() as pool:
        summarise(list(pool.map(run_seed, range(first_seed, first_seed + count))))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
