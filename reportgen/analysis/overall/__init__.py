"""The tree of where device time went, and the operators behind each of its leaves."""

import pandas as pd

from reportgen.analysis.overall.classify import operators
from reportgen.analysis.overall.exposed import exposed_by_group, exposed_by_inferred_group, ungrouped_ops
from reportgen.analysis.overall.tree import tree
from reportgen.analysis.steps import SteppedCapture
from reportgen.model.cluster import Cluster
from reportgen.model.run import Result


def reduce(capture: SteppedCapture) -> Result:
    tables = {
        "operators": operators(capture),
        "exposed": exposed_by_group(capture),
        "ungrouped": ungrouped_ops(capture),
    }
    return Result(tables=tables)


def analyse(cluster: Cluster) -> Result:
    inferred = exposed_by_inferred_group(cluster.tables["ungrouped"], cluster.tables["comm_ops"])
    exposed = pd.concat([cluster.tables["exposed"], inferred]).sort_values(
        ["rank", "step"], ignore_index=True
    )
    exposed = exposed.assign(role=exposed["group"].map(cluster.roles).astype("str"))
    kernels = cluster.tables["operators"].drop(columns="first_ns")
    overall = tree(cluster.tables["breakdown"], kernels, exposed)
    return Result(tables={"overall": overall, "operators": kernels, "exposed": exposed.drop(columns="label")})
