"""What to say of each cause of idle time, and of the places where it arises."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.evidence import comparable
from reportgen.model.job import Job
from reportgen.model.names import name_steps
from reportgen.model.tables import assembled, digested

MOST_PLACES = 3
MAIN_SHARE = 0.6


class Words(NamedTuple):
    waits_for: str  # "The device waits for …"
    remedy: str


WORDS = {
    "data-loading": Words(
        "the data loader",
        "Give the DataLoader more workers (num_workers), with prefetch_factor and pin_memory=True, and move "
        "decoding and augmentation into them or ahead of the run.",
    ),
    "sync": Words(
        "the host to catch up after each synchronisation",
        "Defer .item(), printing and logging to the end of the step, and pass non_blocking=True to copies "
        "toward the device. Avoid operators whose shape depends on values, such as nonzero and boolean indexing.",
    ),
    "gc": Words(
        "Python's garbage collector",
        "Call gc.freeze() after set-up, or gc.disable() and collect on all ranks in the same, rare steps.",
    ),
    "compile": Words(
        "compilation",
        "Profile after the warm-up. If it recurs, shapes change: pad them or mark them dynamic, and see "
        "TORCH_LOGS=recompiles. On Ascend, aclopCompileAndExecute is the slow legacy path: set jit_compile=False.",
    ),
    "allocation": Words(
        "the memory allocator",
        "The allocator frees its cache and asks the driver again when memory is short or fragmented. Lower the peak, "
        "put expandable_segments:True in PYTORCH_CUDA_ALLOC_CONF (on Ascend, PYTORCH_NPU_ALLOC_CONF), "
        "and remove calls to empty_cache().",
    ),
    "copy": Words(
        "copies",
        "Copy fewer, larger tensors. For copies from the host, pin its memory, "
        "and use non_blocking=True on a stream of its own.",
    ),
    "optimizer": Words(
        "the optimizer's launches",
        "Pass fused=True to an optimizer of torch.optim; Ascend has that for AdamW and SGD, and not for Adam. "
        "In one of your own, update many tensors in each call, as the torch._foreach operators do.",
    ),
    "profiler": Words("the profiler", "Nothing in the job needs fixing. Add warm-up steps, or record less."),
    "launch": Words(
        "the host to launch work",
        "Launch fewer, larger kernels: capture the step as a graph, compile it (torch.compile), or use larger batches.",
    ),
    "dispatch": Words(
        "operator dispatch", "Look for operators that it runs and its peers do not, or a busy CPU core."
    ),
    "python": Words(
        "Python code", "Look at what that code does meanwhile: logging, checkpoints, or waiting for input."
    ),
    "queued": Words(
        "work that was already launched",
        "The host is not to blame. Look for another process on the device, a wait for a stream or a device that was "
        "not captured, or events that were cut out of the trace.",
    ),
}


def places(job: Job, causes: Collection[str], ranks: Collection[int], steps: Collection[int]) -> list[str]:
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
    return [
        f"{units.duration(row['idle_us'])} a step in {_place(*row[parts])}"
        + (f", over {row['count']:,.0f} gaps." if row["count"] >= 2 else ".")
        for _, row in sums[sums["idle_us"] >= sums["idle_us"].max() / 10].reset_index().iterrows()
    ]


def _place(operator: str, annotation: str, frame: str) -> str:
    """Any of the three may lie inside the others, so they are listed and not nested."""
    first = operator or annotation or frame
    others = {"annotation": annotation, "code": frame}
    labelled = "; ".join(f"{label}: {name}" for label, name in others.items() if name and name != first)
    return f"{first} ({labelled})" if labelled else first


class Growth(NamedTuple):
    cause: str
    sentence: str
    places: list[str]
    is_main: bool  # it is most of the difference, and not just the largest of several parts


def what_differs(
    job: Job, rank: int, steps: Collection[int], usual: pd.DataFrame, whom: str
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
    when = f"in {name_steps(list(steps))}" if len(steps) == 1 else "a step"
    sentence = (
        f"Rank {rank} waits {units.duration(own_us[cause])} {when} for {WORDS[cause].waits_for}, against "
        f"{units.duration(usual_us.get(cause, 0))} {whom}."
    )
    is_main = excess_us.max() > MAIN_SHARE * excess_us.clip(lower=0).sum()
    return Growth(cause, sentence, places(job, [cause], [rank], steps), is_main)
