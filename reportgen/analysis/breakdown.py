"""How each rank spends each step: computing, communicating or free."""

from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import digested, results


def analyse(job: Job) -> Result:
    return Result(tables={results.BREAKDOWN: job[digested.BREAKDOWN].drop(columns=["start_ns", "end_ns"])})
