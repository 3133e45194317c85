"""Gradient accumulation, where the profiler steps with each micro-batch and only some steps update the weights."""

from collections.abc import Collection, Sequence

from reportgen import units
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.rules import Detected, Detection, rule
from reportgen.arrays import gathered, numbered
from reportgen.messages import say
from reportgen.model.job import Job
from reportgen.model.tables import assembled, digested

SMALLEST_GRADIENTS = 2**20
"""In bytes. A smaller reduction may be of a loss or a metric."""
FEWEST_STEPS = 3
"""Two steps that differ show no pattern."""


def update_steps(job: Job) -> list[int]:
    """The steps that update the weights, if only every n-th does."""
    steps = job.steps
    if len(steps) < FEWEST_STEPS or len(job[digested.SERVING_STEPS]):
        return []
    backward = _steps_under(job, "backward")
    # A step with no backward pass, as in evaluation, accumulates nothing.
    if backward and not backward.issuperset(steps):
        return []
    if optimized := _optimizer_steps(job):
        return sorted(optimized) if is_every_nth(optimized, steps) else []
    ops = job[assembled.OPS]
    ops = ops[ops["kind"].isin(("all_reduce", "reduce_scatter")) & (ops["bytes"] >= SMALLEST_GRADIENTS)]
    # Tensor-parallel groups reduce in every step. One reduction alone may be of anything.
    for reduced in gathered(ops.assign(group=numbered(ops, ["group"])), "step", by="group").values():
        if len(set(reduced)) > 1 and is_every_nth(reduced, steps):
            return sorted(set(reduced))
    return []


def is_every_nth(some: Collection[int], steps: Sequence[int]) -> bool:
    """Whether they recur at one interval above 1, throughout the steps. A lone one may: its interval is longer."""
    first, *later = sorted(set(some))
    if not later:
        return len(steps) > 1
    interval = later[0] - first
    return interval > 1 and set(some) == {step for step in steps if (step - first) % interval == 0}


@rule("gradient-accumulation")
def gradient_accumulation(case: Case) -> Detected:
    job = case.job
    case.update_steps = updates = update_steps(job)
    if not updates:
        return
    times_us = job[digested.BREAKDOWN].groupby("step")["step_time_us"].max()
    update_us, other_us = times_us.reindex(updates).mean(), times_us.drop(updates, errors="ignore").mean()
    recurs = len(updates) > 1
    count = (
        updates[1] - updates[0] if recurs else max(updates[0] - job.steps[0], job.steps[-1] - updates[0]) + 1
    )
    time = units.duration(update_us + (count - 1) * other_us)
    yield Detection(
        title=say("{count} marked steps make one update, which takes {time}.", count=count, time=time)
        if recurs
        else say(
            "At least {count} marked steps make one update, which takes {time} or more.",
            count=count,
            time=time,
        ),
        detail=say(
            "The job accumulates gradients. A step that updates the weights takes {update} and the others {other}, "
            "by design. The report's times are those of a marked step.",
            update=units.duration(update_us),
            other=units.duration(other_us),
        ),
        remedy=say("Nothing needs fixing. To see whole updates, call the profiler's step() once after each."),
        link=f"#breakdown?step={updates[0]}&show=steps",
    )


def _optimizer_steps(job: Job) -> set[int]:
    """zero_grad may launch kernels in the step after an update, so they count only where no step() is named."""
    launches = job[digested.LAUNCHES]
    return _steps_under(job, r"optimizer/(?:.*/)?Optimizer\.step") or set(
        launches["step"][launches["by_optimizer"] > 0].tolist()
    )


def _steps_under(job: Job, path: str) -> set[int]:
    nest = job[digested.NEST]
    return set(nest["step"][nest["path"].str.match(path)].tolist())
