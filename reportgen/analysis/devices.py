"""What a process did with its devices: left one unused, kept several waiting in turn, or lost their events."""

from reportgen import units
from reportgen.analysis.rules import Context, Detected, Detection, Need, rule, run_rules
from reportgen.messages import say
from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import digested

WORKING_SHARE = 0.05
"""A device with less of the rank's compute only helps out."""
IN_TURN_BELOW = 1.25
"""The mean number of devices that compute at once. Devices that work in turn still overlap a little."""
STEP_TIME = Need[Context](lambda context: context.step_us)


def analyse(job: Job) -> Result:
    return run_rules([unused_device, devices_in_turn, lost_events], Context(job.judged()))


@rule("unused-device", needs=[STEP_TIME], gain_type="cost")
def unused_device(context: Context) -> Detected:
    job = context.job
    names = [origin.unused_device for origin in job.origins.values()]
    if not all(names):
        return
    is_certain = bool(job.holders_of(digested.RUNTIME))
    yield Detection(
        severity="high",
        worth_us=context.step_us,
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


@rule("devices-in-turn", needs=[STEP_TIME], gain_type="bound", keeps_small=True)
def devices_in_turn(context: Context) -> Detected:
    job, step_us = context.job, context.step_us
    busy_us = job[digested.DEVICES].groupby(["rank", "device"])["computing_us"].sum() / len(job.steps)
    computing_us = job[digested.BREAKDOWN].groupby("rank")["computing_us"].mean()
    busy_us = busy_us[busy_us > WORKING_SHARE * busy_us.groupby("rank").transform("sum")]
    ranks = busy_us.groupby("rank").agg(["size", "sum", "max"]).join(computing_us)
    ranks = ranks[(ranks["size"] > 1) & (ranks["sum"] < IN_TURN_BELOW * ranks["computing_us"])]
    # Ranks wait for one another, so a few of them that spread their work hold nobody back by that.
    if len(ranks) < len(job.origins):
        return
    count, waiting_us = int(ranks["size"].max()), float((ranks["computing_us"] - ranks["max"]).min())
    yield Detection(
        worth_us=waiting_us,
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


@rule("lost-events", needs=[STEP_TIME], nature="doubt")
def lost_events(context: Context) -> Detected:
    """Steps with lost kernels are analysed only where the capture has no others."""
    job, step_us = context.job, context.step_us
    events = job[digested.EVENTS].merge(job[digested.BREAKDOWN][["rank", "step"]])
    lost_us = events.groupby("rank")["lost_us"].mean()
    if not (lost_us := lost_us[lost_us > digested.HOLE_SHARE * step_us]).empty:
        yield Detection(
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
