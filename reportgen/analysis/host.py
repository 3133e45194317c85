"""Why each rank's device is idle, and the steps of a serving engine."""

from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import assembled, digested, results


def analyse(job: Job) -> Result:
    return Result(
        tables={
            results.IDLE: job[assembled.IDLE],
            results.IDLE_PLACES: job[digested.IDLE_PLACES],
            results.LAUNCHES: job[digested.LAUNCHES],
            results.NEST: job[digested.NEST],
            results.SERVING_STEPS: job[digested.SERVING_STEPS],
        }
    )
