"""Whether the evidence singles out the layout that the report is drawn with."""

from reportgen.layout import GROUP_MEANINGS
from reportgen.model.cluster import Cluster
from reportgen.model.run import Check, Result

NAMED_RIVALS = 2


def analyse(cluster: Cluster) -> Result:
    layout, others = cluster.resolution.layout, cluster.resolution.alternatives
    # Where no group was given a role, nothing in the report rests on the choice.
    if layout is None or GROUP_MEANINGS.keys().isdisjoint(cluster.roles.values()):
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
    return Result(checks=(Check(kind="layout", subject="the layout", outcome="not-checkable", note=note),))
