"""Planned expert placements as the deployment files that MindIE and vLLM-Ascend load."""

import msgspec
import pandas as pd

from reportgen.model.run import Run
from reportgen.model.tables import results


def placement_files(run: Run) -> dict[str, str]:
    """The text of each file, by its name."""
    if results.EXPERT_PLAN not in run:
        return {}
    return {f"{load}.json": _deployment(rows) for load, rows in run[results.EXPERT_PLAN].groupby("load")}


def _deployment(rows: pd.DataFrame) -> str:
    shape = rows[["layer", "rank", "slot"]].nunique().tolist()
    # The engines number only the MoE layers.
    layers = [
        {
            "layer_id": layer,
            "device_count": len(ranks),
            "device_list": [{"device_id": rank, "device_expert": ids} for rank, ids in enumerate(ranks)],
        }
        for layer, ranks in enumerate(rows["expert"].to_numpy(int).reshape(shape).tolist())
    ]
    return msgspec.json.encode({"moe_layer_count": len(layers), "layer_list": layers}).decode()
