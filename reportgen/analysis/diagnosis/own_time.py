"""Each rank's own time beside its peers': the evidence that the diagnosis rests on, and that pages show."""

import numpy as np
import pandas as pd

from reportgen.analysis.diagnosis.replay import Replay
from reportgen.arrays import median_of_others, numbered
from reportgen.model.tables import results

PARTS = ("own_us", "computing_us", "idle_us")


def own_times(replay: Replay, unmatched_us: "pd.Series[float]") -> pd.DataFrame:
    """A row for each step of the program. Waiting at an unrecorded barrier is neither own nor idle time."""
    steps, ops = replay.program.steps, replay.ops
    own_us = (steps["own_us"] - replay.barrier_us).fillna(pd.Series(replay.recorded.own[steps["end"]]))
    table = steps[["rank", "step", "stage", "computing_us"]].assign(
        own_us=own_us, idle_us=(own_us - steps["computing_us"]).clip(lower=0)
    )
    peers = numbered(table, ["stage", "step"])
    for part in PARTS:
        known = table[part].dropna()
        table[f"peer_{part}"] = pd.Series(median_of_others(known, peers[known.index]), known.index)

    def by_step(times_us: "pd.Series[float]") -> "pd.Series[float]":
        return times_us.groupby(ops["of_step"]).sum().reindex(table.index)

    waited_us = ops["waited_us"].where(ops["complete"] & ops["collective"].notna(), 0)
    meetings = waited_us.groupby(ops["meeting"])
    is_last = ops["start_ns"] == ops.groupby("meeting")["start_ns"].transform("max")
    return table.assign(
        barrier_us=replay.barrier_us if replay.barrier_us.any() else np.nan,
        waited_us=by_step(waited_us),
        charged_us=by_step(meetings.transform("max").where(is_last, 0)),
        unmatched_us=by_step(unmatched_us) if unmatched_us.any() else np.nan,
    )[list(results.OWN_TIME.columns)]
