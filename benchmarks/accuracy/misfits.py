"""Prints how far the replay of host and device, with no action, is from each capture under $REPORTGEN_SAMPLES/data.

python -m benchmarks.accuracy.misfits [PATTERN...]
"""

import os
import sys
from pathlib import Path

from reportgen import readers
from reportgen.analysis.diagnosis.prices import LARGEST_MISFIT
from reportgen.assemble import assemble
from reportgen.digest import workers
from reportgen.errors import ReportgenError
from reportgen.model.digest import Digest
from reportgen.model.settings import Settings
from reportgen.model.tables import digested

PATTERNS = ("jobs/*", "kineto/*", "ascend/*", "cases/*", "fixes/*/*")


def misfit_of(folder: Path) -> float | None:
    """That of the median rank, if the capture has host events."""
    with readers.unpacking() as unpacker:
        outcomes = [
            each for source in readers.discover([folder], unpacker).sources for each in workers.digest(source)
        ]
    if not (digests := [each for each in outcomes if isinstance(each, Digest)]):
        return None
    job = assemble(digests, Settings())
    rows = job[digested.PRICES].query("bits == 0 and has_host")
    rows = rows[rows["step"].isin(job.steps)].merge(job[digested.BREAKDOWN][["rank", "step", "step_time_us"]])
    sums = rows.dropna(subset="step_time_us").groupby("rank")[["step_us", "step_time_us"]].sum()
    return float((sums["step_us"] / sums["step_time_us"] - 1).abs().median()) if len(sums) else None


def main(*patterns: str) -> None:
    if not (samples := os.environ.get("REPORTGEN_SAMPLES")):
        print("The replay's misfit is not measured, as REPORTGEN_SAMPLES is not set.")
        return
    data, misfits = Path(samples, "data"), []
    for folder in sorted(
        path for pattern in patterns or PATTERNS for path in data.glob(pattern) if path.is_dir()
    ):
        try:
            misfit = misfit_of(folder)
        except ReportgenError:
            continue  # some cases are there to be refused
        if misfit is not None:
            misfits.append(misfit)
            print(f"{folder.relative_to(data)!s:44}{misfit:7.1%}", flush=True)
    close = sum(misfit <= LARGEST_MISFIT for misfit in misfits)
    print(
        f"The replay is within {LARGEST_MISFIT:.0%} of {close} of {len(misfits)} captures with host events."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
