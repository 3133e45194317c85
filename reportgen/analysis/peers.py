"""Ranks that run the same program."""

import pandas as pd

from reportgen.layout import coordinates
from reportgen.model.capture import P2P_KINDS
from reportgen.model.cluster import Cluster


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
