"""The step in which a recorded job crashed or ended. It holds the job's exit, and only part of a step's work."""

from dataclasses import replace

from reportgen.messages import say
from reportgen.model.capture import Notice
from reportgen.model.job import Job


def without_unfinished_steps(job: Job) -> Job:
    ends = {origin.recorded.unfinished_step for origin in job.origins.values() if origin.recorded}
    if (first := min((step for step in job.steps if step in ends), default=None)) is None:
        return job
    if whole := [step for step in job.steps if step < first]:
        job = job.within(whole)
        message = say("the recording ended during step {step}, which was left out", step=first)
    else:
        message = say("the recording ended during step {step}, so it holds no whole step", step=first)
    return replace(job, warnings=(*job.warnings, Notice(".", message)))
