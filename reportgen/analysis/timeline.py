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
    digested.TILES: results.TILES,
}
INSTANTS = ("start_ns", "end_ns")


def analyse(job: Job) -> Result:
    tables = {saved: aligned(job, job[table]) for table, saved in ON_THE_AXIS.items() if len(job[table])}
    if results.TILES in tables:
        tables[results.TILES]["data"] = None  # they are fetched by their keys once the findings are known
    return Result(tables=tables)


def aligned(job: Job, table: pd.DataFrame) -> pd.DataFrame:
    """The table in microseconds, with its instants on the job-wide axis."""
    offsets = job[assembled.CLOCKS].set_index("rank")["offset_ns"].loc[table["rank"]].to_numpy("int64")
    times = {
        str(name).removesuffix("_ns"): table[name] - (offsets if str(name).endswith(INSTANTS) else 0)
        for name in table.filter(regex="_ns$")
    }
    converted = {f"{name}_us": values / 1e3 for name, values in times.items()}
    return table.drop(columns=[f"{name}_ns" for name in times]).assign(**converted)
