"""The few ranks that stand for a job: its culprits, a healthy peer of each, and one rank of each stage."""

import pandas as pd

from reportgen.model import kinds
from reportgen.model.run import Run
from reportgen.model.tables import results

RANKS_OF_A_FINDING = 4
RANKS_OF_A_STRAGGLER = 16
"""A whole host."""
UNEVEN_SHARE = 0.03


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


def stragglers(run: Run) -> set[int]:
    accused = (each.ranks[:RANKS_OF_A_STRAGGLER] for each in run.findings if each.kind == kinds.SLOW_RANK)
    return {rank for ranks in accused for rank in ranks}


def extremes(run: Run) -> set[int]:
    """Of each stage whose ranks differ in own time or in computing, those with the least and the most."""
    table, rows = run[results.OWN_TIME], []
    for part in ("own_us", "computing_us"):
        for _, lead in (table[part] / table[f"peer_{part}"]).dropna().groupby(table["stage"]):
            if lead.max() - lead.min() > UNEVEN_SHARE:
                rows += [lead.idxmin(), lead.idxmax()]
    return set(table["rank"][table.index.isin(rows)].tolist())


def _ranks(run: Run) -> pd.DataFrame:
    return run[results.OWN_TIME].groupby("rank").agg(stage=("stage", "first"), own_us=("own_us", "mean"))


def _typical(ranks: pd.DataFrame) -> dict[object, int]:
    """By stage, the rank with the median own time."""
    stages = ranks.sort_values("own_us", kind="stable").groupby("stage")
    return {stage: int(own.index[(len(own) - 1) // 2]) for stage, own in stages}
