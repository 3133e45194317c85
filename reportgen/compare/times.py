"""Where the step's time moved: on the average rank, and on each."""

from collections.abc import Collection

import pandas as pd

from reportgen.compare.pair import Pair, Side
from reportgen.model import tree
from reportgen.model.capture import summary_only_ranks
from reportgen.model.step_parts import with_own_time
from reportgen.model.tables import results
from reportgen.model.waterfall import (
    COMMUNICATION,
    COMPUTING,
    CONCURRENT,
    IDLE,
    IDLE_ITEMS,
    REMAINDER,
    UNKNOWN,
    UNNAMED,
    UNSPLIT,
)

SMALLEST_US = 0.001


def waterfall(pair: Pair) -> pd.DataFrame:
    """The parts of the average rank's step. `old_us` and `new_us` each add up to their run's step time."""
    sides = {"old_us": pair.old, "new_us": pair.new}
    totals = pd.DataFrame({column: _parts(side).mean() for column, side in sides.items()}).fillna(0)
    wholes = totals.set_axis([COMPUTING, COMMUNICATION, IDLE])
    steps = pd.Series({column: side.step_us for column, side in sides.items()})
    wholes.loc[REMAINDER] = steps - wholes.sum()
    # A rank whose host was read on one side alone would seem to have changed its causes.
    is_idle_alike = not pair.ranks_match or _read_in_depth(pair.old) == _read_in_depth(pair.new)
    causes = {column: idle_causes(side).rename(IDLE_ITEMS) for column, side in sides.items()}
    splits = {
        COMPUTING: ({column: _categories(side) for column, side in sides.items()}, CONCURRENT),
        COMMUNICATION: ({column: _roles(side) for column, side in sides.items()}, UNSPLIT),
        IDLE: (causes if is_idle_alike else {}, UNKNOWN),
    }
    pieces = []
    for part in wholes.index:
        split, rest = splits.get(part, ({}, ""))
        # Against a side that has no such split, every item would look new.
        if split and all(len(each) for each in split.values()):
            items = pd.DataFrame(split).fillna(0)
            items.loc[rest] = wholes.loc[part] - items.sum()
        else:
            items = wholes.loc[[part]].set_axis([""])
        pieces.append(items.rename_axis("item").reset_index().assign(part=part))
    table = pd.concat(pieces, ignore_index=True)[["part", "item", *sides]]
    table = table[table[list(sides)].abs().max(axis=1) >= SMALLEST_US]
    return table.assign(change_us=table["new_us"] - table["old_us"]).reset_index(drop=True)


def by_rank(pair: Pair) -> pd.DataFrame:
    """How much longer each part of each rank's mean step has become."""
    old, new = (_parts(side).groupby(side.breakdown["rank"]).mean() for side in (pair.old, pair.new))
    changes = (new - old).add_prefix("change_").reset_index()
    return changes if pair.ranks_match else changes.iloc[:0]


def _parts(side: Side) -> pd.DataFrame:
    """Idle takes in the time before a step's first work, which is where a stall between steps shows."""
    return with_own_time(side.breakdown)[["computing_us", "exposed_communication_us", "idle_us"]]


def idle_causes(side: Side, ranks: Collection[int] = ()) -> "pd.Series[float]":
    """Idle time in a step by its known cause, on the average of these ranks or of all."""
    idle, steps = side.rows(results.IDLE), side.breakdown
    if ranks:
        idle, steps = idle[idle["rank"].isin(ranks)], steps[steps["rank"].isin(ranks)]
    return idle[idle["cause"] != "unknown"].groupby("cause")["idle_us"].sum() / len(steps)


def _read_in_depth(side: Side) -> set[int]:
    return set(side.breakdown["rank"].tolist()) - summary_only_ranks(side.run.inputs)


def _categories(side: Side) -> "pd.Series[float]":
    if side.unlisted_ranks:
        return pd.Series(dtype=float)
    totals = side.rows(results.OVERALL).groupby("path")["total_us"].sum()
    totals = totals[totals.index.str.fullmatch(f"{tree.COMPUTING}/[^/]+")]
    return totals.rename(lambda path: str(path).partition("/")[2]) / len(side.breakdown)


def _roles(side: Side) -> "pd.Series[float]":
    exposed = side.rows(results.EXPOSED)
    if exposed.empty or exposed["role"].isna().all():
        return pd.Series(dtype=float)
    return exposed.groupby(exposed["role"].fillna(UNNAMED))["exposed_us"].sum() / len(side.breakdown)
