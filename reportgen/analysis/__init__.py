"""One module per question. Its `reduce` runs beside the raw events, its `analyse` on the cluster."""

from collections.abc import Callable

from reportgen.analysis import (
    advisors,
    breakdown,
    communication,
    diagnosis,
    experts,
    fusion,
    iterations,
    matching,
    memory,
    overall,
    timeline,
    verdict,
)
from reportgen.analysis.describe import describe
from reportgen.layout import rank_text
from reportgen.model.capture import Notice
from reportgen.model.cluster import Cluster
from reportgen.model.run import LayoutInfo, Result, Run

ANALYSES: tuple[Callable[[Cluster], Result], ...] = (
    breakdown.analyse,
    matching.analyse,
    overall.analyse,
    memory.analyse,
    communication.analyse,
    diagnosis.analyse,
    advisors.analyse,
    timeline.analyse,
)
JOB_ANALYSES: tuple[Callable[[Cluster], Result], ...] = (
    iterations.analyse,
    experts.analyse,
    fusion.analyse,
)
"""These also run when no rank was captured."""


def analyse(cluster: Cluster, name: str) -> Run:
    results = []
    if cluster.origins:
        cluster = matching.match(cluster)
        results += [analysis(cluster) for analysis in ANALYSES]
    results += [analysis(cluster) for analysis in JOB_ANALYSES]
    findings = verdict.in_order(finding for result in results for finding in result.findings)
    checks = tuple(check for result in results for check in result.checks)
    return Run(
        info=describe(cluster, name),
        layout=LayoutInfo.of(cluster.resolution),
        verdict=verdict.conclude(findings, checks, cluster),
        findings=findings,
        checks=checks,
        warnings=(
            *cluster.warnings,
            *_absences(cluster),
            *(warning for result in results for warning in result.warnings),
        ),
        inputs=tuple(cluster.origins.values()),
        job_inputs=tuple(each.origin for each in cluster.job_data),
        tables={name: table for result in results for name, table in result.tables.items() if len(table)},
    )


def _absences(cluster: Cluster) -> list[Notice]:
    missing = cluster.missing_ranks
    message = f"{len(missing)} of {cluster.world_size} ranks have no capture: {rank_text(missing)}"
    return [Notice(".", message)] if missing else []
