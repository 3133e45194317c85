"""What the step saves when kernels take less time."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.rules import Detected, Detection
from reportgen.arrays import Floats
from reportgen.messages import NOTHING, Message, listed, say
from reportgen.model.names import name_ranks
from reportgen.model.tables import digested

KEYS = ["rank", "step"]
MOST_FINDINGS = 3


class Gain(NamedTuple):
    at_stake_us: float
    change: Scenario
    most_us: float
    work_kept: Floats  # for each point


def with_gain(case: Case, saved: pd.DataFrame, detection: Detection) -> Detected:
    """The detection with its gain, unless that is negligible even before a replay."""
    if gain := gain_of(case, case.scenario, saved):
        yield replace(detection, worth_us=gain.at_stake_us, change=gain.change, most_us=gain.most_us)


def gain_of(case: Case, base: Scenario, saved: pd.DataFrame) -> Gain | None:
    """`saved` has `gain_us` by rank and step. A stage that waits anyway saves nothing, nor does a slow host."""
    table = case.own_time
    saved_us = table.join(saved.groupby(KEYS)["gain_us"].sum(), on=KEYS)["gain_us"].fillna(0)
    # A rank with no list of kernels runs those of its stage.
    saved_us = saved_us.where(table["rank"].isin(_listed(case)))
    saved_us = saved_us.fillna(saved_us.groupby([table["stage"], table["step"]]).transform("mean")).fillna(0)
    at_stake_us = float(saved_us.groupby(table["rank"]).mean().max())
    if not case.matters(at_stake_us):
        return None
    kept = (1 - saved_us / table["computing_us"].clip(lower=1)).fillna(1).clip(0, 1)
    host_us = case.prices.saved([]).host_us
    most_us = np.inf if np.isnan(host_us) else max(case.step_us - host_us, 0)
    work_kept = case.at_points(kept)
    return Gain(at_stake_us, replace(base, work=base.work * work_kept), most_us, work_kept)


def why_not_checkable(kernels: pd.DataFrame, column: str, what: Message) -> Message:
    """Why finding nothing would mean little: most of these kernels' time has no value in the column."""
    known_us, total_us = kernels["total_us"][kernels[column].notna()].sum(), kernels["total_us"].sum()
    if not known_us:
        return say("the shapes of {kernels} are not known", kernels=what)
    if known_us < total_us / 2:
        return say(
            "shapes are known for only {share} of the time of {kernels}",
            share=units.percent(known_us / total_us),
            kernels=what,
        )
    return NOTHING


def _listed(case: Case) -> list[int]:
    return list(case.job[digested.OPERATORS]["rank"].unique())


def on_ranks(case: Case, rows: pd.DataFrame) -> tuple[tuple[int, ...], Message]:
    """The ranks of these rows and their names, unless they are all."""
    ranks = tuple(sorted(rows["rank"].unique().tolist()))
    if len(ranks) >= len(listing := _listed(case)):
        return (), NOTHING
    peers = case.stages.index[case.stages.isin(case.stages.reindex(ranks))]
    unlisted = peers.difference(listing).tolist()
    if unlisted:
        return ranks, say(
            "{ranks} (and probably {peers})", ranks=name_ranks(ranks), peers=name_ranks(unlisted)
        )
    return ranks, name_ranks(ranks)


def name_shapes(shapes: Iterable[str]) -> Message:
    """16×559×1024 for the recorded 16,559,1024."""
    return listed(shape.replace(",", "×") for shape in shapes if shape)


def in_a_step(case: Case, rows: pd.DataFrame, column: str = "total_us") -> float:
    """The column's sum on the average of the ranks that have such rows."""
    return float(rows[column].sum()) / (rows["rank"].nunique() * case.step_count)


def without_stragglers(rows: pd.DataFrame, case: Case) -> pd.DataFrame:
    slow = [
        rank
        for each in case.findings
        if each.kind == "slow-rank" and each.cause == "compute"
        for rank in each.ranks
    ]
    return rows[~rows["rank"].isin(slow)]
