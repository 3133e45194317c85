"""Expert load, taken from the time of GroupedMatmul."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from reportgen.analysis.experts.load import Load, load_id
from reportgen.messages import say
from reportgen.model.experts import NO_EXPERT


def loads(time: pd.DataFrame, world_size: int) -> Iterator[Load]:
    for stage, rows in time.groupby("stage"):
        grid = rows.pivot_table("time_us", "layer", "rank", "sum")
        ranks = range(max(world_size, rows["rank"].max() + 1))
        values = grid.reindex(columns=ranks).to_numpy(float)[:, :, None]
        yield Load(
            id=load_id(str(stage), "profiling"),
            path=".",
            stage=str(stage),
            version="profiling",
            kind="time",
            layers=grid.index.to_numpy(np.int64),
            layer_count=int(grid.index.max()) + 1,
            values=values,
            experts=np.full(values.shape, NO_EXPERT),
            routed_count=1,
            note=say("Load is the device time of GroupedMatmul. A layer with none is taken as dense."),
        )
