"""Ranks whose own time exceeds their peers' by more than noise."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.program import END, ISSUE
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.arrays import Floats, median_of_others
from reportgen.layout import coordinates

SMALLEST_EXCESS_SHARE = 0.005
MOST_CANDIDATES = 512
STEADY_STEPS = 0.9
"""A rank that leads in this share of the steps is slow throughout."""
PEER_DEVIATIONS, STEP_DEVIATIONS, PASSING_DEVIATIONS = 3, 4, 15
"""In median absolute deviations: of peers' means, and of single steps for a lasting and a passing fault."""
ONE_SIDED, WHOLLY_ONE_SIDED = 0.6, 0.9
"""How much of a rank's differences from its peers must be left when longer and shorter gaps cancel."""
UNMISTAKABLE_SHARE, PASSING_SHARE, STAGE_IDLE_SHARE = 0.2, 0.1, 0.1
"""Of the step: an excess that needs no further proof, and the least that counts in some steps or between stages."""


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
    """Every point at the median of the rank's other peers. Suspects count only if nobody else is left."""
    points = case.program.points
    slots, suspected = points["slot"].to_numpy(), points["rank"].isin(suspects).to_numpy()

    def typical(positions: Floats) -> Floats:
        medians = median_of_others(positions, slots)
        if suspected.any():
            innocent = pd.Series(positions).mask(suspected).groupby(slots).transform("median").to_numpy()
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


def beyond_the_others(times: pd.DataFrame, stage: int) -> "pd.Series[float]":
    """Of a table by stage and step: how far one stage exceeds the median of the others in each step."""
    return times.loc[[stage]].iloc[0] - times.drop(stage).median()


def _among_peers(case: Case) -> Iterator[Suspect]:
    """A pause counts as exposed communication if an op happens to run beside it, which can make the one rank
    without such an op look a little slow. So a small excess must hold with those pauses as own time too."""
    table = case.own_time.merge(case.cluster.tables["pauses"], "left")
    table["with_pauses_us"] = table["own_us"] + table["paused_us"].fillna(0)
    for _, peers in table.groupby("stage"):
        found, confirmed = (
            dict(_standing_out(peers.pivot(index="rank", columns="step", values=time), case.step_us))
            for time in ("own_us", "with_pauses_us")
        )
        for rank, steps in found.items():
            own = peers[(peers["rank"] == rank) & peers["step"].isin(steps)]
            excess_us, compute_us, host_us = (
                (own[part] - own[f"peer_{part}"]).sum(min_count=1)
                for part in ("own_us", "computing_us", "idle_us")
            )
            cause = None if np.isnan(compute_us) else "compute" if compute_us >= host_us else "host"
            if rank in confirmed or excess_us > UNMISTAKABLE_SHARE * case.step_us * len(steps):
                yield Suspect(rank, cause, float(excess_us) / case.step_count, steps)


def _idle_stages(case: Case, known: set[int]) -> Iterator[Suspect]:
    """Stages compute different layers, but have no reason to idle differently. This finds a rank with no peer."""
    if case.stages.nunique() < 2:
        return
    idle, computing = stage_idle(case), case.own_time.pivot_table("computing_us", "stage", "step")
    for stage, steps in _standing_out(idle, case.step_us):
        idle_us, computing_us = (
            float(beyond_the_others(times, stage)[list(steps)].sum()) for times in (idle, computing)
        )
        # More layers bring more gaps between kernels, and such idle time belongs to the heavy stage.
        if idle_us > max(computing_us, STAGE_IDLE_SHARE * case.step_us * len(steps)):
            for rank in sorted(set(case.stages.index[case.stages == stage]) - known):
                yield Suspect(rank, "host", idle_us / case.step_count, steps, has_peers=False)


def _standing_out(times: pd.DataFrame, step_us: float) -> Iterator[tuple[int, tuple[int, ...]]]:
    """The rows of a table by step that exceed the others, each with the steps in which it does."""
    if len(times) < 2:
        return
    values = times.to_numpy()
    step_of = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    excess = np.nan_to_num(values - median_of_others(values.ravel(), step_of.ravel()).reshape(values.shape))
    means = excess.mean(axis=1)
    for row in np.argsort(-means)[:MOST_CANDIDATES]:
        if means[row] <= SMALLEST_EXCESS_SHARE * step_us:
            return
        innocent = values[means < means[row] / 2]
        if 2 * len(innocent) < len(values):
            continue  # where most are slow, it is the others that stand out
        is_slow = _is_slow_throughout(values[row], innocent, step_us) | _is_far_out(
            values[row], innocent, step_us
        )
        if is_slow.any():
            yield int(times.index[row]), tuple(map(int, times.columns[is_slow]))


