"""Ranks that run the same program."""

import pandas as pd

from reportgen.layout import coordinates
from reportgen.model.capture import P2P_KINDS
from reportgen.model.job import Job
from reportgen.model.tables import assembled


def stages_by_layout(job: Job) -> "pd.Series[int] | None":
    """None if the layout has neither pipeline nor ring. It then explains no sends, which are believed over it."""
    layout, ranks = job.resolution.layout, list(job.origins)
    return (
        pd.Series(coordinates(layout)["pp"][ranks], ranks) if layout and layout.pp * layout.cp > 1 else None
    )


def stages_of(job: Job) -> "pd.Series[int]":
    """Each rank's pipeline stage: the layout's, or else its place in the chain that its sends form."""
    if (known := stages_by_layout(job)) is not None:
        return known
    ops = job[assembled.OPS]
    pairs = ops[ops["kind"].isin(P2P_KINDS)].groupby("collective")["rank"].agg(["min", "max", "size"])
    stages = dict.fromkeys(job.origins, 0)
    for low, high in sorted(set(pairs[pairs["size"] == 2][["min", "max"]].itertuples(index=False))):
        stages[high] = max(stages[high], stages[low] + 1)
    return pd.Series(stages)
