"""Times per rank and per element. Arrays by rank span the world; NaN means no data."""

from collections.abc import Mapping

import numpy as np

from reportgen.layout.axes import Floats, Ints, Mask, partition
from reportgen.layout.config import Layout
from reportgen.layout.views import FULL_VIEW, REPLICA_VIEW, STAGE_VIEW, View
from reportgen.layout.views import view as view_of

STAT_KEYS = (
    "computing",
    "communication",
    "overlapped",
    "notOverlapped",
    "excludeReceive",
    "free",
    "stage",
    "bubble",
    "preparing",
)
IMBALANCE_SHARE = 0.05


def rank_indicators(stats: Mapping[str, Floats]) -> dict[str, Floats]:
    """The full view's indicators, from the step trace's times by rank."""
    absent = np.full(max(map(len, stats.values()), default=0), np.nan)
    times = {key: np.array(stats.get(key, absent), dtype=np.float64) for key in STAT_KEYS}
    has_data = ~np.isnan(list(times.values())).all(axis=0)
    times["preparing"] = np.where(has_data, np.fmax(times["preparing"], 0), np.nan)
    total = times["computing"] + times["notOverlapped"] + times["free"] + times["preparing"]
    return times | {
        "pureComputing": times["computing"] - times["overlapped"],
        "npuTime": total,
        "computingRatio": _percent(times["computing"], total),
        "communicationRatio": _percent(times["communication"], total),
    }


def view_indicators(layout: Layout, view: View, indicators: Mapping[str, Floats]) -> dict[str, Floats]:
    """A view's indicators by element, from those by rank."""
    if view.name == FULL_VIEW:
        return dict(indicators)
    if view.name == REPLICA_VIEW:
        stages = view_of(layout, STAGE_VIEW)
        replicas = partition(stages.axes, ["pp"])
        return {
            f"{key}SumOfMax": known_sum(np.fmax.reduce(indicators[key][stages.ranks], axis=1)[replicas])
            for key in ("computing", "communication", "free", "notOverlapped")
        }
    folded: dict[str, Floats] = {}
    for key in ("computing", "communication", "free", "npuTime", "notOverlapped"):
        members = indicators[key][view.ranks]
        largest, smallest = np.fmax.reduce(members, axis=1), np.fmin.reduce(members, axis=1)
        folded |= {f"{key}Max": largest, f"{key}Min": smallest}
        if key != "notOverlapped":
            folded[f"{key}Range"] = largest - smallest
    return folded


def coverage(view: View, has_data: Mask) -> Ints:
    """How many of each element's ranks have data."""
    return np.bincount(view.element_of[np.flatnonzero(has_data)], minlength=len(view.ranks))


def fold_communication(view: View, times: Mapping[str, Floats]) -> dict[str, Floats]:
    """Each type's communication time by element: the mean over the ranks that have it."""
    return {
        kind: known_sum(time[view.ranks]) / np.maximum(coverage(view, ~np.isnan(time)), 1)
        for kind, time in times.items()
    }


def difference(current: Mapping[str, Floats], baseline: Mapping[str, Floats]) -> dict[str, Floats]:
    """Current less baseline for each key of `current`; NaN where either side has no value."""
    return {key: values - baseline.get(key, np.nan) for key, values in current.items()}


def imbalance(indicators: Mapping[str, Floats]) -> dict[str, float]:
    """The spread over ranks of each time whose spread is a notable share of the mean total."""
    totals = _known(indicators["npuTime"])
    if not totals.any():
        return {}
    spreads = {key: float(np.ptp(_known(indicators[key]))) for key in ("computing", "notOverlapped", "free")}
    return {key: spread for key, spread in spreads.items() if spread / totals.mean() > IMBALANCE_SHARE}


def known_sum(rows: Floats) -> Floats:
    """The sum of each row's known values; NaN for a row with none."""
    return np.where(np.isnan(rows).all(axis=1), np.nan, np.nansum(rows, axis=1))


def _known(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _percent(part: Floats, whole: Floats) -> Floats:
    return 100 * part / np.where(whole == 0, np.inf, whole)
