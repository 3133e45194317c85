"""How a step divides, from the `breakdown` table. The analyses and the pages share these definitions."""

import pandas as pd


def with_own_time(breakdown: pd.DataFrame) -> pd.DataFrame:
    """Adds `own_us`, the step less its exposed communication, and `idle_us`, own time less computing.

    Unlike the profiler's Free, idle time includes the time between steps.
    """
    own_us = breakdown["step_time_us"] - breakdown["exposed_communication_us"]
    return breakdown.assign(own_us=own_us, idle_us=(own_us - breakdown["computing_us"]).clip(lower=0))


def parts_of(breakdown: pd.DataFrame) -> dict[str, float]:
    """The parts of the average rank's step, which add up to the job's step time.

    Idle time is split at the step's first device work. The job's step is that of its longest rank, and what
    the average rank's record falls short of it is unaccounted.
    """
    known = with_own_time(breakdown).dropna(subset="idle_us")
    if known.empty:
        return {}
    preparing_us = (
        known["preparing_us"].fillna(0).clip(0, (known["idle_us"] - known["free_us"]).clip(lower=0))
    )
    times = known[["computing_us", "exposed_communication_us"]].assign(
        free_us=known["idle_us"] - preparing_us, preparing_us=preparing_us
    )
    parts = {str(part): float(us) for part, us in times.groupby(known["step"]).mean().mean().items()}
    step_us = float(breakdown.groupby("step")["step_time_us"].max().mean())
    return parts | {"unaccounted_us": max(step_us - sum(parts.values()), 0.0)}