def _is_slow_throughout(own: Floats, innocent: Floats, step_us: float) -> bool:
    usual = np.median(innocent, axis=0)
    excess = own - usual
    leads = own > np.quantile(innocent, 0.9, axis=0, method="higher")
    is_steady = (
        leads.mean() >= STEADY_STEPS
        and np.quantile(excess, 1 - STEADY_STEPS) > excess.max() / PASSING_DEVIATIONS
    )
    if is_steady and np.median(excess) > UNMISTAKABLE_SHARE * step_us:
        return True
    return bool(
        is_steady
        and innocent.size > 1  # one step against one peer could be chance
        and excess.mean() > PEER_DEVIATIONS * _deviation((innocent - usual).mean(axis=1))
        and np.median(excess) > STEP_DEVIATIONS * _noise(innocent, excess) / np.sqrt(len(own))
    )


def _is_far_out(own: Floats, innocent: Floats, step_us: float) -> NDArray[np.bool_]:
    """The steps in which a rank that is otherwise like its peers is far slower."""
    excess = own - np.median(innocent, axis=0)
    if len(innocent) > 2:
        noise = float(np.median(np.abs(innocent - np.roll(innocent, 1, axis=0))))
    else:
        # With one or two peers, only the rank's own quieter steps show the noise.
        noise = float(np.quantile(np.abs(excess), 0.5, method="lower"))
    noise = min(noise, _wobble(innocent))
    is_far_out: NDArray[np.bool_] = excess > max(PASSING_DEVIATIONS * noise, PASSING_SHARE * step_us)
    return is_far_out & (len(own) > 1)


def _noise(innocent: Floats, excess: Floats) -> float:
    """How much the difference between two like ranks changes from step to step."""
    return min(_deviation(excess), _wobble(innocent))


def _wobble(innocent: Floats) -> float:
    """How much a rank's own time changes from step to step, where there are steps enough to tell."""
    return (
        float(np.sqrt(2) * np.median([_deviation(row) for row in innocent[:16]]))
        if innocent.shape[1] > 3
        else np.inf
    )


def _deviation(values: Floats) -> float:
    return float(np.median(np.abs(values - np.median(values))))


def _without_uneven_work(case: Case, suspects: list[Suspect]) -> list[Suspect]:
    """Longer inputs slow a whole model replica too, but by an amount that changes with every micro-batch."""
    if not suspects:
        return []
    base, program = case.replay.recorded, case.program
    usual = like_peers(case, base)
    issues = program.points[program.points["place"].isin((ISSUE, END))]
    parts = {"compute": base.work - usual.work, "host": base.idle - usual.idle, None: base.own - usual.own}
    replicas = _whole_replicas(case, {suspect.rank for suspect in suspects if suspect.cause == "compute"})
    kept = []
    for suspect in suspects:
        rows = issues.index[(issues["rank"] == suspect.rank) & issues["step"].isin(suspect.steps)]
        one_sided = max(_one_sided(parts[part][rows], issues["step"][rows]) for part in (suspect.cause, None))
        if (
            one_sided >= (WHOLLY_ONE_SIDED if suspect.rank in replicas else ONE_SIDED)
            or suspect.excess_us > UNMISTAKABLE_SHARE * case.step_us
        ):
            kept.append(suspect)
    return kept


def _one_sided(lead: Floats, steps: "pd.Series[int]") -> float:
    """Of a rank's lead over its peers at successive points: the net growth, over all that it moves either way."""
    leads = pd.Series(lead, steps.index)
    growth = leads - leads.groupby(steps).shift(fill_value=0)
    return float(growth.sum() / max(growth.abs().sum(), 1))


def _whole_replicas(case: Case, ranks: set[int]) -> set[int]:
    """Those of the ranks whose whole tensor- and context-parallel block is among them."""
    layout = case.cluster.resolution.layout
    if layout is None:
        return ranks
    captured = pd.DataFrame(coordinates(layout)).loc[list(case.cluster.origins)]
    whole = captured.assign(among=captured.index.isin(ranks)).groupby(["dp", "pp"])["among"].transform("all")
    return set(captured.index[whole].tolist())
