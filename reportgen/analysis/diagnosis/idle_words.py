"""What to say of each cause of idle time, and of the places where it arises."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.evidence import comparable
from reportgen.messages import Message, listed, say, sentences, verbatim
from reportgen.model.job import Job
from reportgen.model.names import name_steps
from reportgen.model.tables import assembled, digested
from reportgen.plan.actions.loader import has_all_its_workers

MOST_PLACES = 3
MAIN_CAUSE_SHARE = 0.6
"""A title names a cause only if it holds clearly most of the extra idle time."""


class Words(NamedTuple):
    waits_for: Message  # a noun phrase
    remedy: Message


WORDS = {
    "data-loading": Words(
        say("the data loader"),
        say(
            "Give the DataLoader more workers (num_workers), with prefetch_factor and pin_memory=True, and move "
            "decoding and augmentation into them or ahead of the run."
        ),
    ),
    "sync": Words(
        say("the host after each synchronisation"),
        say(
            "Defer .item(), printing and logging to the end of the step, and pass non_blocking=True to copies "
            "toward the device. Avoid operators whose shape depends on values, such as nonzero and boolean indexing."
        ),
    ),
    "gc": Words(
        say("Python's garbage collector"),
        say(
            "Call gc.freeze() after set-up, or gc.disable() and collect on all ranks in the same, rare steps."
        ),
    ),
    "compile": Words(
        say("compilation"),
        say(
            "Profile after the warm-up. If it recurs, shapes change: pad them or mark them dynamic, and see "
            "TORCH_LOGS=recompiles."
        ),
    ),
    "allocation": Words(
        say("the memory allocator"),
        say(
            "The allocator frees its cache and asks the driver again when memory is short or fragmented. "
            "Lower the peak, put expandable_segments:True in PYTORCH_CUDA_ALLOC_CONF, "
            "and remove calls to empty_cache()."
        ),
    ),
    "copy": Words(
        say("copies"),
        say(
            "Copy fewer, larger tensors. For copies from the host, pin its memory, "
            "and use non_blocking=True on a stream of its own."
        ),
    ),
    "optimizer": Words(
        say("the optimizer's launches"),
        say(
            "Pass fused=True to an optimizer of torch.optim. "
            "In one of your own, update many tensors in each call, as the torch._foreach operators do."
        ),
    ),
    "profiler": Words(
        say("the profiler"), say("Nothing in the job needs fixing. Add warm-up steps, or record less.")
    ),
    "launch": Words(
        say("kernel launches"),
        say(
            "Launch fewer, larger kernels: capture the step as a graph, compile it (torch.compile), "
            "or use larger batches."
        ),
    ),
    "dispatch": Words(
        say("operator dispatch"),
        say("Look for operators that it runs and its peers do not, or a busy CPU core."),
    ),
    "python": Words(
        say("Python code"),
        say("Look at what the job's Python code does meanwhile: logging, checkpoints, or waiting for input."),
    ),
    "queued": Words(
        say("work that was already launched"),
        say(
            "The host is not to blame. Look for another process on the device, a wait for a stream or a device "
            "that was not profiled, or events that were cut out of the trace."
        ),
    ),
}
ON_ASCEND = {
    "compile": say(
        "Profile after the warm-up. If it recurs, operators take the slow path of aclopCompileAndExecute: "
        "set jit_compile=False and allow_internal_format=False."
    ),
    "allocation": say(
        "The allocator frees its cache and asks the driver again when memory is short or fragmented. "
        "Lower the peak, put expandable_segments:True in PYTORCH_NPU_ALLOC_CONF, and remove calls to empty_cache()."
    ),
    "optimizer": say(
        "Pass fused=True to AdamW or SGD, or replace Adam with torch_npu.optim.NpuFusedAdam. "
        "In one of your own, update many tensors in each call, as the torch._foreach operators do."
    ),
    "launch": say(
        "Set TASK_QUEUE_ENABLE=2 and CPU_AFFINITY_CONF=1, and launch fewer, larger kernels: use torch_npu's fused "
        "operators, graph mode, or larger batches."
    ),
}


def remedy_for(cause: str, job: Job) -> Message:
    if cause == "data-loading" and all(map(has_all_its_workers, job.origins.values())):
        return say(
            "The loader has a worker for each CPU core already. Give the job more cores, or decode and augment "
            "the data ahead of the run."
        )
    remedy = WORDS[cause].remedy
    return ON_ASCEND.get(cause, remedy) if job.platform == "ascend" else remedy


def places(
    job: Job, causes: Collection[str], ranks: Collection[int], steps: Collection[int]
) -> list[Message]:
    """A sentence for each of the places where these causes cost most."""
    table = job[digested.IDLE_PLACES]
    table = table[table["cause"].isin(causes) & table["rank"].isin(ranks) & table["step"].isin(steps)]
    if table.empty:
        return []
    parts = ["operator", "annotation", "frame"]
    table = table.assign(**{part: comparable(table[part]).fillna("") for part in parts})
    sums = table.groupby(parts)[["idle_us", "count"]].sum().nlargest(MOST_PLACES, "idle_us") / (
        len(ranks) * len(steps)
    )
    rows = sums[sums["idle_us"] >= sums["idle_us"].max() / 10].reset_index()
    return [_time_in(_place(*row[parts]), row["idle_us"], row["count"]) for _, row in rows.iterrows()]


def _time_in(place: Message, idle_us: float, gaps: float) -> Message:
    time = units.duration(idle_us)
    if gaps >= 2:
        return say(
            "{time} per step in {place}, over {gaps:,.0f} gaps.", time=time, place=place, gaps=float(gaps)
        )
    return say("{time} per step in {place}.", time=time, place=place)


def _place(operator: str, annotation: str, frame: str) -> Message:
    """Any of the three may lie inside the others, so they are listed and not nested."""
    first = operator or annotation or frame
    others = [
        (annotation, say("annotation: {name}", name=annotation)),
        (frame, say("code: {name}", name=frame)),
    ]
    labelled = listed(label for name, label in others if name and name != first)
    return say("{place} ({context})", place=first, context=labelled) if labelled else verbatim(first)


class Growth(NamedTuple):
    cause: str
    sentence: Message
    places: list[Message]
    is_main: bool  # it is most of the difference, and not just the largest of several parts


def what_differs(
    job: Job, rank: int, steps: Collection[int], usual: pd.DataFrame, whom: Message
) -> Growth | None:
    """The cause in which a rank's idle time in these steps most exceeds that in the usual rows of the idle table."""
    idle = job[assembled.IDLE]
    own_us = idle[(idle["rank"] == rank) & idle["step"].isin(steps)].groupby("cause")["idle_us"].sum() / len(
        steps
    )
    usual_us = (
        usual.pivot_table("idle_us", ["rank", "step"], "cause", fill_value=0).median()
        if len(usual)
        else own_us * 0
    )
    excess_us = own_us - usual_us.reindex(own_us.index, fill_value=0)
    if not excess_us.max() > 0 or (cause := str(excess_us.idxmax())) == "unknown":
        return None
    figures = {"rank": rank, "time": units.duration(own_us[cause]), "what": WORDS[cause].waits_for}
    sentence = sentences(
        say("Rank {rank} waits {time} for {what} in {step}.", step=name_steps(list(steps)), **figures)
        if len(steps) == 1
        else say("Rank {rank} waits {time} per step for {what}.", **figures),
        say("The figure for {others} is {time}.", others=whom, time=units.duration(usual_us.get(cause, 0))),
    )
    is_main = excess_us.max() > MAIN_CAUSE_SHARE * excess_us.clip(lower=0).sum()
    return Growth(cause, sentence, places(job, [cause], [rank], steps), is_main)
