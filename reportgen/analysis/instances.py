"""One instance of each finding, for the timeline to open on."""

import pandas as pd
from msgspec import structs

from reportgen.analysis.timeline import aligned
from reportgen.model import kinds
from reportgen.model.capture import P2P_KINDS
from reportgen.model.job import Job
from reportgen.model.run import Finding, Instance, Run, within_headline
from reportgen.model.tables import assembled, digested, results

IDLE_KINDS = (kinds.HOST_BOUND, "device-stall")
WAITED_FOR = (
    kinds.SLOW_RANK,
    kinds.STAGE_IMBALANCE,
    kinds.UNEVEN_WORK,
    kinds.UNEXPLAINED_WAIT,
    kinds.SLOW_STEP,
)
GAP_CAUSES = {"launch": ["dispatch", "python"], "gaps": ["queued"], None: ["queued"]}
"""By the cause of a finding of idle time, where gaps have another name for it."""


def costliest(rows: pd.DataFrame) -> Instance | None:
    """The example of the row that takes most time, among operators or chains on the job-wide axis."""
    if rows.empty:
        return None
    row = rows.iloc[int(rows["total_us"].argmax())]
    return Instance(
        int(row["rank"]), int(row["step"]), float(row["example_start_us"]), float(row["example_end_us"])
    )


def costliest_kernel(job: Job, rows: pd.DataFrame) -> Instance | None:
    """Among the kernels that agree with one of the rows in its rank and whichever of operator and shapes it has."""
    keys = [name for name in ("rank", "operator", "input_shapes") if name in rows]
    kernels = job[digested.OPERATORS]
    kernels = kernels[kernels["rank"] == rows["rank"].iloc[0]].merge(rows[keys].drop_duplicates())
    return costliest(aligned(job, kernels))


def of_op(job: Job, rank: int, op: int) -> Instance | None:
    ops = job[assembled.OPS]
    ops = ops[(ops["rank"] == rank) & (ops["op"] == op)].dropna(subset="step")
    return _longest(aligned(job, ops[["rank", "step", "start_ns", "end_ns", "collective"]]))


def with_instances(run: Run) -> Run:
    """Gives one to the findings of idle time and of waiting, for which the saved tables are enough to find it."""
    judged = within_headline(run)
    findings = (
        structs.replace(each, instance=each.instance or _instance(each, judged)) for each in run.findings
    )
    return structs.replace(run, findings=tuple(findings))


def _instance(finding: Finding, run: Run) -> Instance | None:
    gaps, ops = run[results.IDLE_GAPS], run[results.COMM_OPS].dropna(subset="step")
    if finding.kind == kinds.SLOW_STEP:
        slowest = run[results.BREAKDOWN].groupby("step")["step_time_us"].max().idxmax()
        gaps, ops = gaps[gaps["step"] == slowest], ops[ops["step"] == slowest]
    if finding.kind in IDLE_KINDS or finding.idle_cause:
        cause = finding.idle_cause or finding.cause
        gaps = _on(gaps, finding)
        if gap := _longest(gaps[gaps["cause"].isin(GAP_CAUSES.get(cause, [cause]))]):
            return gap
    if finding.kind in WAITED_FOR:
        return _longest_waited_for(ops, finding)
    if finding.kind == kinds.PIPELINE_BUBBLE:
        return _longest(ops[ops["kind"].isin(P2P_KINDS)])
    if finding.kind in (kinds.EXPOSED_COMMUNICATION, "slow-link"):
        ops = _on(ops, finding)
        # What a rank waits is another finding's matter.
        return _longest(ops.nlargest(1, "transfer_us") if ops["transfer_us"].count() else ops)
    return None


def _on(rows: pd.DataFrame, finding: Finding) -> pd.DataFrame:
    return rows[rows["rank"].isin(finding.ranks)] if finding.ranks else rows


def _longest_waited_for(ops: pd.DataFrame, finding: Finding) -> Instance | None:
    """The collective at which one of the finding's ranks kept another rank waiting longest."""
    last = _on(ops[ops["is_last"].fillna(False).astype(bool)], finding).dropna(subset="collective")
    waiting = ops[
        ops["collective"].isin(last["collective"]) & ~ops["rank"].isin(finding.ranks) & (ops["waited_us"] > 0)
    ]
    if not (wait := _longest(waiting.nlargest(1, "waited_us"))):
        return None
    culprit = last[last["collective"] == wait.collective].iloc[0]
    return structs.replace(wait, rank=int(culprit["rank"]), step=int(culprit["step"]))


def _longest(rows: pd.DataFrame) -> Instance | None:
    if rows.empty:
        return None
    row = rows.iloc[int((rows["end_us"] - rows["start_us"]).argmax())]
    collective = row.get("collective", pd.NA)
    times = float(row["start_us"]), float(row["end_us"])
    return Instance(
        int(row["rank"]), int(row["step"]), *times, int(collective) if pd.notna(collective) else None
    )
