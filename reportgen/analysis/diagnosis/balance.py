"""Work that is spread unevenly with no rank to blame: between pipeline stages, or between replicas."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis import evidence
from reportgen.analysis.diagnosis.case import NO_ESTIMATE, NO_PEERS, NO_REPLAY, ONE_STAGE, Answer, Case, State
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.diagnosis.slow_ranks import host_limits
from reportgen.analysis.diagnosis.waiting import staggered_entry_us, steady_leader
from reportgen.arrays import Floats, largest
from reportgen.layout import rank_text
from reportgen.model import kinds
from reportgen.model.capture import P2P_KINDS
from reportgen.model.names import name_ranks
from reportgen.model.run import kind_of
from reportgen.model.tables import results


def stage_work(case: Case, base: Scenario) -> "pd.Series[float]":
    """By stage, how long its average rank computes in a step, less what earlier answers have mended."""
    computing_us = case.own_time["computing_us"] - case.totals(case.replay.recorded.work - base.work)
    return computing_us.groupby(case.own_time["stage"]).mean().dropna()


def rebalanced(case: Case, base: Scenario) -> Scenario:
    """The same work, spread evenly over the stages."""
    work_us = stage_work(case, base)
    return _with_work_added(case, base, case.own_time["stage"].map(work_us.mean() - work_us))


def _lightened(case: Case, base: Scenario, heavy: list[int]) -> Scenario:
    """In each step, the heavy stages compute as long as the median of the others, and idle no longer."""
    table = case.own_time

    def excess_us(positions: Floats) -> "pd.Series[float]":
        times = table.assign(time=case.totals(positions)).pivot_table("time", "stage", "step")
        own_us = times.stack().reindex(pd.MultiIndex.from_frame(table[["stage", "step"]])).to_numpy()
        usual_us = table["step"].map(times.drop(heavy).median())
        return (pd.Series(own_us) - usual_us).where(table["stage"].isin(heavy), 0)

    kept = (1 - excess_us(base.idle) / case.totals(base.idle).clip(lower=1)).clip(0, 1)
    return _with_work_added(case, replace(base, idle=base.idle * case.at_points(kept)), -excess_us(base.work))


def _with_work_added(case: Case, base: Scenario, added_us: "pd.Series[float]") -> Scenario:
    """Stretches the forward and backward passes of each rank and step by this much."""
    passes_us = _work_of_passes(case, base)
    stretch = (added_us.fillna(0) / passes_us.clip(lower=1)).clip(lower=-1)
    done_us = np.minimum(base.work, case.at_points(passes_us))
    return replace(base, work=base.work + done_us * case.at_points(stretch))


def evened(case: Case, base: Scenario) -> Scenario:
    """Every point at the mean of its peers'. A point that no peer shares keeps its share of the step."""
    slots = case.program.points["slot"]
    is_shared = slots.duplicated(keep=False).to_numpy()

    def even(positions: Floats) -> Floats:
        means = pd.Series(positions).groupby(slots).transform("mean").to_numpy()
        scale = case.totals(means) / case.totals(positions).clip(lower=1)
        return np.where(is_shared, means, positions * case.at_points(scale))

    return replace(base, work=even(base.work), idle=even(base.idle))


def _work_of_passes(case: Case, base: Scenario) -> "pd.Series[float]":
    """For each rank and step, the work before the optimizer.

    The passes end with the gradient reduction that follows the last exchange, or else with a final send.
    """
    ops = case.replay.ops
    lasts = ops[ops["kind"].isin(P2P_KINDS)].drop_duplicates("of_step", keep="last").set_index("of_step")
    is_after = ops["start_ns"] > ops["of_step"].map(lasts["start_ns"])
    reductions = (
        ops[ops["role"].isin(("dp", "dp_cp")) & is_after].drop_duplicates("of_step").set_index("of_step")
    )
    ends = reductions["wait"].combine_first(lasts["issue"][lasts["kind"] == "send"]).astype(np.int64)
    totals_us = case.totals(base.work)
    return pd.Series(base.work[ends], ends.index).reindex(totals_us.index).fillna(totals_us)


