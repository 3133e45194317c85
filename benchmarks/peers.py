"""A whole `reportgen build` beside msprof-analyze and HolisticTraceAnalysis, on the same files in one run.

Each peer is installed from PyPI into its own environment under .cache/. The Ascend jobs are simulated. The
Kineto ranks are copies of a real trace. They and the four real ranks need REPORTGEN_SAMPLES.
"""

import gzip
import os
import re
import subprocess
import venv
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import IMPORTING, build_command, in_turns, median, megabytes_in, ratio
from reportgen.simulate import Job, write_captures

ENVIRONMENTS = Path(__file__).parent.parent / ".cache" / "peers"
TRACED = Job(tp=8, dp=4, pp=4, microbatches=8, layers=4, detail="trace")
ASCEND_RACES = (  # the work, the job, and the targets of a full and a quick build
    ("128 ranks with traces", TRACED, 1.2, 4),
    ("128 ranks as databases", replace(TRACED, form="db"), 1, 2),
    ("256 text ranks with kernel lists", replace(TRACED, dp=8, steps=2, detail="kernels"), 4, None),
)
KINETO_TARGET, IMPORTS_TARGET = 8, 4
KINETO_RANKS = 16
HTA_WORK = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
assert len(analysis.get_temporal_breakdown(visualize=False)) == int(sys.argv[2])
analysis.get_comm_comp_overlap(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
"""


def installed(package: str, *others: str) -> tuple[Path, str]:
    """The peer's bin folder, and its name with its version."""
    folder = ENVIRONMENTS / package
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--compile", package, *others], check=True)
    query = f"from importlib.metadata import version; print(version({package!r}))"
    return python.parent, f"{package} {subprocess.check_output([python, '-c', query], text=True).strip()}"


def race(
    peer: str, command: Sequence[object], captures: Path, entrants: dict[str, tuple[float, list[str]]]
) -> None:
    """Prints a row for each of our builds, which are given by name with their targets and flags."""
    builds = [build_command(captures, captures.with_name("report"), *flags) for _, flags in entrants.values()]
    theirs, *ours = in_turns(command, *builds)
    for (work, (target, _)), costs in zip(entrants.items(), ours, strict=True):
        row(work, peer, median(costs), median(theirs), f"{ratio(theirs, costs)} times as fast", target)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ascend(work: str, job: Job, target: float, quick_target: float | None, scratch: Path) -> None:
    tools, peer = installed("msprof-analyze")
    captures, results = scratch / "captures", scratch / "peer"
    write_captures(job, captures)
    results.mkdir()
    command = [tools / "msprof-analyze", "cluster", "-m", "all", "-d", captures, "-o", results, "--force"]
    quick = {"the same with `--quick`": (quick_target, ["--quick"])} if quick_target else {}
    race(peer, command, captures, {f"{work}, {megabytes_in(captures):,.0f} MB": (target, [])} | quick)
    # It exits with 0 after a failure too.
    if megabytes_in(results) < 2:
        raise SystemExit(f"{peer} wrote no results for {work}")


def kineto(samples: Path, scratch: Path) -> None:
    tools, peer = installed("HolisticTraceAnalysis", "pandas<3")
    trace = gzip.decompress((samples / "data/kineto/trace_diff/control/control.json.gz").read_bytes())
    captures = scratch / "captures"
    captures.mkdir()
    for rank in range(KINETO_RANKS):
        identity = f'"rank": {rank}, "world_size": {KINETO_RANKS}'.encode()
        (captures / f"rank{rank}.json").write_bytes(
            re.sub(rb'"rank": \d+, "world_size": \d+', identity, trace)
        )
    work = f"{KINETO_RANKS} Kineto ranks, {megabytes_in(captures):,.0f} MB"
    race(
        peer,
        [tools / "python", "-c", HTA_WORK, captures, KINETO_RANKS],
        captures,
        {work: (KINETO_TARGET, [])},
    )


def four_rank(samples: Path, scratch: Path) -> None:
    ours, imports = in_turns(build_command(samples / "data/ascend/four-rank", scratch / "report"), IMPORTING)
    measured = f"{ratio(ours, imports)} times as long"
    row(
        "four real Ascend ranks",
        "importing our dependencies",
        median(ours),
        median(imports),
        measured,
        IMPORTS_TARGET,
    )


def main() -> None:
    row("Work", "Against", "reportgen", "The other", "Measured", "Target")
    row(*["---"] * 6)
    races = [partial(ascend, *each) for each in ASCEND_RACES]
    if samples := os.environ.get("REPORTGEN_SAMPLES"):
        races += [partial(each, Path(samples)) for each in (kineto, four_rank)]
    for each in races:
        with TemporaryDirectory() as scratch:
            each(Path(scratch))
    if not samples:
        print("The real captures were not measured, as REPORTGEN_SAMPLES is not set")


if __name__ == "__main__":
    main()
