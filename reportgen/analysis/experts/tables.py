"""A load and its plan as saved tables. The column `load` ties them together."""

import numpy as np
import pandas as pd

from reportgen.analysis.experts.load import Load, imbalance, spread
from reportgen.analysis.experts.plan import Plan
from reportgen.model.experts import NO_EXPERT
from reportgen.model.schema import Schema

NAMES = {"stage": "str", "version": "str"}
PLACE = {"layer": "int64", "rank": "Int64", "slot": "Int64", "expert": "Int64"}
CELLS = Schema(**NAMES, **PLACE, tokens="float64", shared="bool", load="str")
PLAN = Schema(**NAMES, **PLACE, load="str")
LAYERS = Schema(
    load="str",
    over="str",
    layer="int64",
    imbalance="float64",
    variation="float64",
    hottest="Int64",
    idle="Int64",
)
HISTORY = Schema(load="str", end="int64", imbalance="float64")
LOADS = Schema(
    load="str",
    **NAMES,
    kind="str",
    path="str",
    layer_count="int64",
    ranks="Int64",
    recorded_ranks="Int64",
    interval="Int64",
    over_ranks="float64",
    over_slots="float64",
    over_experts="float64",
    predicted_in_force="float64",
    predicted="float64",
    note="str",
    plan_note="str",
)


def tables_of(load: Load, plan: Plan) -> dict[str, pd.DataFrame]:
    names = {"load": load.id, "stage": load.stage, "version": load.version}
    over = {"ranks": load.by_rank, "slots": load.by_slot, "experts": load.by_expert}
    predicted = {"predicted_in_force": plan.in_force, "predicted": plan.predicted}
    predictions = {name: members for name, members in predicted.items() if members is not None}
    layers = [
        LAYERS.table({"load": load.id, "over": name, "layer": load.layers, **spread(members)})
        for name, members in (over | predictions).items()
    ]
    has_ranks = load.kind != "experts"
    summary = {
        **names,
        **{f"over_{name}": imbalance(members) for name, members in over.items()},
        **{name: imbalance(members) for name, members in predictions.items()},
        "kind": load.kind,
        "path": load.path,
        "layer_count": load.layer_count,
        "ranks": load.values.shape[1] if has_ranks else None,
        "recorded_ranks": np.isfinite(load.values).any(axis=(0, 2)).sum() if has_ranks else None,
        "interval": load.interval,
        "note": load.note.strip(),
        "plan_note": plan.note,
    }
    tables = {
        "expert_loads": LOADS.from_rows([summary]),
        "expert_layers": pd.concat(layers).dropna(subset="imbalance"),
    }
    if load.kind != "time":
        tables["experts"] = CELLS.table({**names, **_cells(load)})
    if load.history is not None and len(load.history) > 1:
        course = {"load": load.id, "end": load.period_ends, "imbalance": list(map(imbalance, load.history))}
        tables["expert_history"] = HISTORY.table(course).dropna()
    if plan.experts is not None:
        row, rank, slot = np.indices(plan.experts.shape).reshape(3, -1)
        cells = {"layer": load.layers[row], "rank": rank, "slot": slot, "expert": plan.experts.ravel()}
        tables["expert_plan"] = PLAN.table({**names, **cells})
    return tables


def _cells(load: Load) -> dict[str, object]:
    known = load.experts != NO_EXPERT
    recorded = known if load.kind == "placement" else np.isfinite(load.values)
    row, rank, slot = np.nonzero(recorded)
    return {
        "layer": load.layers[row],
        **({} if load.kind == "experts" else {"rank": rank, "slot": slot}),
        "expert": np.where(known, load.experts, np.nan)[recorded],
        "tokens": load.values[recorded],
        "shared": ~load.routed[recorded],
    }
