"""Heat maps of layers against slots, ranks or experts, as the page's script draws them."""

from typing import Any

import numpy as np
import pandas as pd

from reportgen.model.names import name_ranks

MOST_COLUMNS = 512
RATIO_STEPS = [0.5, 0.8, 1.1, 1.4, 2, 3]
COPY_STEPS = [2, 3, 4, 5, 6, 7]


def maps_of(cells: pd.DataFrame, kind: str, layer_count: int, ranks: int) -> dict[str, Any]:
    """`cells` has `layer`, `rank`, `slot`, `expert`, `shared` and `value`."""
    routed = cells[~cells["shared"]]
    if kind == "placement":
        copies = cells.assign(value=cells.groupby(["layer", "expert"])["slot"].transform("size"))
        views = {"slot": copies, "expert": routed.assign(value=1)}
    else:
        by = {"slots": ("slot", "rank", "expert"), "experts": ("expert",), "time": ("rank",)}[kind]
        views = dict.fromkeys(by, routed)
    return {by: _map(rows, by, kind, layer_count, ranks) for by, rows in views.items() if rows[by].count()}


def _map(cells: pd.DataFrame, by: str, kind: str, layer_count: int, ranks: int) -> dict[str, Any]:
    cells = cells.dropna(subset=by)
    width = int(cells["slot"].max()) + 1 if by == "slot" else 1
    member = cells["expert" if by == "expert" else "rank"].to_numpy(int)
    recorded, position = np.unique(member, return_inverse=True)
    columns = position * width + (cells["slot"].to_numpy(int) if by == "slot" else 0)
    at = cells["layer"].to_numpy(int), columns
    values, experts = np.full((2, layer_count, len(recorded) * width), np.nan)
    values[at] = 0
    np.add.at(values, at, cells["value"].to_numpy(float))
    experts[at] = cells["expert"].to_numpy(float, na_value=np.nan)
    means = np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1).clip(1)

    # A folded column shows its hottest cell, so no hot spot is lost.
    fold = -(-values.shape[1] // MOST_COLUMNS)
    starts = np.arange(0, values.shape[1], fold)
    padded = np.pad(np.nan_to_num(values, nan=-1), [(0, 0), (0, -values.shape[1] % fold)], constant_values=-1)
    offsets = padded.reshape(layer_count, -1, fold).argmax(axis=2)
    missing = [] if by == "expert" else np.setdiff1d(np.arange(ranks), recorded).tolist()
    return {
        "members": recorded.tolist(),
        "width": width,
        "fold": fold,
        "offsets": offsets.tolist() if fold > 1 else None,
        "values": _listed(np.take_along_axis(values, starts + offsets, axis=1)),
        "experts": _listed(np.take_along_axis(experts, starts + offsets, axis=1)) if by == "slot" else None,
        "means": None if kind == "placement" else means.round(3).tolist(),
        "steps": COPY_STEPS if kind == "placement" else RATIO_STEPS,
        "unit": {"placement": "copies", "time": "µs"}.get(kind, "tokens"),
        "missing": name_ranks(missing) if missing else None,
    }


def _listed(grid: np.ndarray[Any, Any]) -> list[list[float]]:
    """JSON writes NaN as null."""
    rows: list[list[float]] = grid.round(3).tolist()
    return rows
