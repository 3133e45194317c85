"""The idle time that all peers share, with a finding for each of its causes that matters."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.idle_words import WORDS, places, remedy_for
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.rules import Detected, Detection, Need, rule
from reportgen.messages import NOTHING, Message, say, say_plural, sentences
from reportgen.model import kinds
from reportgen.model.causes import CAUSES
from reportgen.model.job import Job
from reportgen.model.tables import assembled, digested

LAUNCHING = ("dispatch", "python")
KEYS = ["rank", "step"]
MOSTLY = 0.5
MORE_THAN_ONE_RANKS = 1.1
"""A saving beyond this multiple of a rank's idle time looks wrong, so the finding explains it."""
HOST_FIXES = {
    "profiler": say("Remove profiler overhead"),
    "gc": say("Remove garbage collection"),
    "compile": say("Remove compilation"),
    "data-loading": say("Load data in time"),
    "allocation": say("Remove memory allocation"),
    "sync": say("Remove synchronisation"),
    "copy": say("Overlap copies"),
    "optimizer": say("Remove the optimizer's launch overhead"),
    "unknown": say("Remove shared idle time"),
    "launch": say("Remove launch overhead"),
}
DEVICE_FIXES = {"stall": say("Remove the stalls"), "gaps": say("Remove gaps between kernels")}
REMOVABLE = ("gc", "compile", "data-loading", "allocation", "sync", "stall")
"""A fix can remove these causes altogether. Every job keeps some of the others, so their saving is a bound."""
LOOK_LIKE_LAUNCHING = ("no-debug-mode", "compute-on-device")
"""The idle time that these actions remove looks like launch overhead, and is not."""
ACTIONS = {
    "gc": ("less-gc",),
    "compile": ("warm-up",),
    "data-loading": ("loader-workers",),
    "allocation": ("keep-cache",),
    "sync": ("remove-sync",),
    "copy": ("pin-memory", "remove-sync"),
    "optimizer": (*LOOK_LIKE_LAUNCHING, "fused-optimizer", "cuda-graphs"),
    "launch": (*LOOK_LIKE_LAUNCHING, "cuda-graphs", "compile"),
    "gaps": ("cuda-graphs",),
}
"""The first that addresses a cause is its finding's action."""
IDLE_TIME = Need[Case](
    lambda case: case.own_time["idle_us"].notna().any(), say("no rank's idle time is known")
)


@rule(kinds.HOST_BOUND, say("shared idle time"), needs=[IDLE_TIME])
def host_bound(case: Case) -> Detected:
    return _by_cause(case, HOST_FIXES)


@rule("device-stall", needs=[IDLE_TIME])
def device_stall(case: Case) -> Detected:
    return _by_cause(case, DEVICE_FIXES)


def _by_cause(case: Case, fixes: Mapping[str, Message]) -> Detected:
    base = case.scenario
    idle_us = case.totals(base.idle).clip(lower=0)
    shared = _shared(case, idle_us, case.slow_steps)
    # Time in which events were lost may not be idle at all.
    has_losses = case.job[digested.EVENTS]["lost_us"].any() or case.job.holders_of(digested.DAMAGE)
    for cause, fix in fixes.items():
        # Ranks wait out one another's idle time, so a saving can exceed it.
        if case.matters(2 * shared[cause].mean()) and not (has_losses and cause == "unknown"):
            kept = case.at_points((1 - shared[cause] / idle_us.clip(lower=1e-3)).clip(0, 1))
            change = _replayed(case, cause) or replace(base, idle=base.idle * kept)
            yield _detection(case, cause, shared[cause].mean(), change, fix)


