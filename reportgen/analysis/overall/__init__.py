"""The tree of where device time went, and the operators behind each of its leaves."""

from reportgen.analysis.overall.classify import operators
from reportgen.analysis.overall.exposed import exposed_by_group
from reportgen.analysis.overall.tree import tree
from reportgen.model.capture import Capture
from reportgen.model.cluster import Cluster
from reportgen.model.run import Result


def reduce(capture: Capture) -> Result:
    return Result(tables={"operators": operators(capture), "exposed": exposed_by_group(capture)})


def analyse(cluster: Cluster) -> Result:
    exposed = cluster.tables["exposed"]
    exposed = exposed.assign(role=exposed["group"].map(cluster.roles).astype("str"))
    kernels = cluster.tables["operators"].drop(columns="first_ns")
    overall = tree(cluster.tables["breakdown"], kernels, exposed)
    return Result(tables={"overall": overall, "operators": kernels, "exposed": exposed.drop(columns="label")})
