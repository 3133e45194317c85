"""What the step wins when kernels take less time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Case, State
from reportgen.model import kinds
from reportgen.model.names import name_ranks
from reportgen.model.run import kind_of
from reportgen.model.tables import digested

KEYS = ["rank", "step"]
MOST_FINDINGS = 3


def step_gain_us(case: Case, state: State, saved: pd.DataFrame) -> float:
    """`saved` has `gain_us` by rank and step. A stage that waits anyway wins nothing, nor does a slow host."""
    table, base = case.own_time, state.scenario
    saved_us = table.join(saved.groupby(KEYS)["gain_us"].sum(), on=KEYS)["gain_us"].fillna(0)
    # A rank with no list of kernels runs those of its stage.
    saved_us = saved_us.where(table["rank"].isin(_listed(case)))
    saved_us = saved_us.fillna(saved_us.groupby([table["stage"], table["step"]]).transform("mean")).fillna(0)
    at_stake_us = float(saved_us.groupby(table["rank"]).mean().max())
    if not case.matters(at_stake_us):
        return 0.0
    kept = (1 - saved_us / table["computing_us"].clip(lower=1)).fillna(1).clip(0, 1)
    (worth_us,) = case.worth(base, [replace(base, work=base.work * case.at_points(kept))], [at_stake_us])
    host_us = case.job[digested.HOST_BUSY].groupby("rank")["busy_us"].min().median()
    return float(np.fmin(worth_us, np.maximum(case.step_us - host_us, 0)))


def doubt_of_clean(kernels: pd.DataFrame, column: str, what: str) -> str:
    """Why finding nothing would mean little: most of these kernels' time has no value in the column."""
    known_us, total_us = kernels["total_us"][kernels[column].notna()].sum(), kernels["total_us"].sum()
    if not known_us:
        return f"the shapes of {what} are not known"
    if known_us < total_us / 2:
        return f"shapes are known for only {units.percent(known_us / total_us)} of the time of {what}"
    return ""


def _listed(case: Case) -> list[int]:
    return list(case.job[digested.OPERATORS]["rank"].unique())


def on_ranks(case: Case, rows: pd.DataFrame) -> tuple[tuple[int, ...], str]:
    """The ranks of these rows and words that name them, unless they are all."""
    ranks = tuple(sorted(rows["rank"].unique().tolist()))
    if len(ranks) >= len(listed := _listed(case)):
        return (), ""
    peers = case.stages.index[case.stages.isin(case.stages.reindex(ranks))]
    unlisted = peers.difference(listed).tolist()
    return ranks, f" on {name_ranks(ranks)}" + (f" and, it seems, {name_ranks(unlisted)}" if unlisted else "")


def in_a_step(case: Case, rows: pd.DataFrame, column: str = "total_us") -> float:
    """The column's sum on the average of the ranks that have such rows."""
    return float(rows[column].sum()) / (rows["rank"].nunique() * case.step_count)


def without_slow_ranks(rows: pd.DataFrame, state: State) -> pd.DataFrame:
    slow = [
        rank
        for each in state.findings
        if kind_of(each) is kinds.SLOW_RANK and each.cause == "compute"
        for rank in each.ranks
    ]
    return rows[~rows["rank"].isin(slow)]
