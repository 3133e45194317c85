"""The few ranks that stand for a job: its culprits, a healthy peer of each, and one rank of each stage."""

import pandas as pd

from reportgen.model.run import Run
from reportgen.model.tables import results

RANKS_OF_A_FINDING = 4


def culprits(run: Run) -> list[int]:
    """The first few ranks of each finding that singles some out."""
    located = (each for each in run.findings if len(each.ranks) < len(run.info.ranks))
    present = set(run.info.ranks)
    named = (rank for finding in located for rank in finding.ranks[:RANKS_OF_A_FINDING] if rank in present)
    return list(dict.fromkeys(named))


def healthy_peers(run: Run) -> dict[int, int]:
    """For each culprit, the typical rank of its stage."""
    ranks = _ranks(run)
    stages, typical = ranks["stage"].to_dict(), _typical(ranks.drop(culprits(run), errors="ignore"))
    return {rank: typical[stages[rank]] for rank in culprits(run) if stages.get(rank) in typical}


def stage_ranks(run: Run) -> list[int]:
    """The typical rank of each stage. It is a culprit only where the whole stage is one."""
    ranks = _ranks(run)
    return list((_typical(ranks) | _typical(ranks.drop(culprits(run), errors="ignore"))).values())


def _ranks(run: Run) -> pd.DataFrame:
    return run[results.OWN_TIME].groupby("rank").agg(stage=("stage", "first"), own_us=("own_us", "mean"))


def _typical(ranks: pd.DataFrame) -> dict[object, int]:
    """By stage, the rank with the median own time."""
    stages = ranks.sort_values("own_us", kind="stable").groupby("stage")
    return {stage: int(own.index[(len(own) - 1) // 2]) for stage, own in stages}
