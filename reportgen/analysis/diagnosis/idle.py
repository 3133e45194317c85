"""The idle time that all peers share, with a finding for each of its causes that matters."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Answer, Case, State
from reportgen.analysis.diagnosis.idle_words import WORDS, places
from reportgen.model import kinds
from reportgen.model.causes import CAUSES
from reportgen.model.run import Finding, grade, grade_bound
from reportgen.model.tables import assembled, digested

LAUNCHING = ("dispatch", "python")
KEYS = ["rank", "step"]
MOSTLY = 0.5
ON_CPU = {
    "launch": "Python code and framework overhead take time between operators.",
    "optimizer": "The optimizer's Python code takes time between operators.",
}


def ask(case: Case, state: State) -> Answer:
    base = state.scenario
    if case.own_time["idle_us"].isna().all():
        return Answer(not_checkable="no rank's idle time is known")
    idle_us = case.totals(base.idle).clip(lower=0)
    shared = _shared(case, idle_us, state.slow_steps)
    costly = [str(cause) for cause, time_us in shared.mean().items() if case.matters(time_us * 2)]
    if case.job[digested.EVENTS]["lost_us"].any() or case.job.holders_of(digested.DAMAGE):
        # Time in which events were lost may not be idle at all.
        costly = [cause for cause in costly if cause != "unknown"]
    if not costly:
        return Answer()
    kept = [case.at_points((1 - shared[cause] / idle_us.clip(lower=1e-3)).clip(0, 1)) for cause in costly]
    worth = case.worth(
        base, (replace(base, idle=base.idle * each) for each in kept), shared[costly].mean().tolist()
    )
    findings = (
        _finding(case, cause, shared[cause].mean(), worth_us)
        for cause, worth_us in zip(costly, worth, strict=True)
        if case.matters(worth_us)
    )
    # Every kernel takes a moment to start, so that is worth saying only where it adds up to much.
    return Answer(tuple(each for each in findings if each.cause != "gaps" or each.severity == "high"))


def _shared(case: Case, idle_us: "pd.Series[float]", slow_steps: Collection[int]) -> pd.DataFrame:
    """For each rank and step, the idle time of its least idle peer, with a column for each cause of a finding."""
    table = case.own_time
    by_cause = case.job[assembled.IDLE].set_index([*KEYS, "cause"])["idle_us"].unstack()
    times = table[KEYS].join(by_cause, on=KEYS).reindex(columns=list(CAUSES)).fillna(0).astype(float)
    launches = table[KEYS].merge(case.job[digested.LAUNCHES], "left").fillna(0)
    total_us = times.sum(axis=1).clip(lower=1e-3)
    times["launch"] = sum(times.pop(cause) for cause in LAUNCHING)
    times["sync"] = np.maximum(times["sync"], launches["after_sync_us"])
    times["stall"] = launches["stalled_us"].clip(upper=times["queued"])
    times["gaps"] = times.pop("queued") - times["stall"]

    least_us = idle_us.clip(upper=table["idle_us"]).where(table["idle_us"].notna(), np.inf)
    # A straggler that was set to its peers' idle time would tie with them, and lend them its causes.
    least = table["idle_us"].fillna(np.inf).groupby([table["stage"], table["step"]]).transform("idxmin")
    shared: pd.DataFrame = (
        times.mul(least_us.replace(np.inf, 0) / total_us, axis=0).loc[least].reset_index(drop=True)
    )
    # What a slow step has beyond the others is a finding already.
    is_slow = table["step"].isin(slow_steps)
    shared[is_slow] = shared[is_slow].clip(upper=shared[~is_slow].median(), axis=1)
    return shared


def _finding(case: Case, cause: str, time_us: float, worth_us: float) -> Finding:
    devices, s = ("The devices", "") if len(case.stages) > 1 else ("The device", "s")
    if case.job.records.work_on_host:
        devices = "The ranks" if len(case.stages) > 1 else "The process"
    kind = kinds.named((kinds.DEVICE_STALL if cause in ("stall", "gaps") else kinds.HOST_BOUND).name, cause)
    words = WORDS.get("queued" if cause == "stall" else cause)
    title = f"{devices} wait{s} for {words.waits_for}." if words else ""
    remedy = words.remedy if words else ""
    if case.job.records.work_on_host and cause in ("launch", "optimizer"):
        title = ON_CPU[cause]
    elif cause == "stall":
        title = f"{devices} stall{s} on work that was already launched."
    elif cause == "gaps":
        title = f"{devices} lose{s} time between kernels that are already queued."
        remedy = "Each kernel takes microseconds to start. Fuse small kernels, or use larger batches."
    elif cause == "unknown":
        title = f"{devices} {'is' if s else 'are'} idle, and the capture does not show why."
        remedy = "Add the profiler's trace or database to the input. It must be recorded with ProfilerActivity.CPU."
    facts, remedy = _particulars(case, cause, time_us, remedy)
    who, how_long = "it" if s else "even the least idle rank", f"{units.duration(time_us)} a step"
    if case.stages.nunique() > 1:
        who, how_long = "the least idle rank of a stage", f"{how_long} on average"
    detail = f"That leaves {who} idle for {how_long}. "
    if cause == "unknown":
        detail = f"{who.capitalize()} is idle for {how_long}, with no launch on record. "
    thresholds = case.job.settings.thresholds
    if kind.nature == "bound":
        detail += f"Removing all of it would win at most {units.duration(worth_us)} of {units.duration(case.step_us)}."
    else:
        detail += case.outcome("Without that", worth_us)
    if worth_us > 1.1 * time_us:
        facts.append("The gain exceeds one rank's idle time, as ranks also wait out one another's.")
    causes = LAUNCHING if cause == "launch" else [cause]
    return case.finding(
        worth_us,
        kind=kind.name,
        cause=None if cause == "stall" else cause,
        severity=(grade_bound if kind.nature == "bound" else grade)(worth_us, case.step_us, thresholds),
        title=title,
        detail=detail,
        evidence=(*places(case.job, causes, list(case.job.origins), case.job.steps), *facts),
        remedy=remedy,
        link="#host?show=causes",
    )


def _particulars(case: Case, cause: str, time_us: float, remedy: str) -> tuple[list[str], str]:
    """Further evidence, and the remedy as it fits this job."""
    job = case.job
    counts = job[digested.LAUNCHES].mean().fillna(0)
    kernels = counts["kernels"]
    if (
        cause == "data-loading"
        and job[digested.IDLE_PLACES]["annotation"].str.contains("SingleProcess").any()
    ):
        return ["The loader runs in the training process itself, with no workers."], remedy
    if cause == "stall" and len(gaps := job[digested.IDLE_GAPS].query("cause == 'queued'")):
        return [
            f"The longest such gap lasts {units.duration((gaps['end_ns'] - gaps['start_ns']).max() / 1e3)}."
        ], remedy
    if cause == "optimizer" and counts["by_optimizer"]:
        fact = f"In all, the optimizer launches {counts['by_optimizer']:,.0f} of a step's {kernels:,.0f} kernels."
        own = job[digested.IDLE_PLACES].query("cause == 'optimizer'")
        if own["idle_us"][own["annotation"].str.contains("zero_grad")].sum() > MOSTLY * own["idle_us"].sum():
            remedy = "Call zero_grad(set_to_none=True), which launches no kernel."
        return [fact], remedy
    if cause == "sync":
        if counts["syncs"] > MOSTLY * kernels > 1:
            remedy = (
                "Most launches are followed by one: unset CUDA_LAUNCH_BLOCKING or ASCEND_LAUNCH_BLOCKING."
            )
        return [
            f"The host waits for the device {counts['syncs']:,.0f} times a step, and each wait empties the queue."
        ], remedy
    if cause != "launch":
        return [], remedy
    if job.records.work_on_host:
        return (
            [],
            "Compile the model (torch.compile), use larger batches, or take the code above out of the step.",
        )
    facts = []
    if launched := kernels - counts["by_graph"]:
        mean_us = job[digested.OPERATORS]["total_us"].sum() / job[digested.OPERATORS]["count"].sum()
        facts.append(
            f"The host launches {launched:,.0f} kernels a step. The device waits {units.duration(time_us / launched)} "
            f"for each, and the mean kernel runs for {units.duration(mean_us)}."
        )
    if (between_us := job[digested.SERVING_STEPS]["gap_us"].mean()) > MOSTLY * time_us:
        facts.append(
            f"{units.duration(between_us)} pass between the engine's steps, where it may wait for requests."
        )
    stacks = ", and this capture's call stacks most of all" if job.holders_of("stacks") else ""
    facts.append(f"Profiling slows the host{stacks}, so the job loses less without it.")
    if counts["by_graph"] > MOSTLY * kernels:
        remedy = "A graph launches most kernels already. Shorten the code above, or overlap it with the device's work."
    return facts, remedy
