"""An action that needs more device memory than there is stays out of the plan, and says why."""

from dataclasses import replace

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.prices import Option
from reportgen.analysis.model_facts import micro_batches
from reportgen.messages import say
from reportgen.model.job import Job
from reportgen.model.tables import digested


def needed_bytes(job: Job, budget: pd.DataFrame, option: Option) -> "pd.Series[float] | float":
    """What an action inside the ranks adds to the peak of each."""
    if option.action == "larger-batch":
        return (option.samples - 1) * budget["growing_bytes"]
    if option.action == "less-recompute":
        actions = job[digested.ACTIONS]
        recomputed = actions["number"][actions["action"] == option.action].mean()
        return float(recomputed / (micro_batches(job) or 1))
    return 0


def if_it_fits(budget: pd.DataFrame, option: Option, more_bytes: "pd.Series[float] | float") -> Option:
    """With no memory records, or no known capacity, only the action's caution speaks of memory."""
    short = more_bytes - budget["spare_bytes"]
    if not short.max() > 0:
        return option
    worst = short.argmax()
    spare = budget["spare_bytes"].iloc[worst]
    reason = say(
        "“{change}” is left out: it needs about {needed} more memory, and rank {rank} has {spare} to spare.",
        change=option.advice.title,
        needed=units.size(short.iloc[worst] + spare),
        rank=int(budget["rank"].iloc[worst]),
        spare=units.size(spare),
    )
    return replace(option, is_advised=False, left_out=reason)
