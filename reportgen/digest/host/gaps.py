"""Idle time added up by cause and by place, its longest gaps, and its causes along the timeline."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reportgen.digest.host.events import Host
from reportgen.digest.host.pieces import CODES, Pieces
from reportgen.grouping import Groups
from reportgen.model.causes import CAUSES
from reportgen.model.schema import Columns
from reportgen.model.tables import digested
from reportgen.model.tables.table import Reduced

PLACE = ["operator", "annotation", "frame"]
PLACES_OF_A_CAUSE = 8
MOST_GAPS = 20
NAMED_PLACE_SHARE = 0.25
"""Of a gap. A place that holds less of it is not named."""
NAMES = np.array(list(CAUSES), object)


Parts = dict[str, NDArray[Any]]
"""Columns of integers, and `idle_us`."""


def idle_tables(pieces: Pieces, host: Host, room: int) -> Reduced:
    if not len(pieces.starts):
        return {}
    columns = {"step": pieces.steps, "cause": pieces.causes, "gap": pieces.gaps, "idle_us": pieces.lengths_us}
    # Nearly all that follows needs only these sums, which are far fewer than the pieces.
    parts = _summed(columns | _places(pieces, host), "gap", "step", "cause", *PLACE)

    def worded(rows: Parts) -> Columns:
        places = {name: host.texts(rows[name]) for name in PLACE if name in rows}
        return rows | places | {"cause": NAMES[rows["cause"]]}

    return {
        digested.IDLE: worded(_summed(parts, "step", "cause")),
        digested.IDLE_PLACES: worded(_costliest_places(parts)),
        digested.IDLE_GAPS: worded(_longest_gaps(parts, pieces)),
        digested.IDLE_SPANS: _spans(pieces, room // 4),
    }


def _summed(parts: Parts, *keys: str) -> Parts:
    groups = Groups(*(parts[key] for key in keys))
    sums = {"idle_us": groups.sums(parts["idle_us"]), "count": groups.sizes}
    return {key: parts[key][groups.firsts] for key in keys} | sums


def _taken(parts: Parts, rows: NDArray[Any]) -> Parts:
    return {name: values[rows] for name, values in parts.items()}


def _places(pieces: Pieces, host: Host) -> dict[str, NDArray[np.int64]]:
    """The names around each piece. A copy is put down to the place too; queued and unknown time are not."""
    has_place = pieces.is_late | (pieces.causes == CODES["copy"])
    threads, times = pieces.threads, pieces.middles
    operators = host.around(host.outermost_ops, threads, times)
    rows = {
        "operator": np.where(operators >= 0, operators, pieces.calls),
        "annotation": host.around(host.wrappers, threads, times),
        "frame": host.around(host.of_kind("frame"), threads, times),
    }
    # What the loader or the optimizer runs inside is beside the point.
    is_wrapped = np.append(host.wrappers, False)[pieces.calls]
    rows["operator"][is_wrapped], rows["annotation"][is_wrapped] = -1, pieces.calls[is_wrapped]
    return {name: np.where(has_place, host.name_codes(found), -1) for name, found in rows.items()}


def _costliest_places(parts: Parts) -> Parts:
    parts = _taken(parts, np.any([parts[name] >= 0 for name in PLACE], axis=0))
    places = Groups(parts["cause"], *(parts[name] for name in PLACE))
    kept = Groups(parts["cause"][places.firsts]).largest(places.sums(parts["idle_us"]), PLACES_OF_A_CAUSE)
    return _summed(_taken(parts, np.isin(places.of_row, kept)), "step", "cause", *PLACE)


def _longest_gaps(parts: Parts, pieces: Pieces) -> Parts:
    lengths_us = np.bincount(pieces.gaps, pieces.lengths_us)
    longest = np.argsort(-lengths_us, kind="stable")[:MOST_GAPS]
    parts = _taken(parts, np.isin(parts["gap"], longest))
    gaps = _largest_part(parts, "step", "cause")
    of_cause = _taken(parts, parts["cause"] == gaps["cause"][np.searchsorted(gaps["gap"], parts["gap"])])
    for name in PLACE:
        named = _largest_part(of_cause, name)
        is_telling = named["idle_us"] > NAMED_PLACE_SHARE * lengths_us[named["gap"]]
        gaps[name] = np.where(is_telling, named[name], -1)
    firsts, lasts = (np.searchsorted(pieces.gaps, gaps["gap"], side) for side in ("left", "right"))
    return gaps | {"start_ns": pieces.starts[firsts], "end_ns": pieces.ends[lasts - 1]}


def _largest_part(parts: Parts, *keys: str) -> Parts:
    """For each gap in order, the values of the keys that hold most of it. Of equal parts the last counts."""
    sums = {name: values[::-1] for name, values in _summed(parts, "gap", *keys).items()}
    return _taken(sums, Groups(sums["gap"]).largest(sums["idle_us"]))


def _spans(pieces: Pieces, limit: int) -> Columns:
    """Stretches that cover all idle time. The longest runs of one cause stand alone, and the rest share slices."""
    is_new_step = np.append(True, np.diff(pieces.steps) != 0)
    runs = np.cumsum(is_new_step | np.append(True, np.diff(pieces.causes) != 0)) - 1
    is_long = np.isin(runs, np.argsort(-np.bincount(runs, pieces.lengths_us), kind="stable")[: limit // 3])
    slices = (
        np.cumsum(pieces.lengths_us * ~is_long) * (limit // 3) / (pieces.lengths_us[~is_long].sum() or 1)
    ).astype(int)
    tiles = np.cumsum(is_new_step | np.append(True, np.diff(np.where(is_long, -1 - runs, slices)) != 0)) - 1
    shares = np.bincount(
        tiles * len(CAUSES) + pieces.causes, pieces.lengths_us, (tiles[-1] + 1) * len(CAUSES)
    )
    causes = shares.reshape(-1, len(CAUSES)).argmax(axis=1)[tiles]
    firsts = np.flatnonzero(is_new_step | np.append(True, np.diff(causes) != 0))
    return {
        "step": pieces.steps[firsts],
        "cause": NAMES[causes[firsts]],
        "start_ns": pieces.starts[firsts],
        "end_ns": pieces.ends[np.append(firsts[1:], 0) - 1],
    }
