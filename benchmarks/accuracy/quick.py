"""Whether `--quick` gives the first finding of a full build, on simulated jobs with traces and every kind of fault.

python -m benchmarks.accuracy.quick [FIRST_SEED [COUNT]]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy.simulated import trial_of
from reportgen import pipeline
from reportgen.model.run import Run
from reportgen.model.settings import Settings
from reportgen.simulate import write_captures

MOST_RANKS = 32


def first_finding(run: Run) -> tuple[object, ...]:
    return next(((each.kind, each.ranks, each.cause, each.idle_cause) for each in run.findings), ())


def agrees(seed: int) -> bool:
    trial = trial_of(seed, MOST_RANKS)
    with TemporaryDirectory() as folder:
        write_captures(replace(trial.job, detail="trace"), Path(folder))
        full, quick = (
            pipeline.analyse([Path(folder)], Settings(jobs=1, cache=False, quick=flag), lambda read, _: read)
            for flag in (False, True)
        )
    if not (is_same := first_finding(full) == first_finding(quick)):
        print(
            f"seed {seed}, {trial.family}: {first_finding(full)} in full, {first_finding(quick)} if quick",
            flush=True,
        )
    return is_same


def main(first_seed: int = 3000, count: int = 50) -> None:
    with ProcessPoolExecutor() as pool:
        same = sum(pool.map(agrees, range(first_seed, first_seed + count)))
    print(f"--quick gives the first finding of a full build on {same} of {count} simulated jobs")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
