"""What the kernels do, and how near their devices' limits."""

import pandas as pd

from reportgen.analysis.rules import Context, Detected, Need, NotCheckable, rule, run_rules
from reportgen.messages import listed, say
from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import assembled, digested, results

ARITHMETIC = ("matmul", "attention", "convolution")


def analyse(job: Job) -> Result:
    work = job[assembled.KERNEL_WORK]
    if work.empty:
        return Result()
    tables = {
        results.KERNEL_WORK: work[list(results.KERNEL_WORK.columns)],
        results.DEVICE_LIMITS: utilisation(job.judged()),
    }
    return run_rules([miscounted_flops], Context(job, tables=tables))


def _miscounted(context: Context) -> list[str]:
    work = context.job[assembled.KERNEL_WORK]
    return list(work["operator"][work["is_miscounted"]].unique())


@rule("inefficient-kernel", say("some FLOP rates"), needs=[Need(_miscounted)])
def miscounted_flops(context: Context) -> Detected:
    names = listed(_miscounted(context)[:3])
    yield NotCheckable(
        say(
            "the FLOPs counted for some shapes of {names} exceed the device's peak, so they are left out",
            names=names,
        )
    )


def utilisation(job: Job) -> pd.DataFrame:
    work, limits = job[assembled.KERNEL_WORK], job[assembled.DEVICE_LIMITS]
    at_peak_us = work["flops"] / work["peak_tflops"] / 1e6
    parts = {
        "at_peak": at_peak_us,
        "counted": work["total_us"].where(at_peak_us.notna(), 0),
        "arithmetic": work["total_us"].where(work["family"].isin(ARITHMETIC)),
        "known": work["total_us"].where(work["flops"].notna() | work["bytes"].notna(), 0),
        "all": work["total_us"],
    }
    sums = pd.DataFrame(parts).groupby(work["rank"]).sum(min_count=1).reindex(limits["rank"])
    steps_us = job[digested.BREAKDOWN].groupby("rank")["step_time_us"].sum().reindex(sums.index)
    return limits.assign(
        utilisation_share=(sums["at_peak"] / steps_us).to_numpy(),
        counted_share=(sums["counted"] / sums["arithmetic"]).to_numpy(),
        known_share=(sums["known"] / sums["all"]).to_numpy(),
    )
