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
    each_us: Floats  # by stage: one layer's forward and backward pass of one micro-batch


def layers_of(repeats: pd.DataFrame, schedule: Schedule, passes_us: Floats) -> Layers | None:
    """A layer is two sequences, forward and backward, that repeat equally often in each micro-batch.

    `repeats` has a `stage` column, and `passes_us` is each stage's time for one micro-batch.
    """
    repeats = repeats.assign(layers=(repeats["repeats"] / schedule.micro_batches).round().astype(int))
    repeats = repeats[repeats["layers"] > schedule.chunks].reset_index()
    pairs = repeats.merge(repeats, on=["stage", "rank", "step"], suffixes=("", "_other"))
    # The layer at a chunk's edge may run other kernels in one direction, and is then not counted in it.
    is_pair = (pairs["layers"] - pairs["layers_other"]).between(0, schedule.chunks)
    pairs = pairs[is_pair & (pairs["index"] != pairs["index_other"])]
    pairs = pairs.assign(
        each_us=pairs["each_us"] + pairs["each_us_other"],
        total_us=pairs["layers"] * pairs["each_us"] + pairs["layers_other"] * pairs["each_us_other"],
    )
    pairs = pairs[pairs["total_us"] >= SMALLEST_SHARE * passes_us.min()].sort_values("total_us")
    stages = pairs.drop_duplicates(["rank", "step"], keep="last").groupby("stage")
    if stages.ngroups < schedule.stages or (stages["layers"].nunique() > 1).any():
        return None
    counts = stages["layers"].first().to_numpy()
    return Layers(
        tuple(counts.tolist()), np.minimum(stages["each_us"].median().to_numpy(), passes_us / counts)
    )


def over_chunks(counts: Floats, chunks: int) -> Floats:
    """Each stage's layers, as evenly as they go over its chunks. The chunks become the second axis."""
    return np.stack([(counts + chunks - 1 - chunk) // chunks for chunk in range(chunks)], axis=1)
