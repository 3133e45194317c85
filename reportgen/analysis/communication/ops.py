"""Each communication op with its wait and transfer, and the clocks that line them up."""

from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import assembled, results


def analyse(job: Job) -> Result:
    ops, offsets = job[assembled.OPS], job[assembled.CLOCKS]
    saved = ops.assign(role=ops["group"].map(job.roles).astype("str")).assign(
        start_us=ops["aligned_start_ns"] / 1e3,
        end_us=ops["aligned_end_ns"] / 1e3,
        transfer_us=ops["transfer_ns"].astype(float) / 1e3,
        waited_us=ops["waited_ns"].astype(float) / 1e3,
    )
    relative_us = (offsets["offset_ns"] - offsets["offset_ns"].head(1).sum()) / 1e3
    return Result(
        tables={
            results.COMM_OPS: saved[list(results.COMM_OPS.columns)],
            results.CLOCKS: offsets[["rank", "clock"]].assign(offset_us=relative_us),
        }
    )
