"""Planned expert placements as the files that MindIE, vLLM-Ascend and SGLang load."""

import msgspec
import pandas as pd

from reportgen.model.run import Run
from reportgen.model.tables import results


def placement_files(run: Run) -> dict[str, str]:
    """The text of each file, by its name."""
    files, loads, cells = {}, run[results.EXPERT_LOADS].set_index("load"), run[results.EXPERTS]
    for load, rows in run[results.EXPERT_PLAN].groupby("load"):
        files[f"{load}.json"] = _deployment(rows)
        if not cells["shared"][cells["load"] == load].any():  # SGLang's map has no place for shared experts
            files[f"{load}.sglang.json"] = _sglang_map(rows, int(loads["layer_count"][str(load)]))
    return files


def _sglang_map(rows: pd.DataFrame, layer_count: int) -> str:
    """SGLang numbers all layers, and wants a whole row for a dense one too."""
    planned = {layer: own.tolist() for layer, own in rows.groupby("layer")["expert"]}
    slots, experts = len(rows) // len(planned), rows["expert"].nunique()
    in_order = [slot % experts for slot in range(slots)]
    layers = [planned.get(layer, in_order) for layer in range(layer_count)]
    return msgspec.json.encode({"physical_to_logical_map": layers}).decode()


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
