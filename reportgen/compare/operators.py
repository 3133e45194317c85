"""Operators by name, whatever their shapes: how often each runs in a step, and for how long."""

import numpy as np
import pandas as pd

from reportgen.compare.pair import Pair
from reportgen.model.tables import results

STEADY_SHARE, STEADY_RANK_SHARE = 0.02, 0.1
"""An operator is unchanged within the first share of its time on average, and the second on every rank."""
STEADY_STEP_SHARE = 0.005
"""Nor may it move any rank by more than this share of the step."""


def by_rank(pair: Pair) -> pd.DataFrame:
    """Calls and time in a step, by rank and name. Empty where operators cannot be compared."""
    old, new = pair.old.rows(results.OPERATORS), pair.new.rows(results.OPERATORS)
    if pair.ranks_match:
        old, new = old[old["rank"].isin(new["rank"])], new[new["rank"].isin(old["rank"])]
    if old.empty or new.empty or not pair.operators_match:
        return pd.DataFrame()
    sides = [_per_step(old, pair, "old"), _per_step(new, pair, "new")]
    calls = sides[0].merge(sides[1], on=["rank", "name"], how="outer").fillna(0)
    return calls.assign(change_us=calls["new_us"] - calls["old_us"])


def averaged(calls: pd.DataFrame) -> pd.DataFrame:
    """Each operator on the average of these ranks, its change split into more calls, more work in each, and speed."""
    columns = ["old_count", "new_count", "old_us", "new_us", "old_work", "new_work", "change_us"]
    table = calls.groupby("name")[columns].sum() / calls["rank"].nunique()
    for side in ("old", "new"):
        table[f"{side}_call_us"] = table[f"{side}_us"] / table[f"{side}_count"].replace(0, np.nan)
    more_calls = table["new_count"] - table["old_count"]
    table["by_count_us"] = more_calls * table["old_call_us"].fillna(table["new_call_us"])
    old_work, new_work = (table.pop(f"{side}_work") / table[f"{side}_count"] for side in ("old", "new"))
    more_work = (new_work / old_work - 1).where((old_work > 0) & (new_work > 0))
    table["by_work_us"] = more_work * table["old_call_us"] * table["new_count"]
    table["by_call_us"] = table["change_us"] - table["by_count_us"] - table["by_work_us"].fillna(0)
    return table.reset_index()


def changes(calls: pd.DataFrame, pair: Pair) -> pd.DataFrame:
    """Every operator, with the rank on which it changed most; the largest such change first."""
    if calls.empty:
        return calls
    table = averaged(calls)
    peaks = calls.loc[calls["change_us"].abs().groupby(calls["name"]).idxmax()].reset_index(drop=True)
    moves_all = table["change_us"].abs() > STEADY_SHARE * table["old_us"]
    allowed_us = (STEADY_RANK_SHARE * peaks["old_us"]).clip(upper=STEADY_STEP_SHARE * pair.old.step_us)
    moves_one = peaks["change_us"].abs() > allowed_us
    statuses = {
        "appeared": table["old_count"] == 0,
        "vanished": table["new_count"] == 0,
        "unchanged": ~moves_all & ~moves_one,
        "slower": table["change_us"].where(moves_all, peaks["change_us"]) > 0,
    }
    table["status"] = np.select(list(statuses.values()), list(statuses), "faster")
    if pair.ranks_match:
        table = table.assign(peak_rank=peaks["rank"], peak_change_us=peaks["change_us"])
    return table.iloc[np.argsort(-peaks["change_us"].abs().to_numpy(), kind="stable")].reset_index(drop=True)


def _per_step(operators: pd.DataFrame, pair: Pair, prefix: str) -> pd.DataFrame:
    # Where ranks do not match, all of them stand as one.
    ranks = operators["rank"] if pair.ranks_match else pd.Series(0, operators.index, name="rank")
    steps = operators[["rank", "step"]].drop_duplicates().groupby(ranks).size()
    # Runs that an earlier release saved have neither operations nor bytes.
    amounts = operators.reindex(columns=["flops", "bytes"]).astype(float)
    operators = operators.assign(work=amounts["flops"].fillna(amounts["bytes"]))
    sums = (
        operators.groupby([ranks, operators["name"].astype("str")])[["count", "total_us", "work"]]
        .sum()
        .astype(float)
    )
    return (
        sums.div(steps, axis=0, level="rank")
        .set_axis([f"{prefix}_count", f"{prefix}_us", f"{prefix}_work"], axis=1)
        .reset_index()
    )
