"""One module per question. Its `reduce` runs beside the raw events, its `analyse` on the cluster."""

from collections.abc import Callable
from typing import NamedTuple

from reportgen.analysis import (
    advisors,
    breakdown,
    communication,
    coverage,
    diagnosis,
    experts,
    fusion,
    iterations,
    layout_check,
    matching,
    memory,
    overall,
    timeline,
    verdict,
    window,
)
from reportgen.analysis.describe import describe
from reportgen.analysis.first_step import without_false_start
from reportgen.analysis.fragments import without_fragments
from reportgen.analysis.steps import SteppedCapture
from reportgen.model.cluster import Cluster
from reportgen.model.run import LayoutInfo, Result, Run


class Analysis(NamedTuple):
    analyse: Callable[[Cluster], Result]
    reduce: Callable[[SteppedCapture], Result] | None = None
    needs_ranks: bool = True


ANALYSES = (
    Analysis(coverage.analyse, coverage.reduce),
    Analysis(breakdown.analyse, breakdown.reduce),
    Analysis(matching.analyse, matching.reduce),
    Analysis(overall.analyse, overall.reduce),
    Analysis(memory.analyse, memory.reduce),
    Analysis(communication.analyse, communication.reduce),
    Analysis(diagnosis.analyse, diagnosis.reduce),
    Analysis(advisors.analyse, advisors.reduce),
    Analysis(timeline.analyse, timeline.reduce),
    Analysis(layout_check.analyse),
    Analysis(iterations.analyse, needs_ranks=False),
    Analysis(experts.analyse, experts.reduce, needs_ranks=False),
    Analysis(fusion.analyse, needs_ranks=False),
)


def analyse(cluster: Cluster, name: str) -> Run:
    if cluster.origins:
        cluster = window.with_shared_step_numbers(matching.match(without_fragments(cluster)))
        cluster = communication.between_ranks(window.trimmed(without_false_start(cluster)))
    results = [each.analyse(cluster) for each in ANALYSES if cluster.origins or not each.needs_ranks]
    judged = coverage.comparable(cluster)
    findings = verdict.in_order(
        [finding for result in results for finding in result.findings], judged.step_time_us
    )
    checks = tuple(check for result in results for check in result.checks)
    return Run(
        info=describe(cluster.judged(), name),
        layout=LayoutInfo.of(cluster.resolution),
        verdict=verdict.conclude(findings, checks, judged),
        findings=findings,
        checks=checks,
        warnings=(*cluster.warnings, *(warning for result in results for warning in result.warnings)),
        inputs=tuple(cluster.origins.values()),
        job_inputs=tuple(each.origin for each in cluster.job_data),
        tables={name: table for result in results for name, table in result.tables.items() if len(table)},
    )
