"""When each rank computes, and in which pipeline pass, on the job-wide axis."""

import pandas as pd

from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import assembled, digested, results

INSTANTS = ("start_ns", "end_ns")


def analyse(job: Job) -> Result:
    offsets_ns = job[assembled.CLOCKS].set_index("rank")["offset_ns"]
    return Result(
        tables={
            results.COMPUTE_SPANS: _aligned(job[digested.COMPUTE_SPANS], offsets_ns),
            results.PASSES: _aligned(job[digested.PASSES], offsets_ns),
        }
    )


def _aligned(table: pd.DataFrame, offsets_ns: "pd.Series[int]") -> pd.DataFrame:
    """The table in microseconds, with its instants on the job-wide axis."""
    offsets = offsets_ns.loc[table["rank"]].to_numpy("int64")
    times = {name: table[name] - (offsets if name in INSTANTS else 0) for name in table.filter(regex="_ns$")}
    converted = {f"{str(name).removesuffix('_ns')}_us": values / 1e3 for name, values in times.items()}
    return table.drop(columns=list(times)).assign(**converted)
