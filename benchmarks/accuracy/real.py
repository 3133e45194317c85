"""Scores the diagnosis on the real jobs that `record` wrote. They ran on CPUs.

python -m benchmarks.accuracy.real FOLDER
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.accuracy.plans import FAULTS, FRAMEWORKS, PIPELINES, Plan
from reportgen import pipeline
from reportgen.model.run import Run
from reportgen.model.settings import Settings

SAVING_WITHIN = 0.15
IDLE_CAUSES = {"loader": "data-loading", "some-steps": "data-loading", "gc": "gc"}


@dataclass(frozen=True)
class Outcome:
    name: str
    plan: Plan
    said: str
    is_right: bool
    is_all_clear: bool
    idle_cause: str | None
    true_saving_us: float
    saving_us: float | None
    blames_when_healthy: bool

    @property
    def is_close(self) -> bool:
        return abs((self.saving_us or 0) / self.true_saving_us - 1) <= SAVING_WITHIN


def right_answers(plan: Plan) -> set[tuple[str, str | None]]:
    """The kinds and causes that are true of the fault.

    A stall inside an autograd operator is computing to the profiler, and a stall to its author. A stage with
    one rank has no peer, so slow computing there is a heavy stage.
    """
    on_host = {("slow-rank", "host")}
    computing = {("stage-imbalance", None) if plan.framework in PIPELINES else ("slow-rank", "compute")}
    return {"compute": computing, "heavy": computing, "backward": computing | on_host}.get(
        plan.fault, on_host
    )


def score(folder: Path) -> Outcome:
    truth = json.loads((folder / "truth.json").read_text())
    plan, faulty, healthy = Plan(**truth["plan"]), _analysed(folder / "faulty"), _analysed(folder / "healthy")

    def step_us(side: str) -> float:
        return 1e6 * fmean(rank[side][step] for rank in truth["seconds"] for step in faulty.info.steps)

    first = faulty.findings[0]
    return Outcome(
        name=folder.name,
        plan=plan,
        said=first.title,
        is_right=(first.kind, first.cause) in right_answers(plan) and first.ranks == (plan.culprit,),
        is_all_clear=any(word in f"{faulty.verdict}" for word in ("balanced", "healthy", "no one rank")),
        idle_cause=first.idle_cause,
        true_saving_us=step_us("faulty") - step_us("healthy"),
        saving_us=first.saving_us,
        blames_when_healthy=any(finding.kind == "slow-rank" for finding in healthy.findings),
    )


def _analysed(folder: Path) -> Run:
    return pipeline.analyse([folder], Settings(jobs=1, cache=False), lambda outcomes, _: outcomes)


def summarise(outcomes: list[Outcome]) -> None:
    for each in outcomes:
        if not (each.is_right and each.is_close):
            saving = f"{each.saving_us / 1e3:.0f} ms" if each.saving_us else "none"
            print(
                f"missed: {each.name}: {each.said} Saving {saving}, measured {each.true_saving_us / 1e3:.0f} ms"
            )
        if each.blames_when_healthy:
            print(f"blamed a rank of the healthy job: {each.name}")
    print(
        f"{'Real, on CPUs':14}{'Jobs':>6}{'Right':>7}{'Saving within 15%':>19}{'All-clear':>11}{'Healthy blamed':>16}"
    )
    for name in (*FAULTS, *FRAMEWORKS, "all"):
        own = [each for each in outcomes if name in (each.plan.fault, each.plan.framework, "all")]
        right, close, clear, blamed = (
            sum(getattr(each, measure) for each in own)
            for measure in ("is_right", "is_close", "is_all_clear", "blames_when_healthy")
        )
        print(f"{name:14}{len(own):6}{right:7}{close:19}{clear:11}{blamed:16}")
    causes = [
        each.idle_cause == IDLE_CAUSES[each.plan.fault] for each in outcomes if each.plan.fault in IDLE_CAUSES
    ]
    print(f"The cause of a planted host fault is right in {sum(causes)} of {len(causes)}")


def main(root: str) -> None:
    with ProcessPoolExecutor() as pool:
        summarise(list(pool.map(score, sorted(truth.parent for truth in Path(root).glob("*/truth.json")))))


if __name__ == "__main__":
    main(*sys.argv[1:])
