"""A rank's own clock, which stops while the rank is in exposed communication."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reportgen.arrays import Floats, latest_in_set


def progress_at(samples: pd.DataFrame, ranks: ArrayLike, times_ns: ArrayLike) -> tuple[Floats, Floats]:
    """The microseconds of computing and of exposed communication before each rank's instant.

    Exact at a sample, and interpolated between two.
    """
    ranks, times_ns = np.asarray(ranks, np.int64), np.asarray(times_ns, np.int64)
    owners, sampled_ns = (np.append(samples[column].to_numpy(np.int64), -1) for column in ("rank", "time_ns"))
    before = latest_in_set(owners[:-1], sampled_ns[:-1], ranks, times_ns)
    after = np.where((before >= 0) & (owners[before + 1] == ranks), before + 1, before)
    share = (times_ns - sampled_ns[before]) / np.maximum(sampled_ns[after] - sampled_ns[before], 1)

    def interpolated(column: str) -> Floats:
        values = np.append(samples[column].to_numpy(float), 0) / 1e3
        between: Floats = values[before] + share * (values[after] - values[before])
        return between

    return interpolated("computing_ns"), interpolated("exposed_ns")
