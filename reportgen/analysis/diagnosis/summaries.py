"""What step summaries alone can tell. With no ops to replay, there is no estimate."""

from typing import Any

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.slow_ranks import WORDINGS
from reportgen.analysis.diagnosis.suspects import STEADY_DEVIATIONS
from reportgen.analysis.peers import median_of_others, numbered
from reportgen.model.cluster import Cluster
from reportgen.model.names import name_ranks
from reportgen.model.run import Finding, grade

MOST_FINDINGS = 5
NO_ESTIMATE = "Step summaries alone cannot tell what a fix would win."
CAUSES = {"compute": ("computing_us", "computes"), "host": ("free_us", "is idle")}


def compare_summaries(cluster: Cluster, stages: "pd.Series[int]") -> list[Finding]:
    steps = cluster.tables["breakdown"].dropna(subset=["computing_us", "free_us"])
    steps = steps.assign(stage=steps["rank"].map(stages))
    findings = [*_slow_ranks(cluster, steps), *_heavy_stage(cluster, steps)]
    return [finding for finding in findings if finding.severity != "note"]


def _slow_ranks(cluster: Cluster, steps: pd.DataFrame) -> list[Finding]:
    findings = []
    sets = numbered(steps, ["stage", "step"])
    for cause, (column, verb) in CAUSES.items():
        excess = steps[column] - median_of_others(steps[column], sets)
        by_rank = (
            excess.groupby(steps["rank"])
            .agg(["min", "mean", "size"])
            .join(steps.groupby("rank")["stage"].first())
        )
        for rank, own in by_rank[by_rank["min"] > 0].nlargest(MOST_FINDINGS, "mean").iterrows():
            peers = by_rank["mean"][by_rank["stage"] == own["stage"]].drop(rank)
            deviation = (peers - peers.median()).abs().median()
            # One step against one peer could be chance.
            if own["mean"] <= STEADY_DEVIATIONS * deviation or own["size"] * len(peers) < 2:
                continue
            finding = _finding(
                cluster,
                own["mean"],
                f"The difference is {units.duration(own['mean'])} a step.",
                kind="slow-rank",
                ranks=(rank,),
                cause=cause,
                title=f"Rank {rank} {verb} longer than its peers.",
                remedy=WORDINGS[cause].remedy,
                link=f"#breakdown?rank={rank}",
            )
            findings.append(finding)
    return findings


def _heavy_stage(cluster: Cluster, steps: pd.DataFrame) -> list[Finding]:
    # A stage is only as heavy as its lightest rank; more than that is the rank's own.
    work = steps.groupby(["stage", "rank"])["computing_us"].mean().groupby("stage").min()
    if len(work) < 2:
        return []
    stage = int(work.nlargest(1).index[0])
    usual_us = work.drop(stage).median()
    ranks = tuple(sorted(set(steps["rank"][steps["stage"] == stage].tolist())))
    return [
        _finding(
            cluster,
            work[stage] - usual_us,
            f"It computes {units.duration(work[stage])} a step, against {units.duration(usual_us)}.",
            kind="stage-imbalance",
            ranks=ranks,
            title=f"Pipeline stage {stage} ({name_ranks(ranks)}) computes longer than the others.",
            remedy="Move layers from this stage to lighter ones.",
            link=f"#breakdown?rank={ranks[0]}",
        )
    ]


def _finding(cluster: Cluster, at_stake_us: float, detail: str, **fields: Any) -> Finding:
    severity = grade(at_stake_us, cluster.step_time_us, cluster.settings.thresholds)
    return Finding(
        severity=severity, at_stake_us=float(at_stake_us), detail=f"{detail} {NO_ESTIMATE}", **fields
    )
