"""A load and its plan as saved tables. The column `load` ties them together."""

import numpy as np
import pandas as pd

from reportgen.analysis.experts.load import Load, imbalance, spread
from reportgen.analysis.experts.plan import Plan
from reportgen.model.experts import NO_EXPERT
from reportgen.model.tables import results
from reportgen.model.tables.table import Tables


def tables_of(load: Load, plan: Plan) -> Tables:
    names = {"load": load.id, "stage": load.stage, "version": load.version}
    over = {"ranks": load.by_rank, "slots": load.by_slot, "experts": load.by_expert}
    predicted = {"predicted_in_force": plan.in_force, "predicted": plan.predicted}
    predictions = {name: members for name, members in predicted.items() if members is not None}
    layers = [
        results.EXPERT_LAYERS.table({"load": load.id, "over": name, "layer": load.layers, **spread(members)})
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
    }
    notes = {"note": pd.Series([load.note]), "plan_note": pd.Series([plan.note])}
    tables = {
        results.EXPERT_LOADS: results.EXPERT_LOADS.from_rows([summary]).assign(**notes),
        results.EXPERT_LAYERS: pd.concat(layers).dropna(subset="imbalance"),
    }
    if load.kind != "time":
        tables[results.EXPERTS] = results.EXPERTS.table({**names, **_cells(load)})
    if load.history is not None and len(load.history) > 1:
        course = {"load": load.id, "end": load.period_ends, "imbalance": list(map(imbalance, load.history))}
        tables[results.EXPERT_HISTORY] = results.EXPERT_HISTORY.table(course).dropna()
    if plan.experts is not None:
        row, rank, slot = np.indices(plan.experts.shape).reshape(3, -1)
        cells = {"layer": load.layers[row], "rank": rank, "slot": slot, "expert": plan.experts.ravel()}
        tables[results.EXPERT_PLAN] = results.EXPERT_PLAN.table({**names, **cells})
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
