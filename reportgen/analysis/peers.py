"""Ranks that run the same program, and how one compares with the others."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from reportgen.layout import coordinates
from reportgen.model.capture import P2P_KINDS
from reportgen.model.cluster import Cluster

Floats = NDArray[np.float64]


def stages_by_layout(cluster: Cluster) -> "pd.Series[int] | None":
    """None if the layout has neither pipeline nor ring. It then explains no sends, which are believed over it."""
    layout, ranks = cluster.resolution.layout, list(cluster.origins)
    return (
        pd.Series(coordinates(layout)["pp"][ranks], ranks) if layout and layout.pp * layout.cp > 1 else None
    )


def stages_of(cluster: Cluster) -> "pd.Series[int]":
    """Each rank's pipeline stage: the layout's, or else its place in the chain that its sends form."""
    if (known := stages_by_layout(cluster)) is not None:
        return known
    ops = cluster.tables["comm_ops"]
    pairs = ops[ops["kind"].isin(P2P_KINDS)].groupby("collective")["rank"].agg(["min", "max", "size"])
    stages = dict.fromkeys(cluster.origins, 0)
    for low, high in sorted(set(pairs[pairs["size"] == 2][["min", "max"]].itertuples(index=False))):
        stages[high] = max(stages[high], stages[low] + 1)
    return pd.Series(stages)


def median_of_others(values: ArrayLike, sets: ArrayLike) -> Floats:
    """For each value, the median of the other values in its set; NaN where there is none."""
    values, sets = np.asarray(values, float), np.asarray(sets)
    order = np.lexsort((values, sets))
    ordered = np.append(values[order], np.nan)
    _, firsts, inverse, counts = np.unique(
        sets[order], return_index=True, return_inverse=True, return_counts=True
    )
    first, others = firsts[inverse], counts[inverse] - 1
    place = np.arange(len(values)) - first
    middles = [ordered[first + middle + (middle >= place)] for middle in ((others - 1) // 2, others // 2)]
    medians = np.empty(len(values))
    medians[order] = np.where(others > 0, (middles[0] + middles[1]) / 2, np.nan)
    return medians


def numbered(table: pd.DataFrame, keys: list[str]) -> NDArray[np.int64]:
    """One number for each distinct combination of the keys."""
    return np.asarray(table.groupby(keys, dropna=False, sort=False).ngroup(), np.int64)
