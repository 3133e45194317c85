"""Ranks whose gaps are longer than their peers' by more than noise."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.peers import Floats, median_of_others, numbered
from reportgen.layout import coordinates

SMALLEST_EXCESS_SHARE = 0.005
MOST_CANDIDATES = 512
STEADY_DEVIATIONS = 3
PASSING_DEVIATIONS = 15
ONE_SIDED, WHOLLY_ONE_SIDED, PASSING_ONE_SIDED = 0.6, 0.9, 0.98
"""How much of a rank's differences from its peers must be left when longer and shorter gaps cancel."""


@dataclass(frozen=True)
class Suspect:
    rank: int
    cause: str | None  # "compute" or "host"; None where the rank's computing is unknown
    excess_us: float  # per step, over all steps
    steps: tuple[int, ...]  # those in which it is slow


def like_peers(case: Case, base: Scenario, suspects: Collection[int] = ()) -> Scenario:
    """Every gap as the median of the rank's other peers, of whom the suspects count only if nobody else is left."""
    rows = case.rows
    slots, suspected = rows["slot"].to_numpy(), rows["rank"].isin(suspects).to_numpy()

    def typical(values: Floats, sets: NDArray[np.int64], suspected: NDArray[np.bool_]) -> Floats:
        medians = median_of_others(values, sets)
        if not suspected.any():
            return medians
        innocent = pd.Series(values).mask(suspected).groupby(sets).transform("median").to_numpy()
        return np.where(suspected & ~np.isnan(innocent), innocent, medians)

    # Overlapped ops fall in different places on different ranks. A gap that no peer shares is scaled instead.
    steps = case.cluster.tables["breakdown"].dropna(subset="computing_us")
    steps = steps.assign(stage=steps["rank"].map(case.stages))
    computing = steps["computing_us"].to_numpy()
    usual = typical(computing, numbered(steps, ["stage", "step"]), steps["rank"].isin(suspects).to_numpy())
    scales = steps[["rank", "step"]].assign(scale=usual / computing.clip(min=1))
    scaled = base.work * rows[["rank", "step"]].merge(scales, "left")["scale"].fillna(1).to_numpy()
    gap, work = typical(base.gap, slots, suspected), typical(base.work, slots, suspected)
    shared = ~np.isnan(gap)
    return replace(base, work=np.where(shared, work, scaled), idle=np.where(shared, gap - work, base.idle))


def excess_by_step(case: Case, base: Scenario, usual: Scenario) -> pd.DataFrame:
    """By rank and step, how far work, idle and both exceed the peers', and how far they differ either way."""
    parts = {
        "compute": base.work - usual.work,
        "host": base.idle - usual.idle,
        "excess": base.gap - usual.gap,
    }
    parts |= {f"{name}_apart": np.abs(values) for name, values in parts.items()}
    return pd.DataFrame(parts)[case.rows["spine"]].groupby([case.rows["rank"], case.rows["step"]]).sum()


def find_suspects(case: Case, excess: pd.DataFrame) -> list[Suspect]:
    by_step = excess["excess"].unstack()
    means = by_step.mean(axis=1)
    stages = case.stages[by_step.index]
    is_measured = case.cluster.tables["breakdown"].groupby("rank")["computing_us"].count() > 0
    found = {}
    for rank in means[means > SMALLEST_EXCESS_SHARE * case.step_us].nlargest(MOST_CANDIDATES).index:
        peers = by_step[(stages == stages[rank]) & (by_step.index != rank)]
        if peers.empty or not (steps := _slow_steps(by_step.loc[rank].dropna(), peers)):
            continue
        own = excess.loc[rank].loc[steps].sum()
        cause = "compute" if own["compute"] >= own["host"] else "host"
        one_sided = max(own[part] / max(own[f"{part}_apart"], 1) for part in (cause, "excess"))
        excess_us = float(own["excess"]) / case.step_count
        suspect = Suspect(int(rank), cause if is_measured[rank] else None, excess_us, tuple(steps))
        found[suspect] = one_sided
    replicas = _whole_replicas(case, {suspect.rank for suspect in found if suspect.cause == "compute"})
    # Longer inputs slow a whole model replica too, but by an amount that changes with every micro-batch.
    return [
        suspect
        for suspect, one_sided in found.items()
        if one_sided >= (WHOLLY_ONE_SIDED if suspect.rank in replicas else ONE_SIDED)
        and not (
            suspect.rank in replicas
            and len(suspect.steps) < case.step_count
            and one_sided < PASSING_ONE_SIDED
        )
    ]


def _slow_steps(own: "pd.Series[float]", peers: pd.DataFrame) -> list[int]:
    """All steps if the rank is slow in each and overall; else those in which it stands far out."""
    totals = peers.mean(axis=1)
    deviation = (totals - totals.median()).abs().median()
    is_steady = (own > 0).all() and own.min() > own.max() / PASSING_DEVIATIONS
    if is_steady and own.mean() - max(totals.median(), 0) > STEADY_DEVIATIONS * deviation:
        return list(own.index.tolist())
    if len(own) < 2:
        return []
    # With one peer, the peer's differences mirror the rank's own, so only its quieter steps show the noise.
    noise = peers.abs().stack().median() if len(peers) > 2 else own.abs().quantile(0.5, "lower")
    return list(own.index[own > PASSING_DEVIATIONS * noise].tolist())


def _whole_replicas(case: Case, ranks: set[int]) -> set[int]:
    """Those of the ranks whose whole tensor- and context-parallel block is among them."""
    layout = case.cluster.resolution.layout
    if layout is None:
        return ranks
    captured = pd.DataFrame(coordinates(layout)).loc[list(case.cluster.origins)]
    whole = captured.assign(among=captured.index.isin(ranks)).groupby(["dp", "pp"])["among"].transform("all")
    return set(captured.index[whole].tolist())
