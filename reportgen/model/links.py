"""How fast a link should be. The diagnosis and the link matrix share this one measure."""

import numpy as np
import pandas as pd

from reportgen.arrays import median_of_others, numbered

SMALLEST_RATED_BYTES = 1_000_000
"""Below this, latency sets a link's bandwidth, and a low one says nothing about the link."""


def usual_transit_us(links: pd.DataFrame) -> "pd.Series[float]":
    """How long each row's bytes take on the other links of its transport that move about as much.

    A link is never its own peer, in another step or group either. Null where it has no peer.
    """
    rated = links[
        (links["transport"] != "LOCAL") & (links["bytes"] >= SMALLEST_RATED_BYTES) & (links["transit_us"] > 0)
    ]
    rated = rated.assign(size=np.log2(rated["bytes"].astype(float)) // 2)
    ends = ["src", "dst", "src_position", "dst_position"]
    rated = rated.assign(like=numbered(rated, ["transport", "size"]))
    link = numbered(rated, ["like", *ends])
    sums = rated.groupby(link).agg({"like": "first", "bytes": "sum", "transit_us": "sum"})
    usual_speed = median_of_others(sums["bytes"] / sums["transit_us"], sums["like"])
    return (rated["bytes"].astype(float) / usual_speed[link]).reindex(links.index)