def _replayed(case: Case, cause: str) -> Scenario | None:
    """The step after the action that removes the cause.

    A host that does not synchronise can also hide its loader and its computing, which are findings of their own.
    """
    if cause not in REMOVABLE or not (keys := case.prices.keys_of(*ACTIONS.get(cause, ())[:1])):
        return None
    given = case.prices.keys_of("loader-workers", "compute-on-device") if cause == "sync" else []
    return case.after(keys, given=given)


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
    known_us = table["idle_us"].mask(table["rank"].isin(case.job.summary_only_ranks))
    least = known_us.fillna(np.inf).groupby([table["stage"], table["step"]]).transform("idxmin")
    shared: pd.DataFrame = (
        times.mul(least_us.replace(np.inf, 0) / total_us, axis=0).loc[least].reset_index(drop=True)
    )
    # What a slow step has beyond the others is a finding already.
    if (is_slow := table["step"].isin(slow_steps)).any():
        shared[is_slow] = shared[is_slow].clip(upper=shared[~is_slow].median(), axis=1)
    return shared


def _detection(case: Case, cause: str, time_us: float, change: Scenario, fix: Message) -> Detection:
    facts, remedy = _particulars(case, cause, time_us)
    causes = LAUNCHING if cause == "launch" else [cause]
    in_turn = say("That exceeds one rank's idle time, as ranks also wait out one another's.")
    action = next((each for each in ACTIONS.get(cause, ()) if _addresses(case, each, time_us)), None)
    title = _title(case, cause)
    if action in LOOK_LIKE_LAUNCHING:
        advice = next(each.advice for each in case.inside_ranks if each.action == action)
        title, facts = advice.problem, [advice.evidence]
        remedy, fix = say("{order}.", order=advice.title), advice.title
    return Detection(
        worth_us=time_us,
        change=change,
        nature="specific" if cause in REMOVABLE else "general",
        # Every kernel takes a moment to start, so that is worth saying only where it adds up to much.
        least_severity="high" if cause == "gaps" else "note",
        cause=None if cause == "stall" else cause,
        action=action,
        title=title,
        detail=sentences(
            _how_long(case, time_us),
            say("No launch is on record for that time.") if cause == "unknown" else None,
        ),
        caveat=lambda worth_us: in_turn if worth_us > MORE_THAN_ONE_RANKS * time_us else NOTHING,
        evidence=[*places(case.job, causes, list(case.job.origins), case.job.steps), *facts],
        remedy=remedy,
        fix=fix,
        link="#host?show=causes",
    )


def _addresses(case: Case, action: str, time_us: float) -> bool:
    """It applies, and an action that only some jobs need explains most of the idle time."""
    keys = case.prices.keys_of(action)
    return bool(keys) and (
        action not in LOOK_LIKE_LAUNCHING or case.prices.saved(keys).own_us.mean() > MOSTLY * time_us
    )


def _title(case: Case, cause: str) -> Message:
    count, on_cpu = len(case.stages), case.job.records.work_on_host
    match cause:
        case "launch" if on_cpu:
            return say("Python code and framework overhead take time between operators.")
        case "optimizer" if on_cpu:
            return say("The optimizer's Python code takes time between operators.")
        case "launch":
            return say_plural(
                "Launch overhead leaves the device idle.", "Launch overhead leaves the devices idle.", count
            )
        case "stall":
            return say_plural(
                "The device stalls on work that was already launched.",
                "The devices stall on work that was already launched.",
                count,
            )
        case "gaps":
            return say_plural(
                "The device loses time between kernels that are already queued.",
                "The devices lose time between kernels that are already queued.",
                count,
            )
        case "unknown" if on_cpu:
            return say_plural(
                "The process is idle, and the capture does not show why.",
                "The ranks are idle, and the capture does not show why.",
                count,
            )
        case "unknown":
            return say_plural(
                "The device is idle, and the capture does not show why.",
                "The devices are idle, and the capture does not show why.",
                count,
            )
    what = WORDS[cause].waits_for
    if on_cpu:
        return say_plural("The process waits for {what}.", "The ranks wait for {what}.", count, what=what)
    return say_plural("The device waits for {what}.", "The devices wait for {what}.", count, what=what)


def _how_long(case: Case, time_us: float) -> Message:
    time = units.duration(time_us)
    if case.stages.nunique() > 1:
        return say("On average, the least idle rank of a stage loses {time} per step to this.", time=time)
    if len(case.stages) > 1:
        return say("Even the least idle rank loses {time} per step to this.", time=time)
    return say("The idle time comes to {time} per step.", time=time)


