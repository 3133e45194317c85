"""What it costs to add one simulated run to a small portal and to a large one.

python -m benchmarks.portal [--sizes 50 500]
"""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

import reportgen
from reportgen.model.run import Run
from reportgen.portal import publish
from reportgen.simulate import Job, write_captures
from reportgen.store import saved

RUNS_PER_JOB = 25
LIMIT = 12


def variant(run: Run, report: Path, number: int) -> Path:
    """The run saved again, as another run of one of several jobs."""
    folder = report.with_name(f"run-{number}")
    if not folder.exists():
        folder.mkdir()
        times_us = tuple(time_us + number for time_us in run.info.step_times_us)
        info = msgspec.structs.replace(run.info, name=f"job-{number // RUNS_PER_JOB}", step_times_us=times_us)
        saved.save(msgspec.structs.replace(run, info=info), folder)
        shutil.copyfile(report / "index.html", folder / "index.html")
    return folder


def add_one(run: Path, portal: Path, opened: list[str]) -> tuple[float, int, int]:
    """The seconds taken, the files opened, and how many of those belong to other runs' reports."""
    opened.clear()
    start = time.perf_counter()
    (id_,) = publish([run], portal).added
    seconds = time.perf_counter() - start
    files = [Path(name) for name in opened]
    stored = [file.parts for file in files if {"runs", "report"} <= {*file.parts} and not file.is_dir()]
    return seconds, len(files), sum(id_ not in parts for parts in stored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[50, 500])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    opened: list[str] = []

    def record(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            opened.append(os.fsdecode(arguments[0]))

    sys.addaudithook(record)
    best_seconds, intrusions = [], 0
    with TemporaryDirectory() as scratch:
        captures, report = Path(scratch, "captures"), Path(scratch, "original")
        write_captures(Job(tp=1, dp=2, pp=2), captures)
        run = reportgen.build(captures, report, jobs=1)
        for size in options.sizes:
            portal = Path(scratch, f"portal-{size}")
            runs = [variant(run, report, number) for number in range(size + options.repeats)]
            publish(runs[:size], portal)
            seconds, files, others = zip(
                *(add_one(each, portal, opened) for each in runs[size:]), strict=True
            )
            best_seconds.append(min(seconds))
            intrusions += sum(others)
            print(
                f"{size} runs: {min(seconds):.2f} s, {max(files):,} opens, {sum(others)} of other runs' reports"
            )
    ratio = best_seconds[1] / best_seconds[0]
    print(f"ratio: {ratio:.1f} (at most {LIMIT})")
    sys.exit(ratio > LIMIT or intrusions > 0)


if __name__ == "__main__":
    main()
