"""What communication costs: time by group, bandwidth by transport, and traffic by link."""

from reportgen.analysis.communication import bandwidth, times
from reportgen.analysis.communication.links import between_ranks
from reportgen.analysis.steps import steps_of
from reportgen.model.capture import Capture
from reportgen.model.cluster import Cluster
from reportgen.model.run import Result

__all__ = ["analyse", "between_ranks", "reduce"]


def reduce(capture: Capture) -> Result:
    steps = steps_of(capture.comm_ops)
    of_ops = {"transfers": capture.transfers, "packets": capture.packets}
    stepped = {name: table.assign(step=steps[table["op"].to_numpy()]) for name, table in of_ops.items()}
    return Result(tables={"links": capture.links, **stepped})


def analyse(cluster: Cluster) -> Result:
    tables = {
        "groups": times.groups(cluster),
        "group_times": times.group_times(cluster),
        "bandwidth": bandwidth.by_transport(cluster),
        "packets": bandwidth.packets(cluster),
        "bus_bandwidth": bandwidth.bus_bandwidth(cluster),
        "links": cluster.tables["links"],
    }
    return Result(tables=tables)
