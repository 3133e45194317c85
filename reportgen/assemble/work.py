"""Each operator's work by shape, checked against what its device can do."""

from dataclasses import replace

import pandas as pd

from reportgen.kernels.devices import device_of
from reportgen.model.job import Job
from reportgen.model.tables import assembled, digested, results

KEYS = ["rank", "step", *results.SHAPE]


def with_checked_work(job: Job) -> Job:
    """A rate beyond the device's peak shows that our count is wrong, or that the tensors were in the cache."""
    operators = job[digested.OPERATORS]
    grouped = operators.assign(count=operators["calls"]).groupby(KEYS, dropna=False)
    work = grouped[["count", "total_us", "flops", "bytes", "math_us", "load_us"]].sum(min_count=1)
    work = work.assign(
        output_elements=grouped["output_elements"].max(), communicates=grouped["communicates"].any()
    ).reset_index()
    devices = _limits_of(job)
    limits = devices.set_index("rank").reindex(work["rank"]).reset_index(drop=True)
    work["peak_tflops"] = results.peak_tflops(work["precision"], limits)
    work["is_miscounted"] = work["flops"] / work["total_us"] / 1e6 > work["peak_tflops"]
    work["flops"] = work["flops"].mask(work["is_miscounted"])
    work["bytes"] = work["bytes"].mask(work["bytes"] / work["total_us"] / 1e6 > limits["tb_per_s"])
    return replace(job, tables={**job.tables, assembled.KERNEL_WORK: work, assembled.DEVICE_LIMITS: devices})


def _limits_of(job: Job) -> pd.DataFrame:
    """The columns of the table of limits that describe the devices."""
    by_kind = {(each.device_name, each.cores, each.top_clock_mhz): each for each in job.origins.values()}
    devices = {kind: device_of(origin, job.settings.kernels) for kind, origin in by_kind.items()}
    rows, sources = [], []
    for rank, origin in job.origins.items():
        device, source = devices[origin.device_name, origin.cores, origin.top_clock_mhz]
        peaks = {f"{name}_tflops": peak for name, peak in device.tflops.items()}
        rows.append({"rank": rank, **peaks, "tb_per_s": device.tb_per_s})
        sources.append(source if peaks else None)
    limits = results.DEVICE_LIMITS.from_rows(rows)
    return limits.assign(source=pd.Series(sources, dtype=object)) if any(sources) else limits
