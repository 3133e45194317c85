"""Whether the evidence singles out the layout that the report is drawn with."""

from reportgen.layout import GROUP_MEANINGS
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.run import Result, checked

NAMED_RIVALS = 2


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
    note = (
        f"the recorded groups fit {' or '.join(rivals[:NAMED_RIVALS])} as well as {layout.describe()}. "
        "Give --tp, --pp and --dp to settle it"
    )
    return Result(checks=(checked(kinds.LAYOUT, "not-checkable", note),))
