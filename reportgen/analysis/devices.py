"""What a process did with its devices: left one unused, kept several waiting in turn, or lost their events."""

from collections.abc import Iterator

from reportgen import units
from reportgen.messages import say
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.run import Finding, Result, grade
from reportgen.model.tables import digested

WORKING_SHARE = 0.05
"""A device with less of the rank's computing only helps out."""
IN_TURN_BELOW = 1.25
"""The mean number of devices that compute at once."""


def analyse(job: Job) -> Result:
    job = job.judged()
    if not (step_us := job.step_time_us):
        return Result()
    return Result(findings=(*_unused(job, step_us), *_in_turn(job, step_us), *_lost(job, step_us)))


def _unused(job: Job, step_us: float) -> Iterator[Finding]:
    names = [origin.unused_device for origin in job.origins.values()]
    if not all(names):
        return
    is_certain = bool(job.holders_of(digested.RUNTIME))
    yield Finding(
        kind=kinds.UNUSED_DEVICE.name,
        severity="high",
        at_stake_us=step_us,
        title=say("The job ran on the CPU, and left its GPU unused.")
        if is_certain
        else say("The job ran on the CPU, or its GPU was not profiled."),
        detail=say("The trace lists a GPU ({name}), and no kernel ran on it.", name=names[0]),
        remedy=say('Move the model and each batch to the GPU with .to("cuda").')
        if is_certain
        else say(
            'Move the model and each batch to the GPU with .to("cuda"), and profile with ProfilerActivity.CUDA.'
        ),
        link="#kernels",
    )


def _in_turn(job: Job, step_us: float) -> Iterator[Finding]:
    busy_us = job[digested.DEVICES].groupby(["rank", "device"])["computing_us"].sum() / len(job.steps)
    computing_us = job[digested.BREAKDOWN].groupby("rank")["computing_us"].mean()
    busy_us = busy_us[busy_us > WORKING_SHARE * busy_us.groupby("rank").transform("sum")]
    ranks = busy_us.groupby("rank").agg(["size", "sum", "max"]).join(computing_us)
    ranks = ranks[(ranks["size"] > 1) & (ranks["sum"] < IN_TURN_BELOW * ranks["computing_us"])]
    # Ranks wait for one another, so a few of them that spread their work hold nobody back by that.
    if len(ranks) < len(job.origins):
        return
    count, waiting_us = int(ranks["size"].max()), float((ranks["computing_us"] - ranks["max"]).min())
    yield Finding(
        kind=kinds.DEVICES_IN_TURN.name,
        severity=grade(waiting_us, step_us, job.settings.thresholds),
        at_stake_us=waiting_us,
        title=say("One process drives {count} GPUs, and they work in turn.", count=count),
        detail=say(
            "The busiest computes for {time} of the {step} step, and waits for the others during the rest.",
            time=units.duration(ranks["max"].max()),
            step=units.duration(step_us),
        ),
        remedy=say(
            'Spreading layers with device_map="auto" adds memory, but no speed. Run one process per GPU, '
            "with FSDP, tensor parallelism or a pipeline of micro-batches."
        ),
        link="#timeline",
    )


def _lost(job: Job, step_us: float) -> Iterator[Finding]:
    """Steps with holes are judged only where the capture has no others."""
    events = job[digested.EVENTS].merge(job[digested.BREAKDOWN][["rank", "step"]])
    lost_us = events.groupby("rank")["lost_us"].mean()
    if not (lost_us := lost_us[lost_us > digested.HOLE_SHARE * step_us]).empty:
        yield Finding(
            kind=kinds.LOST_EVENTS.name,
            severity="note",
            title=say("The profiler lost kernels, so part of the step cannot be analysed."),
            detail=say(
                "For up to {time} of the {step} step, the capture does not show whether the device was busy.",
                time=units.duration(lost_us.max()),
                step=units.duration(step_us),
            ),
            remedy=say(
                "Capture fewer steps, after a warm-up step, and check the job's log for CUPTI errors."
            ),
            link="#inputs",
        )
