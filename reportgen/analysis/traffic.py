"""The time each rank spends in each communication group."""

from reportgen.model.capture import Capture
from reportgen.model.cluster import Cluster
from reportgen.model.run import Result


def reduce(capture: Capture) -> Result:
    return Result(tables={"comm_ops": capture.comm_ops, "links": capture.links})


def analyse(cluster: Cluster) -> Result:
    ops = cluster.tables["comm_ops"]
    ops = ops.assign(elapsed_us=(ops["end_ns"] - ops["start_ns"]) / 1e3)
    times = ops.groupby(["rank", "step", "group"], as_index=False)[["elapsed_us"]].sum()
    roles = {group.id: group.role for group in cluster.groups.values()}
    return Result(tables={"group_times": times.assign(role=times["group"].map(roles).astype("str"))})
