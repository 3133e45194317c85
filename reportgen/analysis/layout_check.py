"""Whether the evidence singles out the layout that the report is drawn with."""

from reportgen.layout import GROUP_MEANINGS
from reportgen.messages import say
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.run import Result, checked


def analyse(job: Job) -> Result:
    layout, others = job.resolution.layout, job.resolution.alternatives
    # Where no group was given a role, nothing in the report rests on the choice.
    if layout is None or GROUP_MEANINGS.keys().isdisjoint(job.roles.values()):
        return Result()
    rivals = [
        name for name in dict.fromkeys(other.describe() for other in others) if name != layout.describe()
    ]
    if not rivals:
        return Result()
    note = say(
        "the recorded process groups fit {others} as well as {layout}. Give --tp, --pp and --dp to settle it",
        others=say("{one} or {other}", one=rivals[0], other=rivals[1]) if rivals[1:] else rivals[0],
        layout=layout.describe(),
    )
    return Result(checks=(checked(kinds.LAYOUT, "not-checkable", note),))
