"""How many layers each stage holds, and what one of them takes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen.analysis.diagnosis.pipeline.schedule import Schedule
from reportgen.arrays import Floats

SMALLEST_SHARE = 0.4
"""Of the lightest stage's passes. Sequences that take less are something within a layer, or beside them."""


class Layers(NamedTuple):
    counts: tuple[int, ...]
    pass_us: Floats  # one layer's, by stage and direction


def layers_of(repeats: pd.DataFrame, schedule: Schedule, passes_us: Floats) -> Layers | None:
    """A layer is two sequences, forward and backward, that repeat equally often in each micro-batch.

    `repeats` has a `stage` column, and `passes_us` is each stage's time for one micro-batch.
    """
    count = schedule.micro_batches
    repeats = repeats[(repeats["repeats"] % count == 0) & (repeats["repeats"] > count * schedule.chunks)]
    keys = ["stage", "rank", "step", "repeats"]
    longest = repeats.sort_values("each_us").groupby(keys).tail(2).sort_values("first_ns")
    pairs = longest.groupby(keys)["each_us"].agg(["first", "last", "size"]).reset_index()
    pairs = pairs.assign(total_us=(pairs["first"] + pairs["last"]) * pairs["repeats"] / count)
    pairs = pairs[(pairs["size"] == 2) & (pairs["total_us"] >= SMALLEST_SHARE * passes_us.min())]
    pairs = pairs.sort_values("total_us").drop_duplicates(["rank", "step"], keep="last")
    stages = pairs.groupby("stage")
    if stages.ngroups < schedule.stages or (stages["repeats"].nunique() > 1).any():
        return None
    counts = stages["repeats"].first().to_numpy() // count
    pass_us = stages[["first", "last"]].median().to_numpy()
    within = np.minimum(passes_us / (counts * pass_us.sum(axis=1)), 1)
    return Layers(tuple(counts.tolist()), pass_us * within[:, None])


def over_chunks(counts: Floats, chunks: int) -> Floats:
    """Each stage's layers, as evenly as they go over its chunks. The chunks become the second axis."""
    return np.stack([(counts + chunks - 1 - chunk) // chunks for chunk in range(chunks)], axis=1)
