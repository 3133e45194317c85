"""Work that is spread unevenly with no rank to blame: between pipeline stages, or between replicas."""

from dataclasses import replace

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis import evidence
from reportgen.analysis.diagnosis.case import NO_PEERS, NO_REPLAY, ONE_STAGE, Answer, Case
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.model.capture import P2P_KINDS
from reportgen.model.names import name_ranks


def stage_work(case: Case, base: Scenario) -> "pd.Series[float]":
    """By stage, how long its average rank computes in a step, less what earlier answers have mended."""
    rows = case.rows
    mended = pd.Series((case.replay.recorded.work - base.work) * rows["spine"]).groupby(rows["rank"]).sum()
    computing = case.cluster.tables["breakdown"].groupby("rank")["computing_us"].mean()
    return (computing - mended / case.step_count).groupby(case.stages).mean().dropna()


def with_stage_work(case: Case, base: Scenario, wanted: "pd.Series[float]") -> Scenario:
    """Stretches each stage's forward and backward passes until the stage computes for the wanted time."""
    rows, is_update = case.rows, _is_update(case.rows)
    update = pd.Series(base.work * is_update * rows["spine"]).groupby(rows["rank"]).sum() / case.step_count
    update = update.groupby(case.stages).mean()
    scales = (wanted - update).clip(lower=0) / (stage_work(case, base) - update).clip(lower=1)
    return replace(base, work=base.work * rows["stage"].map(scales).mask(is_update).fillna(1).to_numpy())


def evened(case: Case, base: Scenario) -> Scenario:
    """Every gap as the mean of its peers'."""
    means = pd.DataFrame({"work": base.work, "idle": base.idle}).groupby(case.rows["slot"]).transform("mean")
    return replace(base, work=means["work"].to_numpy(), idle=means["idle"].to_numpy())


def _is_update(rows: pd.DataFrame) -> "pd.Series[bool]":
    """The gaps that follow the gradient reduction after a step's last send, where the optimizer runs."""
    steps = [rows["lane"], rows["step"]]
    last_send_ns = rows["start_ns"].where(rows["kind"].isin(P2P_KINDS)).groupby(steps).transform("max")
    data_parallel = rows["role"].isin(("dp", "dp_cp"))
    reduced = (data_parallel & rows["spine"] & (rows["start_ns"] > last_send_ns)).groupby(steps).cummax()
    same_step = rows["step"] == rows["step"].to_numpy()[rows["anchor"]]
    return (same_step | data_parallel) & reduced.to_numpy()[rows["anchor"]]


def ask_stages(case: Case, base: Scenario) -> Answer:
    work = stage_work(case, base)
    if len(work) < 2:
        return Answer(not_checkable=ONE_STAGE)
    stage = int(work.nlargest(1).index[0])
    usual_us = float(work.drop(stage).median())
    targets = [work.mask(work.index == stage, usual_us), work * 0 + work.mean()]
    at_stake = [work[stage] - usual_us, work[stage] - work.mean()]
    worth_us, rebalanced_us = case.worth(
        base, (with_stage_work(case, base, each) for each in targets), at_stake
    )
    if not case.matters(worth_us):
        return Answer()

    ranks, others = (
        case.stages.index[wanted].tolist() for wanted in (case.stages == stage, case.stages != stage)
    )
    layout = case.cluster.resolution.layout
    names = {
        0: "The first pipeline stage",
        max(work.index.max(), layout.pp - 1 if layout else 0): "The last pipeline stage",
    }
    lines = evidence.slower_kernels(case.cluster, ranks, others, "the other stages")
    if case.trusted:
        lines.append(
            f"Spreading the same work evenly over the stages would win {units.duration(rebalanced_us)}."
        )
    hosts = {case.cluster.origins[rank].host for rank in ranks}
    if len(hosts) == 1 and hosts.isdisjoint([None, *(case.cluster.origins[rank].host for rank in others)]):
        lines.append(f"The stage has host {hosts.pop()} to itself, so a slow host would look the same.")
    finding = case.finding(
        worth_us,
        kind="stage-imbalance",
        ranks=tuple(ranks),
        title=f"{names.get(stage, f'Pipeline stage {stage}')} ({name_ranks(ranks)}) holds the job back.",
        detail=f"It computes {units.duration(work[stage])} a step, against {units.duration(usual_us)} on the "
        f"others. {case.outcome('Without that excess', worth_us)}",
        evidence=tuple(lines),
        remedy="Move layers from this stage to lighter ones. Count the embedding, and the output layer with its "
        "loss, as layers of their own.",
        link=f"#timeline?rank={ranks[0]}",
    )
    return Answer((finding,), alternatives={"Stages rebalanced": rebalanced_us} if case.trusted else {})


def ask_uneven(case: Case, base: Scenario) -> Answer:
    if case.stages.is_unique:
        return Answer(not_checkable=NO_PEERS)
    if not case.trusted:
        return Answer(not_checkable=NO_REPLAY)
    rows = case.rows
    even = evened(case, base)
    worth_us = float(case.replay.savings(base, [even])[0])
    if not case.matters(worth_us):
        return Answer()

    in_work = abs(even.work - base.work).sum() >= abs(even.idle - base.idle).sum()
    longest = rows["rank"][pd.Series(base.gap)[rows["spine"]].groupby(rows["slot"]).idxmax()]
    finding = case.finding(
        worth_us,
        kind="uneven-work",
        cause="compute" if in_work else "host",
        title="Work is uneven between ranks, and no one rank is to blame.",
        detail="At each collective the ranks wait for whichever has most to do. "
        + case.outcome("With the same work spread evenly", worth_us),
        evidence=(
            f"The differences lie mostly in {'computing' if in_work else 'idle time, so on the hosts'}.",
            f"The longest gap before an operator falls on {units.counted(longest.nunique(), 'rank')} in turn.",
        ),
        remedy="Balance sequence lengths between data-parallel ranks and micro-batches, by packing or sorting."
        if in_work
        else "Look for host work that comes and goes: garbage collection, data loading, or too few CPU cores.",
        link="#timeline",
    )
    return Answer((finding,))
