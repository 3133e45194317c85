"""One module for each question that is asked of a Job. Findings come from rules: see rules.py."""

from collections.abc import Callable

from msgspec import structs

from reportgen.analysis import (
    advisors,
    backlog,
    breakdown,
    communication,
    coverage,
    devices,
    diagnosis,
    experts,
    fusion,
    host,
    iterations,
    kernel_work,
    layout_check,
    memory,
    overall,
    timeline,
    verdict,
)
from reportgen.analysis.barrier_waits import with_barrier_waits
from reportgen.analysis.communication import ops
from reportgen.analysis.describe import describe
from reportgen.analysis.instances import with_instances
from reportgen.analysis.plan_verdict import lead_with_plan
from reportgen.analysis.warnings import each_once
from reportgen.model.job import Job
from reportgen.model.run import LayoutInfo, Plan, Result, Run, RunInfo
from reportgen.model.tables.table import by_name

Analysis = Callable[[Job], Result]

OF_RANKS: tuple[Analysis, ...] = (
    coverage.analyse,
    backlog.analyse,
    devices.analyse,
    breakdown.analyse,
    ops.analyse,
    overall.analyse,
    host.analyse,
    kernel_work.analyse,
    memory.analyse,
    communication.analyse,
    diagnosis.analyse,
    advisors.analyse,
    timeline.analyse,
    layout_check.analyse,
)
OF_ANY_INPUT: tuple[Analysis, ...] = (iterations.analyse, experts.analyse, fusion.analyse)


def triage(job: Job) -> Run:
    """Only the findings of the diagnosis, and the ranks' own times."""
    result = diagnosis.triage(job)
    return Run(
        info=RunInfo(name="", ranks=tuple(job.origins)),
        findings=result.findings,
        inputs=tuple(job.origins.values()),
        tables=by_name(result.tables),
    )


def analyse(job: Job, name: str) -> Run:
    results = [analysis(job) for analysis in (OF_RANKS if job.origins else ()) + OF_ANY_INPUT]
    compared = job.comparable()
    findings = verdict.in_order(
        [each for result in results for each in result.findings], compared.step_time_us
    )
    checks = tuple(check for result in results for check in result.checks)
    plan = next((result.plan for result in results if result.plan), Plan())
    facts = {name: value for result in results for name, value in result.facts.items()}
    info = structs.replace(
        describe(job, name),
        unprofiled_step_time_us=job.timed_step_us or plan.unprofiled_step_time_us,
        unprofiled_is_measured=job.timed_step_us is not None,
        **facts,
    )
    run = Run(
        info=info,
        plan=plan.actions,
        plan_note=plan.note,
        layout=LayoutInfo.of(job.resolution),
        verdict=lead_with_plan(
            verdict.conclude(findings, checks, compared, is_unpriced=plan.misfits),
            findings,
            plan.actions,
            info,
        ),
        findings=findings,
        checks=checks,
        warnings=each_once([*job.warnings, *(warning for result in results for warning in result.warnings)]),
        skipped=job.skipped,
        inputs=tuple(job.origins.values()),
        job_inputs=tuple(each.origin for each in job.job_data),
        tables=by_name(*(result.tables for result in results)),
    )
    return with_instances(with_barrier_waits(run))
