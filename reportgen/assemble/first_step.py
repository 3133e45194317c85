"""Whether a capture's first step is a real one."""

from dataclasses import replace

import pandas as pd

from reportgen import units
from reportgen.messages import say
from reportgen.model.capture import Notice
from reportgen.model.job import Job
from reportgen.model.tables import assembled, digested

LATE_START_SHARE = 0.1


def without_false_start(job: Job) -> Job:
    """Sets the first step aside if the capture itself distorts it, unless the user chose the steps."""
    steps = job.steps
    if job.settings.steps or steps[:1] == job.set_aside[:1] or len({*steps} - {*job.set_aside}) < 2:
        return job
    # A serving engine's steps differ too much for one to stand out as false.
    if len(job[digested.SERVING_STEPS]):
        return job
    first, last = steps[0], steps[-1]
    if kernels := _backlog(job, first):
        message = say(
            "step {first} holds kernels that were launched before the capture (up to {kernels:,} on a rank), so the "
            "report leaves it out. The saved tables keep it, and --steps {first}-{last} brings it back",
            first=first,
            last=last,
            kernels=kernels,
        )
    elif apart_us := _late_profilers_us(job, first):
        message = say(
            "step {first} is lengthened by profilers that started {time} apart, so the report leaves it out. "
            "The saved tables keep it, and --steps {first}-{last} brings it back",
            first=first,
            last=last,
            time=units.duration(apart_us),
        )
    else:
        return job
    return replace(job, set_aside=(first, *job.set_aside), warnings=(*job.warnings, Notice(".", message)))


def _backlog(job: Job, first: int) -> int:
    """A device that lags its host starts the capture with work of earlier steps. Gives how many kernels."""
    events = job[digested.EVENTS]
    events = events.assign(total=events["kernels"] + events["ops"]).set_index("rank")
    usual = events[events["step"] > first].groupby("rank")[["total", "unlaunched"]].median()
    usual = usual[usual["unlaunched"] < usual["total"]]
    extra = events.loc[events["step"] == first, "unlaunched"].reindex(usual.index) - usual["unlaunched"]
    return int(extra.max()) if (extra > digested.BACKLOG_SHARE * usual["total"]).any() else 0


def _late_profilers_us(job: Job, first: int) -> float:
    """Profilers take different times to start, and the ranks that are ready first wait for the rest."""
    rows = job[digested.BREAKDOWN].dropna(subset=["end_ns", "step_time_us"])
    rows = rows.merge(job[assembled.CLOCKS], on="rank")
    begin_us = (rows["end_ns"] - rows["offset_ns"]).astype(float) / 1e3 - rows["step_time_us"]
    lag_us = begin_us - begin_us.groupby([rows["step"], rows["clock"]]).transform("min")
    is_first = rows["step"] == first
    # Pipeline stages begin every step at different times, so only an unusual lag counts.
    usual_lag_us = rows["rank"].map(lag_us[~is_first].groupby(rows["rank"]).median())
    unusual_us = (lag_us - usual_lag_us)[is_first]
    apart_us = min(unusual_us.max() - unusual_us.min(), lag_us[is_first].max())
    times_us: pd.Series[float] = rows.groupby("step")["step_time_us"].max()
    usual_us = times_us[times_us.index != first].median()
    is_lengthened = min(apart_us, times_us.get(first, 0) - usual_us) > LATE_START_SHARE * usual_us
    return float(apart_us) if is_lengthened else 0