def _particulars(case: Case, cause: str, time_us: float) -> tuple[list[Message], Message]:
    """Further evidence, and the remedy as it fits this job."""
    job = case.job
    if cause == "gaps":
        return [], say("Each kernel takes microseconds to start. Fuse small kernels, or use larger batches.")
    if cause == "unknown":
        return [], say(
            "Add the profiler's trace or database to the input. It must be recorded with ProfilerActivity.CPU."
        )
    counts = job[digested.LAUNCHES].mean().fillna(0)
    if cause == "launch":
        return _launch_particulars(job, counts, time_us)
    facts, remedy = [], remedy_for("queued" if cause == "stall" else cause, job)
    if (
        cause == "data-loading"
        and job[digested.IDLE_PLACES]["annotation"].str.contains("SingleProcess").any()
    ):
        facts = [say("The loader runs in the training process itself, with no workers.")]
    elif cause == "stall" and len(gaps := job[digested.IDLE_GAPS].query("cause == 'queued'")):
        longest = units.duration((gaps["end_ns"] - gaps["start_ns"]).max() / 1e3)
        facts = [say("The longest such gap lasts {time}.", time=longest)]
    elif cause == "optimizer" and counts["by_optimizer"]:
        some, total = float(counts["by_optimizer"]), float(counts["kernels"])
        facts = [
            say(
                "In all, the optimizer launches {some:,.0f} of a step's {total:,.0f} kernels.",
                some=some,
                total=total,
            )
        ]
        own = job[digested.IDLE_PLACES].query("cause == 'optimizer'")
        if own["idle_us"][own["annotation"].str.contains("zero_grad")].sum() > MOSTLY * own["idle_us"].sum():
            remedy = say("Call zero_grad(set_to_none=True), which launches no kernel.")
    elif cause == "sync":
        facts = [
            say_plural(
                "The host waits for the device {count:,} time per step, which empties the queue.",
                "The host waits for the device {count:,} times per step, and each wait empties the queue.",
                round(counts["syncs"]),
            )
        ]
        if counts["syncs"] > MOSTLY * counts["kernels"] > 1:
            remedy = say(
                "Most launches are followed by a synchronisation: unset {variable}.",
                variable="ASCEND_LAUNCH_BLOCKING" if job.platform == "ascend" else "CUDA_LAUNCH_BLOCKING",
            )
    return facts, remedy


def _launch_particulars(
    job: Job, counts: "pd.Series[float]", time_us: float
) -> tuple[list[Message], Message]:
    if job.records.work_on_host:
        return [], say(
            "Compile the model (torch.compile), use larger batches, or move Python work out of the step."
        )
    facts = []
    if launched := float(counts["kernels"] - counts["by_graph"]):
        mean_us = job[digested.OPERATORS]["total_us"].sum() / job[digested.OPERATORS]["count"].sum()
        facts.append(
            say(
                "The host launches {kernels:,.0f} kernels per step. The device waits {wait} for each, and the mean "
                "kernel runs for {time}.",
                kernels=launched,
                wait=units.duration(time_us / launched),
                time=units.duration(mean_us),
            )
        )
    if (between_us := job[digested.SERVING_STEPS]["gap_us"].mean()) > MOSTLY * time_us:
        facts.append(
            say(
                "{time} pass between the engine's steps, where it may wait for requests.",
                time=units.duration(between_us),
            )
        )
    facts.append(
        say(
            "Profiling slows the host, and this capture's call stacks most of all, so the job loses less without it."
        )
        if job.holders_of("stacks")
        else say("Profiling slows the host, so the job loses less without it.")
    )
    if counts["by_graph"] > MOSTLY * counts["kernels"]:
        return facts, say(
            "A graph launches most kernels already. Shorten the host's work, or overlap it with the device's."
        )
    return facts, remedy_for("launch", job)
