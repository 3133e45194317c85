"""Idle time added up by cause and by place, its longest gaps, and its causes along the timeline."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.digest.host.events import Host
from reportgen.digest.host.pieces import CODES, Pieces
from reportgen.model.causes import CAUSES
from reportgen.model.tables import digested
from reportgen.model.tables.table import Tables

PLACE = ["operator", "annotation", "frame"]
PLACES_OF_A_CAUSE = 8
MOST_GAPS = 20
NAMED_PLACE_SHARE = 0.25
"""Of a gap. A place that holds less of it is not named."""
NAMES = np.array(list(CAUSES), object)


def idle_tables(pieces: Pieces, host: Host, room: int) -> Tables:
    if not len(pieces.starts):
        return {}
    columns = {"step": pieces.steps, "cause": pieces.causes, "gap": pieces.gaps, "idle_us": pieces.lengths_us}
    table = pd.DataFrame(columns | _places(pieces, host), copy=False)
    # Nearly all that follows needs only these sums, which are far fewer than the pieces.
    parts = table.groupby(["gap", "step", "cause", *PLACE], as_index=False, sort=False)[["idle_us"]].sum()

    def worded(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(cause=NAMES[rows["cause"]], **{name: host.texts(rows[name]) for name in PLACE})

    totals = parts.groupby(["step", "cause"], as_index=False)[["idle_us"]].sum()
    return {
        digested.IDLE: digested.IDLE.table(totals.assign(cause=NAMES[totals["cause"]])),
        digested.IDLE_PLACES: digested.IDLE_PLACES.table(worded(_costliest_places(parts))),
        digested.IDLE_GAPS: digested.IDLE_GAPS.table(worded(_longest_gaps(parts, pieces))),
        digested.IDLE_SPANS: _spans(pieces, room // 4),
    }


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


def _costliest_places(parts: pd.DataFrame) -> pd.DataFrame:
    keys = ["cause", *PLACE]
    parts = parts[(parts[PLACE] >= 0).any(axis=1)]
    totals = parts.groupby(keys, as_index=False)[["idle_us"]].sum().sort_values("idle_us", ascending=False)
    kept = parts.merge(totals.groupby("cause").head(PLACES_OF_A_CAUSE)[keys])
    return kept.groupby(["step", *keys], as_index=False).agg(
        idle_us=("idle_us", "sum"), count=("gap", "size")
    )


def _longest_gaps(parts: pd.DataFrame, pieces: Pieces) -> pd.DataFrame:
    lengths_us = np.bincount(pieces.gaps, pieces.lengths_us)
    longest = np.argsort(-lengths_us, kind="stable")[:MOST_GAPS]
    parts = parts[parts["gap"].isin(longest)]
    gaps = _largest_part(parts, ["step", "cause"])
    of_cause = parts.merge(gaps[["gap", "cause"]])
    for name in PLACE:
        named = _largest_part(of_cause, [name])
        is_telling = named["idle_us"] > NAMED_PLACE_SHARE * lengths_us[named["gap"]]
        gaps[name] = np.where(is_telling, named[name], -1)
    firsts, lasts = (np.searchsorted(pieces.gaps, gaps["gap"], side) for side in ("left", "right"))
    return gaps.assign(start_ns=pieces.starts[firsts], end_ns=pieces.ends[lasts - 1])


def _largest_part(parts: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """For each gap in order, the values of the keys that hold most of it."""
    sums = parts.groupby(["gap", *keys], as_index=False)[["idle_us"]].sum()
    return sums.sort_values(["gap", "idle_us"]).drop_duplicates("gap", keep="last")


def _spans(pieces: Pieces, limit: int) -> pd.DataFrame:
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
    return digested.IDLE_SPANS.table(
        {
            "step": pieces.steps[firsts],
            "cause": NAMES[causes[firsts]],
            "start_ns": pieces.starts[firsts],
            "end_ns": pieces.ends[np.append(firsts[1:], 0) - 1],
        }
    )
