"""Known causes of slow communication. Each advisor ends as a finding, as clean, or as not checkable."""

from collections.abc import Callable

import pandas as pd

from reportgen.analysis.advisors import alignment, contention, retransmission, small_packets
from reportgen.analysis.advisors.advice import Advice
from reportgen.model.capture import Capture
from reportgen.model.cluster import Cluster
from reportgen.model.run import Result

ADVISORS: tuple[Callable[[Cluster], Advice], ...] = (
    small_packets.advise,
    alignment.advise,
    contention.advise,
    retransmission.advise,
)


def reduce(capture: Capture) -> Result:
    return Result(tables={"copies": alignment.copies(capture), "beside_matmul": contention.overlaps(capture)})


def analyse(cluster: Cluster) -> Result:
    judged = cluster.judged()
    advice = [advisor(judged) for advisor in ADVISORS]
    return Result(
        tables={"flagged_ops": pd.concat([each.flagged for each in advice], ignore_index=True)},
        findings=tuple(each.finding for each in advice if each.finding),
        checks=tuple(each.check for each in advice),
    )
