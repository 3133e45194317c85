"""Collectives whose group is recorded."""

import pandas as pd

from reportgen.analysis.matching.ops import (
    ROOTED_KINDS,
    SLACK_NS,
    UNMATCHED,
    Matches,
    comparable_bytes,
    leaders_of,
)
from reportgen.model.capture import P2P_KINDS


def match_within_groups(ops: pd.DataFrame, matches: Matches) -> None:
    """By name where one is recorded, else as the k-th collective of the group within the step."""
    ops = ops[ops["group"].notna() & ~ops["kind"].isin(P2P_KINDS)]
    named, counted = ops[ops["key"].notna()], ops[ops["key"].isna()]
    named = named.assign(repeat=named.groupby(["rank", "step", "group", "key"], sort=False).cumcount())
    matches.join(named.index, leaders_of(named, ["step", "group", "key", "repeat"]))
    if counted.empty:
        return

    own = counted.groupby(["rank", "step", "group"], sort=False)
    counted = counted.assign(
        k=own.cumcount(), count=own["rank"].transform("size"), bytes=comparable_bytes(counted)
    )
    # Members that recorded different numbers of ops cannot be lined up by counting.
    counted = counted.assign(leader=leaders_of(counted, ["step", "group", "count", "k"]))
    agreed = counted[counted.groupby("leader")[["kind", "bytes"]].transform("nunique").max(axis=1) <= 1]
    matches.join(agreed.index, agreed["leader"], by_order=True)


def drop_impossible(ops: pd.DataFrame, matches: Matches, offsets: pd.DataFrame) -> None:
    """Undoes a match by order in which one member ends before another starts."""
    ops = ops[matches.by_order & ~ops["kind"].isin(ROOTED_KINDS)]
    offset_ns = offsets["offset_ns"].reindex(ops["rank"]).to_numpy()
    members = ops[["start_ns", "end_ns"]].sub(offset_ns, axis=0).groupby(matches.collective[ops.index])
    # Where members do not leave together, their ends give the offsets only roughly.
    slack_ns = SLACK_NS + offsets["error_ns"].reindex(ops["rank"]).to_numpy()
    apart = members["start_ns"].transform("max") > members["end_ns"].transform("min") + slack_ns
    impossible = apart.groupby(matches.collective[ops.index]).transform("all")
    matches.join(ops.index[impossible], UNMATCHED)
