"""Promised and delivered: which of the baseline's planned actions were made, and what they gave."""

import pandas as pd

from reportgen import units
from reportgen.compare import batch
from reportgen.messages import Message, listed, say, sentences
from reportgen.model.run import LARGER_BATCH, Delivery, GainType, PlannedAction, Run
from reportgen.model.tables import results

LEFT_OF_A_MADE_ACTION = 0.25
"""The share of its promise that an action may still save once it has been made."""
SEEN_BY_HOST_OPERATORS = {
    "fused-optimizer",
    "fused-attention",
    "fused-kernel",
    "less-recompute",
    "pad-shape",
    "tune-kernel",
}
"""A graph hides which operator launched each kernel, so these vanish with it, whether made or not."""


def delivery(base: Run, run: Run) -> Delivery | None:
    """None if the baseline has no plan, or if the run cannot show what became of it."""
    if not base.plan or not _can_tell(base, run):
        return None
    places = [place for place, planned in enumerate(base.plan) if _was_made(planned, base, run)]
    made = tuple(base.plan[place] for place in places)
    subsets = base[results.PLAN_SUBSETS].set_index("ticked")["step_time_us"]
    predicted_us = float(subsets[sum(1 << place for place in places)])
    measured_us = run.info.step_time_us or 0.0
    gain_type: GainType = "bound" if any(each.gain_type == "bound" for each in made) else "estimate"
    return Delivery(
        made=made,
        predicted_step_time_us=predicted_us,
        measured_step_time_us=measured_us,
        gain_type=gain_type,
        next_action=run.plan[0] if run.plan else None,
        detail=sentences(_result(made, predicted_us, measured_us, gain_type), _next(run)),
    )


def _can_tell(base: Run, run: Run) -> bool:
    """An action is also absent from a run of another job or batch, or from one in which it could not be priced."""
    old, new = base.info, run.info
    if len({(each.platform, each.devices, each.world_size, each.step_kind) for each in (old, new)}) > 1:
        return False
    if batch.changes(base, run):
        return False
    # Only a run whose host was replayed has an estimate of the unprofiled step, and no note on its plan.
    if new.unprofiled_step_time_us is not None and not (new.unprofiled_is_measured and run.plan_note):
        return results.PLAN_SUBSETS in base
    return old.unprofiled_step_time_us is None and results.WHAT_IF in run and results.PLAN_SUBSETS in base


def _was_made(planned: PlannedAction, base: Run, run: Run) -> bool:
    if planned.action == LARGER_BATCH:  # a capture does not say how many samples a step takes
        return False
    if (alone_us := _saving_alone_us(planned, run)) is None:
        is_hidden = _share_by_host_operator(run) < _share_by_host_operator(base) / 2
        return not (is_hidden and planned.action in SEEN_BY_HOST_OPERATORS)
    # An action may save nothing until another is made, so its place in the new plan counts too.
    key = (planned.action, planned.setting)
    in_plan_us = sum(each.saving_us for each in run.plan if (each.action, each.setting) == key)
    promised_alone_us = min(_saving_alone_us(planned, base) or 0, planned.saving_us)
    return (
        alone_us < LEFT_OF_A_MADE_ACTION * promised_alone_us
        and in_plan_us < LEFT_OF_A_MADE_ACTION * planned.saving_us
    )


def _share_by_host_operator(run: Run) -> float:
    """Of the kernels' time."""
    rows = run[results.OPERATORS]
    return float((rows["total_us"] * rows["by_host_op"]).sum() / (rows["total_us"].sum() or 1))


def _saving_alone_us(planned: PlannedAction, run: Run) -> float | None:
    """None if the action does not apply to the run."""
    rows: pd.DataFrame = run[results.WHAT_IF]
    rows = rows[(rows["action"] == planned.action) & (rows["setting"].fillna("") == (planned.setting or ""))]
    return max((run.info.step_time_us or 0) - float(rows["step_time_us"].min()), 0) if len(rows) else None


def _result(
    made: tuple[PlannedAction, ...], predicted_us: float, measured_us: float, gain_type: GainType
) -> Message:
    if not made:
        return say("No change in the baseline's plan appears to have been made.")
    times = {"predicted": units.duration(predicted_us), "measured": units.duration(measured_us)}
    titles = listed(say("“{change}”", change=each.title) for each in made)
    return sentences(
        say("Of the baseline's plan, this run no longer needs {changes}.", changes=titles),
        say("The plan predicted a step of {predicted} at best, and the measured one is {measured}.", **times)
        if gain_type == "bound"
        else say("The plan predicted a step of {predicted}, and the measured one is {measured}.", **times),
    )


def _next(run: Run) -> Message:
    if not run.plan:
        return say("This run's plan has no further change.")
    values = {"change": run.plan[0].title, "step": units.duration(run.plan[0].step_time_us)}
    if run.plan[0].gain_type == "bound":
        return say("The next change is “{change}”, for a step of {step} at best.", **values)
    return say("The next change is “{change}”, for a step of about {step}.", **values)
