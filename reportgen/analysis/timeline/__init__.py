"""When each rank computes, and in which pipeline pass, on the job-wide axis."""

import pandas as pd

from reportgen.analysis.steps import SteppedCapture
from reportgen.analysis.timeline.passes import passes_of
from reportgen.analysis.timeline.spans import compute_spans
from reportgen.model.cluster import Cluster
from reportgen.model.run import Result

INSTANTS = ("start_ns", "end_ns")


def reduce(capture: SteppedCapture) -> Result:
    passes, warnings = passes_of(capture)
    return Result(tables={"compute_spans": compute_spans(capture), "passes": passes}, warnings=warnings)


def analyse(cluster: Cluster) -> Result:
    offsets_ns = cluster.tables["clocks"].set_index("rank")["offset_ns"]
    return Result(
        tables={name: _aligned(cluster.tables[name], offsets_ns) for name in ("compute_spans", "passes")}
    )


def _aligned(table: pd.DataFrame, offsets_ns: "pd.Series[int]") -> pd.DataFrame:
    """The table in microseconds, with its instants on the job-wide axis."""
    offsets = offsets_ns.loc[table["rank"]].to_numpy("int64")
    times = {name: table[name] - (offsets if name in INSTANTS else 0) for name in table.filter(regex="_ns$")}
    converted = {f"{str(name).removesuffix('_ns')}_us": values / 1e3 for name, values in times.items()}
    return table.drop(columns=list(times)).assign(**converted)
