"""Collectives whose group is recorded."""

import pandas as pd

from reportgen.arrays import numbered, rows_by
from reportgen.assemble.matching.alignment import Spans
from reportgen.assemble.matching.ops import UNMATCHED, Matches, comparable_bytes, leaders_of
from reportgen.model.capture import P2P_KINDS
from reportgen.model.collectives import ROOTED_KINDS, SLACK_NS, UNEVEN_EXITS


def match_within_groups(ops: pd.DataFrame, matches: Matches) -> None:
    """By name where one is recorded, else as the k-th collective of the group within the step."""
    ops = ops[ops["group"].notna() & ~ops["kind"].isin(P2P_KINDS)]
    _match_by_name(ops[ops["key"].notna()], matches)
    counted = ops[ops["key"].isna()]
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


def _match_by_name(ops: pd.DataFrame, matches: Matches) -> None:
    """A name that no rank repeats in its group needs no step, which ranks may number differently."""
    repeats = ops.duplicated(["rank", "group", "key"]).groupby(ops["group"]).transform("any")
    ops = ops.assign(step=ops["step"].where(repeats, 0))
    ops = ops.assign(repeat=ops.groupby(["rank", "step", "group", "key"], sort=False).cumcount())
    matches.join(ops.index, leaders_of(ops, ["step", "group", "key", "repeat"]))


def align_ragged_groups(ops: pd.DataFrame, matches: Matches, offsets: pd.DataFrame) -> None:
    """Where counting left members apart, aligns their whole sequences, and keeps that if it matches more."""
    counted = ops[ops["group"].notna() & ops["key"].isna() & ~ops["kind"].isin(P2P_KINDS)]
    members = counted.groupby("group")["rank"].transform("nunique")
    is_whole = matches.sizes()[counted.index] == members
    ragged = counted[~is_whole.groupby(counted["group"]).transform("all") & (members > 1)]
    if ragged.empty:
        return
    spans, ranks = Spans.of(ops), ops["rank"].to_numpy()
    for among in rows_by(numbered(ragged, ["group"])).values():
        rows = ragged.index.to_numpy()[among]
        by_rank = {rank: rows[own] for rank, own in rows_by(ranks[rows]).items()}
        expected_ns = offsets["offset_ns"].loc[list(by_rank)].to_numpy()
        if (lined := spans.aligned(list(by_rank.values()), expected_ns)) is None:
            continue
        is_alike = (spans.shapes[lined] == spans.shapes[lined[0]]).all(axis=0)
        lined = lined[:, is_alike & spans.overlap(lined, spans.offsets(lined))]
        if lined.size > is_whole.loc[rows].sum():
            matches.join(rows, UNMATCHED)
            matches.join(lined, lined[0], by_order=True)


def drop_impossible(ops: pd.DataFrame, matches: Matches, offsets: pd.DataFrame) -> None:
    """Undoes a match by order in which one member ends before another starts."""
    ops = ops[matches.by_order & ~ops["kind"].isin((*ROOTED_KINDS, *UNEVEN_EXITS))]
    offset_ns = offsets["offset_ns"].reindex(ops["rank"]).to_numpy()
    members = ops[["start_ns", "end_ns"]].sub(offset_ns, axis=0).groupby(matches.collective[ops.index])
    # Where members do not leave together, their ends give the offsets only roughly.
    slack_ns = SLACK_NS + offsets["error_ns"].reindex(ops["rank"]).to_numpy()
    apart = members["start_ns"].transform("max") > members["end_ns"].transform("min") + slack_ns
    impossible = apart.groupby(matches.collective[ops.index]).transform("all")
    matches.join(ops.index[impossible], UNMATCHED)