def ask_stages(case: Case, state: State) -> Answer:
    base = state.scenario
    work = stage_work(case, base)
    if len(work) < 2:
        return Answer(not_checkable=ONE_STAGE)
    tables = {results.STAGE_WORK: work.rename_axis("stage").reset_index(name="computing_us")}
    heavy = [largest(work)]
    at_stake = [work.max() - work.drop(heavy).median(), work.max() - work.mean()]
    worth_us, rebalanced_us = case.worth(
        base, [_lightened(case, base, heavy), rebalanced(case, base)], at_stake
    )
    if rebalanced_us > worth_us and case.matters(rebalanced_us):
        # Heavy stages hide one another, as the first and the last do with an embedding and an output layer.
        heavy = work.index[work > (work.max() + work.min()) / 2].tolist()
        (worth_us,) = case.worth(
            base, [_lightened(case, base, heavy)], [work.max() - work.drop(heavy).median()]
        )
    if not case.matters(worth_us):
        return Answer(tables=tables)

    is_heavy = case.stages.isin(heavy)
    ranks, others = case.stages.index[is_heavy].tolist(), case.stages.index[~is_heavy].tolist()
    lines = evidence.slower_kernels(case.job, ranks, others, "the other stages")
    hosts = {case.job.origins[rank].host for rank in ranks}
    if len(hosts) == 1 and hosts.isdisjoint([None, *(case.job.origins[rank].host for rank in others)]):
        lines.append(f"The stage has host {hosts.pop()} to itself, so a slow host would look the same.")
    own, usual = units.duration_range(work[heavy]), units.duration_range(work.drop(heavy))
    detail = (
        f"{'It computes' if len(heavy) == 1 else 'They compute'} {own} a step, against {usual} on the others"
    )
    remedy = (
        "Move layers to the lighter stages. Count the embedding, and the output layer with its loss, as "
        "layers of their own."
    )
    if case.trusted:
        tables[results.ALTERNATIVES] = pd.DataFrame(
            {"fix": ["Stages rebalanced"], "saving_us": [rebalanced_us]}
        )
        moving = f"would win about {units.duration(rebalanced_us)} of that"
        if not case.matters(rebalanced_us):
            moving = "would win next to nothing, so the work itself has to shrink"
        detail += f", which costs {units.duration(worth_us)} of {units.duration(case.step_us)}. Moving layers {moving}."
        remedy += " The rest of the cost goes only with the excess itself: make its kernels cheaper."
    else:
        detail += f". {NO_ESTIMATE}"
    tunings = [each for each in state.findings if each.fix and each.ranks and set(each.ranks) <= set(ranks)]
    if best := max(tunings, key=lambda each: each.worth_us, default=None):
        detail += f" {best.title.removesuffix('.')}: fixing that {best.worth()}."
        remedy = f"{best.remedy} {remedy}"
    finding = case.finding(
        worth_us,
        kind=kinds.STAGE_IMBALANCE.name,
        ranks=tuple(ranks),
        title=_heavy_title(case, heavy, ranks),
        detail=detail,
        evidence=tuple(lines),
        remedy=remedy,
        link=f"#timeline?rank={ranks[0]}&lanes=pp",
    )
    return Answer((finding,), tables=tables)


def _heavy_title(case: Case, heavy: list[int], ranks: list[int]) -> str:
    if len(heavy) > 1:
        return (
            f"Pipeline stages {rank_text(heavy).replace(',', ', ')} ({name_ranks(ranks)}) hold the job back."
        )
    layout = case.job.resolution.layout
    last = max(case.stages.max(), layout.pp - 1 if layout else 0)
    names = {0: "The first pipeline stage", last: "The last pipeline stage"}
    return f"{names.get(heavy[0], f'Pipeline stage {heavy[0]}')} ({name_ranks(ranks)}) holds the job back."


def ask_uneven(case: Case, state: State) -> Answer:
    if case.stages.is_unique:
        return Answer(not_checkable=NO_PEERS)
    if not case.trusted:
        return Answer(not_checkable=NO_REPLAY)
    if staggered_entry_us(case):
        return Answer(not_checkable="the ranks enter the captured step at different times")
    base = state.scenario
    even = evened(case, base)
    mended_us = sum(finding.worth_us for finding in state.findings if kind_of(finding) is kinds.SLOW_RANK)
    worth_us = min(float(case.replay.savings(base, [even])[0]), host_limits(case).max() - mended_us)
    if not case.matters(worth_us):
        return Answer()

    work_us, idle_us = (
        case.totals(each).abs().sum() for each in (even.work - base.work, even.idle - base.idle)
    )
    in_work = work_us >= idle_us
    title = "Work is uneven between ranks, and no one rank is to blame."
    when = "every step" if case.step_count > 1 else "the one captured step"
    if (leader := steady_leader(case, base)) is not None:
        title = f"Work is uneven between ranks, and rank {leader} has the most in {when}."
    elif (idlest := steady_leader(case, base, direction=-1)) is not None:
        title = f"Work is uneven between ranks, and rank {idlest} has the least in {when}."
    finding = case.finding(
        worth_us,
        kind=kinds.UNEVEN_WORK.name,
        cause="compute" if in_work else "host",
        title=title,
        detail="At each collective the ranks wait for whichever has most to do. "
        + case.outcome("With the same work spread evenly", worth_us),
        evidence=(
            f"The differences lie mostly in {'computing' if in_work else 'idle time, so on the hosts'}.",
        ),
        remedy="Balance sequence lengths between data-parallel ranks and micro-batches, by packing or sorting."
        if in_work
        else "Look for host work that comes and goes: garbage collection, data loading, or too few CPU cores.",
        link="#timeline",
    )
    return Answer((finding,))
