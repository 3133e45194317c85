"""Costs that every job pays to some degree. Removing one altogether gives an upper bound on any fix."""

from dataclasses import replace
from typing import Any

from reportgen import units
from reportgen.analysis.breakdown import as_measured
from reportgen.analysis.diagnosis.balance import evened, rebalanced, stage_work
from reportgen.analysis.diagnosis.case import NO_REPLAY, ONE_STAGE, Answer, Case, State
from reportgen.model import kinds
from reportgen.model.capture import P2P_KINDS
from reportgen.model.run import grade_bound, kind_of
from reportgen.model.tables import assembled, digested

ROUNDING = 1.005


def ask_communication(case: Case, state: State) -> Answer:
    base, ops = state.scenario, case.replay.ops
    exposed_us = as_measured(case.job)["exposed_communication_us"].mean()
    if ops.empty and not exposed_us > 0:
        return Answer(not_checkable="no communication was recorded")
    if any(kind_of(finding) is kinds.MISSING_RANKS for finding in state.findings):
        return Answer(not_checkable="it cannot be told from waiting for the ranks that are missing")
    # What findings have put down to a rank or a stage is waiting, and is not at stake a second time.
    waiting_us = sum(
        finding.worth_us for finding in state.findings if finding.ranks and not kind_of(finding).is_tuning
    )
    (worth_us,) = case.worth(
        base, [replace(base, transfer=base.transfer * ops["is_fused"].to_numpy())], [exposed_us - waiting_us]
    )
    what, remedy = _communication_words(case)
    return _bound(
        case,
        worth_us,
        removed_us=exposed_us,
        kind=kinds.EXPOSED_COMMUNICATION.name,
        title=f"{what} not hidden behind computing.",
        fact=f"Exposed communication, waiting included, takes the average rank {units.duration(exposed_us)} of a "
        f"step of {units.duration(case.step_us)}.",
        change="Hiding every transfer",
        remedy=remedy,
        link="#breakdown?sort=exposed_communication_us",
    )


def ask_bubble(case: Case, state: State) -> Answer:
    base = state.scenario
    work = stage_work(case, base)
    if len(work) < 2:
        return Answer(not_checkable=ONE_STAGE)
    if not case.trusted:
        return Answer(not_checkable=NO_REPLAY)
    ops, table = case.replay.ops, case.own_time
    even = evened(case, rebalanced(case, base))
    # With stages and peers even, what a rank still waits for is the pipeline filling and draining.
    transfer_us = ops["stalled_us"].clip(upper=even.transfer).groupby(ops["rank"]).sum()
    busy_us = case.totals(even.own).groupby(table["rank"]).sum().add(transfer_us, fill_value=0)
    worth_us = float(case.replay.step_times([even])[0] - busy_us.max() / case.step_count)
    return _bound(
        case,
        worth_us,
        removed_us=worth_us,
        kind=kinds.PIPELINE_BUBBLE.name,
        title="Stages wait while the pipeline fills and drains.",
        fact="They would do so even with equal stages.",
        change="Removing that wait",
        remedy="Use more micro-batches in a step, an interleaved schedule, or fewer stages.",
        link="#timeline?lanes=pp",
    )


def _communication_words(case: Case) -> tuple[str, str]:
    """What is exposed most, and a remedy that fits it and the job."""
    ops = case.replay.ops
    ops = ops.assign(exposed_us=ops["stalled_us"].clip(upper=ops["transfer_us"]))
    totals = ops.groupby(["kind", "role"], dropna=False, as_index=False)[["exposed_us"]].sum()
    kind, role = totals.nlargest(1, "exposed_us")[["kind", "role"]].iloc[0] if len(totals) else (None, None)
    if kind in ("all_to_all", "all_to_all_v"):
        names = case.job[assembled.OPS]["name"]
        is_deep_ep = names.str.contains("deep_ep|internode|intranode").any()
        return (
            "DeepEP's dispatch and combine are" if is_deep_ep else "All-to-all exchanges are",
            "Split the batch in two, so that one half computes while the other is exchanged. Send less: a narrower "
            "type, an even load, and exchanges within a host.",
        )
    if kind in P2P_KINDS:
        return (
            "Sends and receives are",
            "Post them early and wait for them late, so that they overlap with computing.",
        )
    if role != "tp" and case.job.holders_of(digested.BACKWARD):
        return (
            "Transfers are",
            "Overlap gradient reduction and parameter gathering with computing. If the job spans hosts, keep its "
            "busiest groups within one.",
        )
    return (
        "Transfers are",
        "Fuse collectives with the kernels beside them or overlap the two, or use fewer ranks in the group. If the "
        "job spans hosts, keep the group within one.",
    )


def _bound(
    case: Case,
    worth_us: float,
    *,
    removed_us: float,
    fact: str,
    change: str = "Removing all of it",
    **fields: Any,
) -> Answer:
    if not case.matters(worth_us):
        return Answer()
    detail = f"{fact} {change} would win at most {units.duration(worth_us)}."
    if worth_us > ROUNDING * removed_us:
        detail += " That is more than one rank loses, as ranks lose it in turn and wait for one another."
    severity = grade_bound(worth_us, case.step_us, case.job.settings.thresholds)
    return Answer((case.finding(worth_us, severity=severity, detail=detail, **fields),))
