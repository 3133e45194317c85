"""GroupedMatmul time by stage and layer, from the ranks' captures."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from reportgen.analysis.experts.load import Load, load_id
from reportgen.model.capture import Capture, Notice
from reportgen.model.experts import NO_EXPERT, Ids
from reportgen.model.run import Result
from reportgen.model.schema import Schema

TIME = Schema(step="Int64", stage="str", layer="int64", time_us="float64")
STAGES = {"Prefill_layer::Execute": "prefill", "Decoder_layer::Execute": "decode"}
END_OF_PASS = "LmHead::Execute"
LAUNCHES = ("aclnnGroupedMatmulV4", "aclnnGroupedMatmulSwiglu")


def reduce(capture: Capture) -> Result:
    nothing, kernels = Result(tables={"expert_time": TIME.empty()}), capture.kernels
    names = [name for name in kernels["name"].cat.categories if "GroupedMatmul" in name]
    marks = _calls(capture, (*STAGES, END_OF_PASS)) if names else None
    if marks is None or marks.empty:
        return nothing
    kernels = kernels[kernels["name"].isin(names)].sort_values("start_ns")
    launches_ns = kernels["launch_ns"].dropna()
    if len(launches_ns) < len(kernels):
        launches_ns = _calls(capture, LAUNCHES)["start_ns"]
    if len(launches_ns) != len(kernels):
        message = f"has {len(kernels)} GroupedMatmul kernels for {len(launches_ns)} launches: layers unknown"
        return Result(tables=nothing.tables, warnings=(Notice(capture.origin.path, message),))
    stages = marks["name"].astype("str").str.extract(f"({'|'.join(STAGES)})")[0].map(STAGES)
    opens = stages.notna()
    layers = opens.groupby((~opens).cumsum()).cumsum() - 1
    owner: Ids = np.searchsorted(marks["start_ns"], launches_ns.to_numpy(np.int64), side="right") - 1
    rows = kernels.assign(
        stage=stages.to_numpy()[owner],
        layer=layers.to_numpy()[owner],
        time_us=(kernels["end_ns"] - kernels["start_ns"]) / 1e3,
    )[(owner >= 0) & opens.to_numpy()[owner]]
    totals = rows.groupby(["step", "stage", "layer"], dropna=False)[["time_us"]].sum().reset_index()
    return Result(tables={"expert_time": TIME.table(totals)})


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
            note="Load is the device time of GroupedMatmul. A layer with none is taken as dense.",
        )


def _calls(capture: Capture, endings: tuple[str, ...]) -> pd.DataFrame:
    calls = capture.host_ops
    names = [name for name in calls["name"].cat.categories if name.endswith(endings)]
    return calls[calls["name"].isin(names)].sort_values("start_ns")
