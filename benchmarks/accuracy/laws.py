"""Changes every capture under $REPORTGEN_SAMPLES/data, and prints each result that breaks one of these laws:

- a hole accuses nobody;
- the ranks' numbers and the files' order do not matter;
- the step marks of a capture of one step do not matter;
- no time vanishes: host work that is added to a step makes it as much longer.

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
SAME_WITHIN = 0.02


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


def _unmark(sample: Sample, chance: Random) -> Iterator[str]:
    whole = sample.whole
    unmarked = sample.damaged(sample.files(*TRACES), changes.remove_step_marks, chance)
    before_us, after_us = (run.info.step_time_us or 0 for run in (whole, unmarked))
    if abs(after_us - before_us) > SAME_WITHIN * before_us:
        yield f"the step goes from {before_us / 1e3:.4g} to {after_us / 1e3:.4g} ms"
    before, after = ([(each.kind, each.ranks) for each in run.findings[:1]] for run in (whole, unmarked))
    if before != after:
        yield f"the first finding goes from {before} to {after}"


def _add_host_work(sample: Sample, chance: Random) -> Iterator[str]:
    before_us = sum(sample.whole.info.step_times_us)
    added_us = before_us * chance.uniform(0.2, 1)
    longer = sample.damaged(sample.files(*TRACES), partial(changes.add_host_work, added_us), chance)
    if (grown_us := sum(longer.info.step_times_us) - before_us) < (1 - SAME_WITHIN) * added_us:
        yield f"{added_us / 1e3:.4g} ms were added, and the steps grew by {grown_us / 1e3:.4g} ms"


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
        if all(len(each.step_marks) and each.serving_steps.empty for each in sample.captures):
            trials["add host work"] = _add_host_work
            if all(len(each.step_marks) == 1 for each in sample.captures):
                trials["remove marks"] = _unmark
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
            for seed in range(1 if trial is _unmark else examples):
                try:
                    broken = list(trial(sample, Random(f"{folder.name} {name} {seed}")))
                except ReportgenError:
                    broken = []  # a refusal accuses nobody
                tally.update({"examples": 1, "broken": bool(broken)})
                for line in broken:
                    print(f"{folder.parent.name}/{folder.name}, {name} #{seed}: {line}", flush=True)
    tally["captures"] += bool(sample.digests)
    print(f"{folder.name}: done, {tally['examples']} examples so far", file=sys.stderr)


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
