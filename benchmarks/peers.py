"""A whole `reportgen build` beside msprof-analyze and HolisticTraceAnalysis, on the same files in one run.

Each peer is installed from PyPI into its own environment under .cache/. The Ascend jobs are simulated. The
Kineto ranks are copies of a real trace, which needs REPORTGEN_SAMPLES.
"""

import gzip
import os
import re
import subprocess
import venv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import alternating, build_command, megabytes_in
from reportgen.simulate import Job, write_captures

ENVIRONMENTS = Path(__file__).parent.parent / ".cache" / "peers"
ASCEND = Job(tp=8, dp=8, pp=4, steps=2, microbatches=8, layers=4, detail="summary")
ASCEND_FORMS = {
    "text with kernel lists": replace(ASCEND, detail="kernels"),
    "database": replace(ASCEND, form="db", detail="kernels"),
}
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


def race(work: str, captures: Path, peer: str, command: Sequence[object]) -> None:
    theirs, ours, ratio = alternating(command, build_command(captures, captures.with_name("report")))
    print(f"{work}, {megabytes_in(captures):,.0f} MB: reportgen {ours}; {peer} {theirs}", end="; ")
    print(f"faster by {ratio}", flush=True)


def ascend(form: str, job: Job, scratch: Path) -> None:
    tools, peer = installed("msprof-analyze")
    captures, results = scratch / "captures", scratch / "peer"
    write_captures(job, captures)
    results.mkdir()
    command = [tools / "msprof-analyze", "cluster", "-m", "all", "-d", captures, "-o", results, "--force"]
    race(f"{job.world_size} simulated Ascend ranks, {form}", captures, peer, command)
    # It exits with 0 after a failure too.
    if megabytes_in(results) < 5:
        raise SystemExit(f"{peer} wrote no results for the {form} form")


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
    race(
        f"{KINETO_RANKS} Kineto ranks",
        captures,
        peer,
        [tools / "python", "-c", HTA_WORK, captures, KINETO_RANKS],
    )


def main() -> None:
    for form, job in ASCEND_FORMS.items():
        with TemporaryDirectory() as scratch:
            ascend(form, job, Path(scratch))
    if samples := os.environ.get("REPORTGEN_SAMPLES"):
        with TemporaryDirectory() as scratch:
            kineto(Path(samples), Path(scratch))
    else:
        print("Kineto ranks: not measured, as REPORTGEN_SAMPLES is not set")


if __name__ == "__main__":
    main()
