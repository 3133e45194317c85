"""Ranks whose own time exceeds their peers' by more than noise."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.outliers import UNMISTAKABLE_SHARE, standing_out
from reportgen.analysis.diagnosis.program import END, ISSUE
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.arrays import Floats, median_of_others
from reportgen.layout import coordinates
from reportgen.model.tables import digested

ONE_SIDED, WHOLLY_ONE_SIDED = 0.6, 0.9
"""How much of a rank's differences from its peers must be left when longer and shorter gaps cancel."""
STAGE_IDLE_SHARE = 0.1
"""Of the step. Stages run different layers, so their idle times differ a little by design."""


@dataclass(frozen=True)
class Suspect:
    rank: int
    cause: str | None  # "compute" or "host"; None where the rank's computing is unknown
    excess_us: float  # per step, over all steps
    steps: tuple[int, ...]  # those in which it is slow
    has_peers: bool = True  # if not, its whole stage idles longer than the other stages


def find_suspects(case: Case) -> list[Suspect]:
    suspects = list(_among_peers(case))
    return [*_without_uneven_work(case, suspects), *_idle_stages(case, {each.rank for each in suspects})]


def like_peers(case: Case, base: Scenario, suspects: Collection[int] = ()) -> Scenario:
    """Every point at the median of the rank's other peers. Suspects count only if nobody else is left.

    A suspect is held against peers that were recorded in the same depth, if there are any.
    """
    points = case.program.points
    slots, suspected = points["slot"].to_numpy(), points["rank"].isin(suspects).to_numpy()
    has_kernels = case.program.steps["has_kernels"].to_numpy()[points["of_step"]]

    def typical(positions: Floats) -> Floats:
        medians = median_of_others(positions, slots)
        for peers in (slots, 2 * slots + has_kernels) if suspected.any() else ():
            innocent = pd.Series(positions).mask(suspected).groupby(peers).transform("median").to_numpy()
            medians = np.where(suspected & ~np.isnan(innocent), innocent, medians)
        # A point that no peer shares keeps its share of the step.
        scale = (case.totals(medians) / case.totals(positions).clip(lower=1)).fillna(1)
        return np.where(np.isnan(medians), positions * case.at_points(scale), medians)

    work = typical(base.work)
    return replace(base, work=work, idle=typical(base.own) - work)


def stage_idle(case: Case) -> pd.DataFrame:
    """By stage and step, the idle time of its least idle rank. It is known only beside a kernel list."""
    table = case.own_time[case.program.steps["has_kernels"]]
    return table.pivot_table("idle_us", "stage", "step", "min")


def beyond_the_others(times: pd.DataFrame, row: int, slow: Collection[int]) -> "pd.Series[float]":
    """Of a table with a column for each step: how far a row exceeds the median of those that are not slow."""
    others = times.drop([*slow]) if len(slow) < len(times) else times.drop(row)
    return times.loc[[row]].iloc[0] - others.median()


def _among_peers(case: Case) -> Iterator[Suspect]:
    """A small excess must hold with the peers' pauses as their own time, too.

    A pause counts as exposed communication if an op happens to run beside it. That can make the one rank with
    no such op look a little slow.
    """
    table = case.own_time.merge(case.job[digested.PAUSES], "left")
    table["with_pauses_us"] = table["own_us"] + table["paused_us"].fillna(0)
    for _, peers in table.groupby("stage"):
        by_step = partial(peers.pivot, index="rank", columns="step")
        if not (found := standing_out(by_step(values="own_us"), case.step_us)):
            continue
        confirmed = standing_out(by_step(values="with_pauses_us"), case.step_us)
        parts = [by_step(values=part) for part in ("own_us", "computing_us", "idle_us")]
        for rank, steps in found.items():
            excess_us, compute_us, host_us = (
                float(beyond_the_others(times[list(steps)], rank, found).sum(min_count=1)) for times in parts
            )
            cause = None if np.isnan(compute_us) else "compute" if compute_us >= host_us else "host"
            if rank in confirmed or excess_us > UNMISTAKABLE_SHARE * case.step_us * len(steps):
                yield Suspect(rank, cause, excess_us / case.step_count, steps)


def _idle_stages(case: Case, known: set[int]) -> Iterator[Suspect]:
    """Stages compute different layers, but have no reason to idle differently. This finds a rank with no peer."""
    if case.stages.nunique() < 2:
        return
    idle, computing = stage_idle(case), case.own_time.pivot_table("computing_us", "stage", "step")
    found = standing_out(idle, case.step_us)
    for stage, steps in found.items():
        idle_us, computing_us = (
            float(beyond_the_others(times[list(steps)], stage, found).sum()) for times in (idle, computing)
        )
        # More layers bring more gaps between kernels, and such idle time belongs to the heavy stage.
        if idle_us > max(computing_us, STAGE_IDLE_SHARE * case.step_us * len(steps)):
            for rank in sorted(set(case.stages.index[case.stages == stage]) - known):
                yield Suspect(rank, "host", idle_us / case.step_count, steps, has_peers=False)


def _without_uneven_work(case: Case, suspects: list[Suspect]) -> list[Suspect]:
    """Longer inputs slow a whole model replica too, but by an amount that changes with every micro-batch."""
    if not suspects:
        return []
    base, program = case.replay.recorded, case.program
    usual = like_peers(case, base, [suspect.rank for suspect in suspects])
    issues = program.points[program.points["place"].isin((ISSUE, END))]
    parts = {"compute": base.work - usual.work, "host": base.idle - usual.idle, None: base.own - usual.own}
    replicas = _whole_replicas(case, {suspect.rank for suspect in suspects if suspect.cause == "compute"})
    steps, kept = program.steps, []
    modelled = set(
        steps["rank"][~steps["has_kernels"] & steps.groupby("stage")["has_kernels"].transform("any")]
    )
    for suspect in suspects:
        rows = issues.index[(issues["rank"] == suspect.rank) & issues["step"].isin(suspect.steps)]
        # Without its kernels, a rank's work is taken to follow its peers', and so is always one-sided.
        known = (None,) if suspect.rank in modelled else (suspect.cause, None)
        one_sided = max(_one_sided(parts[part][rows], issues["step"][rows]) for part in known)
        is_unmistakable = suspect.excess_us > UNMISTAKABLE_SHARE * case.step_us
        if is_unmistakable or one_sided >= (WHOLLY_ONE_SIDED if suspect.rank in replicas else ONE_SIDED):
            kept.append(suspect)
    return kept


def _one_sided(lead: Floats, steps: "pd.Series[int]") -> float:
    """Of a rank's lead over its peers at successive points: the net growth, over all that it moves either way."""
    leads = pd.Series(lead, steps.index)
    growth = leads - leads.groupby(steps).shift(fill_value=0)
    return float(growth.sum() / max(growth.abs().sum(), 1))


def _whole_replicas(case: Case, ranks: set[int]) -> set[int]:
    """Those of the ranks whose whole tensor- and context-parallel block is among them."""
    layout = case.job.resolution.layout
    if layout is None:
        return ranks
    captured = pd.DataFrame(coordinates(layout)).loc[list(case.job.origins)]
    whole = captured.assign(among=captured.index.isin(ranks)).groupby(["dp", "pp"])["among"].transform("all")
    return set(captured.index[whole].tolist())
