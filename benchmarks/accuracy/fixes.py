"""Prints the plan's prediction beside the measured step, for each real fix under $REPORTGEN_SAMPLES/data.

python -m benchmarks.accuracy.fixes
"""

import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from reportgen import pipeline
from reportgen.model.run import Run
from reportgen.model.settings import Settings


class Pair(NamedTuple):
    before: str
    action: str
    after_ms: float  # from the raw trace of the fixed job
    setting: str | None = None


PAIRS = (
    Pair("fixes/sam-fp32/before", "mixed-precision", 483),
    Pair("fixes/graph-mlp/before", "cuda-graphs", 0.92),
    Pair("fixes/graph-gpu-bound/before", "cuda-graphs", 23.1),
    Pair("fixes/small-batch/before", "larger-batch", 31.5, "8"),
    Pair("fixes/sync-sum/before", "remove-sync", 92),
    Pair("fixes/nonblocking-streams/before", "pin-memory", 197),
    Pair("jobs/resnet-no-workers", "loader-workers", 125),
)


def analysed(path: Path) -> Run:
    return pipeline.analyse([path], Settings(jobs=1, cache=False), lambda outcomes, _: outcomes)


def priced(run: Run, action: str, setting: str | None = None) -> "pd.Series | None":
    """The action's row of `what_if`, if it applies."""
    rows = run.tables["what_if"].query("action == @action", local_dict={"action": action})
    rows = rows[rows["setting"] == setting] if setting else rows
    return rows.iloc[0] if len(rows) else None


def place_in_plan(run: Run, action: str) -> str:
    return next((str(place) for place, each in enumerate(run.plan, 1) if each.action == action), "-")


def main() -> None:
    if not (samples := os.environ.get("REPORTGEN_SAMPLES")):
        print("The real fixes are not scored, as REPORTGEN_SAMPLES is not set.")
        return
    print(
        f"{'Real fix, in ms':34}{'Action':17}{'Place':>6}{'Before':>9}{'Predicted':>11}{'Measured':>10}{'Error':>7}"
    )
    for pair in PAIRS:
        run = analysed(Path(samples, "data", pair.before))
        row = priced(run, pair.action, pair.setting)
        predicted_ms = float("nan") if row is None else row["step_time_us"] / 1e3
        print(
            f"{pair.before:34}{pair.action:17}{place_in_plan(run, pair.action):>6}{run.info.step_time_us / 1e3:9.4g}"
            f"{predicted_ms:11.4g}{pair.after_ms:10.4g}{predicted_ms / pair.after_ms - 1:+7.0%}"
        )


if __name__ == "__main__":
    main()
