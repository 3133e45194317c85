"""When each rank computes or idles, and in which pipeline pass, on the job-wide axis."""

import pandas as pd

from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import assembled, digested, results

ON_THE_AXIS = {
    digested.COMPUTE_SPANS: results.COMPUTE_SPANS,
    digested.PASSES: results.PASSES,
    digested.IDLE_SPANS: results.IDLE_SPANS,
    digested.IDLE_GAPS: results.IDLE_GAPS,
    digested.QUEUE: results.QUEUE,
    digested.DETAIL: results.DETAIL,
}
INSTANTS = ("start_ns", "end_ns")


def analyse(job: Job) -> Result:
    offsets_ns = job[assembled.CLOCKS].set_index("rank")["offset_ns"]
    return Result(
        tables={
            saved: _aligned(job[table], offsets_ns) for table, saved in ON_THE_AXIS.items() if len(job[table])
        }
    )


def _aligned(table: pd.DataFrame, offsets_ns: "pd.Series[int]") -> pd.DataFrame:
    """The table in microseconds, with its instants on the job-wide axis."""
    offsets = offsets_ns.loc[table["rank"]].to_numpy("int64")
    times = {name: table[name] - (offsets if name in INSTANTS else 0) for name in table.filter(regex="_ns$")}
    converted = {f"{str(name).removesuffix('_ns')}_us": values / 1e3 for name, values in times.items()}
    return table.drop(columns=list(times)).assign(**converted)
