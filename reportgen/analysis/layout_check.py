"""Whether the evidence singles out the layout that the report is drawn with."""

from reportgen.analysis.rules import Context, Detected, Need, NotCheckable, rule, run_rules
from reportgen.layout import GROUP_MEANINGS
from reportgen.messages import say
from reportgen.model.job import Job
from reportgen.model.run import Result


def analyse(job: Job) -> Result:
    return run_rules([ambiguous_layout], Context(job))


def _rivals(job: Job) -> list[str]:
    layout, others = job.resolution.layout, job.resolution.alternatives
    # Where no group was given a role, nothing in the report rests on the choice.
    if layout is None or GROUP_MEANINGS.keys().isdisjoint(job.roles.values()):
        return []
    return [name for name in dict.fromkeys(other.describe() for other in others) if name != layout.describe()]


@rule("layout", say("the layout"), needs=[Need[Context](lambda context: _rivals(context.job))])
def ambiguous_layout(context: Context) -> Detected:
    if layout := context.job.resolution.layout:
        first, *more = _rivals(context.job)
        yield NotCheckable(
            say(
                "the recorded process groups fit {others} as well as {layout}. Give --tp, --pp and --dp to settle it",
                others=say("{one} or {other}", one=first, other=more[0]) if more else first,
                layout=layout.describe(),
            )
        )
