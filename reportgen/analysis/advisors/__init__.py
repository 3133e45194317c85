"""Known causes of slow communication. Each advisor ends as a finding, as clean, or as not checkable."""

from collections.abc import Callable

import pandas as pd

from reportgen.analysis.advisors import alignment, contention, retransmission, small_packets
from reportgen.analysis.advisors.advice import Advice
from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import results

ADVISORS: tuple[Callable[[Job], Advice], ...] = (
    small_packets.advise,
    alignment.advise,
    contention.advise,
    retransmission.advise,
)


def analyse(job: Job) -> Result:
    judged = job.judged()
    advice = [advisor(judged) for advisor in ADVISORS]
    return Result(
        tables={results.FLAGGED_OPS: pd.concat([each.flagged for each in advice], ignore_index=True)},
        findings=tuple(each.finding for each in advice if each.finding),
        checks=tuple(each.check for each in advice),
    )
