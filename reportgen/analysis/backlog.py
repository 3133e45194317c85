"""A lone step cannot be set aside, so where it holds work of the step before, the verdict says so."""

from reportgen import units
from reportgen.messages import say
from reportgen.model import kinds
from reportgen.model.capture import UNMARKED_STEP
from reportgen.model.job import Job
from reportgen.model.run import Finding, Result
from reportgen.model.tables import digested


def analyse(job: Job) -> Result:
    if len(job.steps) != 1 or job.steps[0] == UNMARKED_STEP or not job.records.lagging_device:
        return Result()
    events = job[digested.EVENTS]
    counts = events[events["step"] == job.steps[0]][["kernels", "ops", "unlaunched", "unlaunched_us"]].mean()
    total = counts["kernels"] + counts["ops"]
    if not digested.BACKLOG_SHARE * total < counts["unlaunched"] < total:
        return Result()
    if not counts["unlaunched_us"] > job.settings.thresholds.medium_share * (job.step_time_us or 0):
        return Result()
    finding = Finding(
        kind=kinds.BACKLOG.name,
        severity="note",
        title=say(
            "The only captured step probably includes {time} of work from the previous step, and so looks longer "
            "than it is.",
            time=units.duration(counts["unlaunched_us"]),
        ),
        detail=say(
            "{unlaunched:,.0f} of its {total:,.0f} kernels have no recorded launch.",
            unlaunched=counts["unlaunched"],
            total=total,
        ),
        remedy=say("Capture three steps or more. A first step like this is then left out."),
        link="#timeline",
    )
    return Result(findings=(finding,))
