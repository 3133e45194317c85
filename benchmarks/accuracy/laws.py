"""Makes holes in every capture under $REPORTGEN_SAMPLES/data, renames its ranks, and prints each broken law.

    python -m benchmarks.accuracy.laws [EXAMPLES [PATTERN...]]

Each kind of change is made EXAMPLES times. A pattern such as "jobs/*" chooses captures. The smallest come first.
A lesser real fault may surface once a greater one is gone, so what is printed needs a reader's judgement.
"""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.accuracy import changes
from benchmarks.accuracy.changes import Sample, accusations, differences
from reportgen.errors import ReportgenError

Trial = Callable[[Sample, Random], Iterator[str]]
TIMED = ("*.csv", "*.json", "*.gz", "*.db")
TRACES = ("*.json", "*.json.gz")


def _remove_ranks(sample: Sample, chance: Random) -> Iterator[str]:
    ranks = sample.whole.info.ranks
    gone = sorted(chance.sample(ranks, chance.choice((1, chance.randrange(1, len(ranks))))))
    return (f"without {gone}: {each}" for each in accusations(sample.whole, sample.without(gone)))


def _damage(
    damage: changes.Damage, patterns: tuple[str, ...], sample: Sample, chance: Random
) -> Iterator[str]:
    path = chance.choice(sample.files(*patterns))
    holed = sample.damaged([path], damage, chance)
    witness = "" if any(each.loss for each in holed.warnings) else ", with no warning of a loss"
    return (f"{path.name[-40:]}{witness}: {each}" for each in accusations(sample.whole, holed))


def _reorder(sample: Sample, chance: Random) -> Iterator[str]:
    return differences(sample.whole, sample.reordered(chance), {})


def _renumber(sample: Sample, chance: Random) -> Iterator[str]:
    numbers = changes.numbers_keeping_the_layout(sample, chance)
    return differences(sample.whole, sample.renumbered(numbers), numbers)


def trials_of(sample: Sample) -> dict[str, Trial]:
    trials: dict[str, Trial] = {}
    if sample.files(*TIMED):
        trials["cut at a byte"] = partial(_damage, changes.cut_at_a_byte, TIMED)
    if sample.files("*.csv"):
        trials["cut at a line"] = partial(_damage, changes.cut_at_a_line, ("*.csv",))
    if sample.files("kernel_details.csv"):
        trials["drop rows"] = partial(_damage, changes.drop_rows, ("kernel_details.csv",))
    if sample.digests[0].origin.platform == "gpu" and sample.files(*TRACES):
        trials["drop events"] = partial(_damage, changes.drop_device_events, TRACES)
        trials["times of 0"] = partial(_damage, changes.zero_device_events, TRACES)
    if len(sample.whole.info.ranks) > 1:
        trials["reorder"] = _reorder
        if all(each.origin.rank is not None for each in sample.digests):
            trials["remove ranks"] = _remove_ranks
            # Without a layout, the order of the ranks is what tells the stages apart.
            if sample.job.resolution.layout or "stage_work" not in sample.whole.tables:
                trials["renumber"] = _renumber
    return trials


def check(folder: Path, examples: int, tally: Counter[str]) -> None:
    with TemporaryDirectory() as scratch:
        try:
            sample = Sample(folder, Path(scratch))
        except ReportgenError:
            return
        for name, trial in trials_of(sample).items() if sample.digests else ():
            for seed in range(examples):
                try:
                    broken = list(trial(sample, Random(f"{folder.name} {name} {seed}")))
                except ReportgenError:
                    broken = []  # a refusal accuses nobody
                tally.update({"examples": 1, "broken": bool(broken)})
                for line in broken:
                    print(f"{folder.parent.name}/{folder.name}, {name} #{seed}: {line}", flush=True)
    tally["captures"] += bool(sample.digests)


def main(examples: str = "20", *patterns: str) -> None:
    data = Path(os.environ["REPORTGEN_SAMPLES"]) / "data"
    folders = {path for pattern in patterns or ("*/*",) for path in data.glob(pattern) if path.is_dir()}
    tally: Counter[str] = Counter()
    try:
        for folder in sorted(folders, key=lambda each: sum(file.stat().st_size for file in each.rglob("*"))):
            check(folder, int(examples), tally)
    finally:
        print(
            f"{tally['broken']} of {tally['examples']} examples broke a law, in {tally['captures']} captures."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
