"""GroupedMatmul time by stage and layer."""

import numpy as np
import pandas as pd

from reportgen.digest.steps import SteppedCapture
from reportgen.messages import say
from reportgen.model.capture import Capture
from reportgen.model.experts import Ids
from reportgen.model.schema import Columns

STAGES = {"Prefill_layer::Execute": "prefill", "Decoder_layer::Execute": "decode"}
END_OF_PASS = "LmHead::Execute"
LAUNCHES = ("aclnnGroupedMatmulV4", "aclnnGroupedMatmulSwiglu")


def expert_time(capture: SteppedCapture) -> Columns:
    kernels = capture.kernels
    names = [name for name in kernels["name"].cat.categories if "GroupedMatmul" in name]
    marks = _calls(capture, (*STAGES, END_OF_PASS)) if names else None
    if marks is None or marks.empty:
        return {}
    kernels = kernels[kernels["name"].isin(names)].sort_values("start_ns")
    launches_ns = kernels["launch_ns"].dropna()
    if len(launches_ns) < len(kernels):
        launches_ns = _calls(capture, LAUNCHES)["start_ns"]
    if len(launches_ns) != len(kernels):
        message = say(
            "has {kernels} GroupedMatmul kernels for {launches} launches: layers unknown",
            kernels=len(kernels),
            launches=len(launches_ns),
        )
        capture.warn(message)
        return {}
    stages = marks["name"].astype("str").str.extract(f"({'|'.join(STAGES)})")[0].map(STAGES)
    opens = stages.notna()
    layers = opens.groupby((~opens).cumsum()).cumsum() - 1
    owner: Ids = np.searchsorted(marks["start_ns"], launches_ns.to_numpy(np.int64), side="right") - 1
    rows = kernels.assign(
        stage=stages.to_numpy()[owner],
        layer=layers.to_numpy()[owner],
        time_us=(kernels["end_ns"] - kernels["start_ns"]) / 1e3,
    )[(owner >= 0) & opens.to_numpy()[owner]]
    return rows.groupby(["step", "stage", "layer"], dropna=False)[["time_us"]].sum().reset_index()


def _calls(capture: Capture, endings: tuple[str, ...]) -> pd.DataFrame:
    calls = capture.host_ops
    names = [name for name in calls["name"].cat.categories if name.endswith(endings)]
    return calls[calls["name"].isin(names)].sort_values("start_ns")
