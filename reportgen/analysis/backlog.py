"""A lone step cannot be set aside, so where it holds work of the step before, the verdict says so."""

from reportgen import units
from reportgen.analysis.rules import Context, Detected, Detection, rule, run_rules
from reportgen.messages import say
from reportgen.model.capture import UNMARKED_STEP
from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import digested


def analyse(job: Job) -> Result:
    return run_rules([backlog], Context(job))


@rule("backlog")
def backlog(context: Context) -> Detected:
    job = context.job
    if len(job.steps) != 1 or job.steps[0] == UNMARKED_STEP or not job.records.lagging_device:
        return
    events = job[digested.EVENTS]
    counts = events[events["step"] == job.steps[0]][["kernels", "ops", "unlaunched", "unlaunched_us"]].mean()
    total = counts["kernels"] + counts["ops"]
    if not digested.BACKLOG_SHARE * total < counts["unlaunched"] < total:
        return
    if not counts["unlaunched_us"] > job.settings.thresholds.medium_share * context.step_us:
        return
    yield Detection(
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
