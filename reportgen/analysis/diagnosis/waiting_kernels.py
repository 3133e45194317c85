"""A kernel that waits for peers under a name that we do not know. It gives itself away by its times."""

import re

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import PEERS, Case
from reportgen.analysis.diagnosis.evidence import comparable
from reportgen.analysis.rules import Detected, Detection, Need, rule
from reportgen.arrays import largest, median_of_others
from reportgen.messages import listed, say, say_plural
from reportgen.model import kinds
from reportgen.model.tables import digested

SHORTER_THAN = 0.85
"""A kernel is suspect if one rank takes less than this share of its peers' time in it."""
LEAST_WAIT_STEP_SHARE = 0.03
"""The same kernels differ between healthy ranks by less."""
LOST_ELSEWHERE_SHARE = 0.75
"""A rank that waits less because it came late must have lost most of that time in something else."""
ORDINARY_ON_A_CPU = "aten::"
MOST_NAMED = 3
KERNELS = Need[Case](lambda case: len(case.job[digested.OPERATORS]), say("no kernels are listed"))


@rule(kinds.WAITING_KERNEL, say("kernels that wait"), needs=[PEERS, KERNELS], gain_type="cost")
def waiting_kernel(case: Case) -> Detected:
    """Such a kernel is long on every rank but one, and that one is longer elsewhere by as much."""
    operators = case.job[digested.OPERATORS]
    # Some tools number the calls of one kernel.
    names = operators["name"].map(
        {name: re.sub(r"[\d_]+$", "", name) or name for name in operators["name"].unique()}
    )
    operators = operators.assign(name=names)
    named = {rank for finding in case.findings for rank in finding.ranks}
    found = [
        seen
        for _, peers in operators.groupby(operators["rank"].map(case.stages))
        if (seen := _among_peers(case, peers)) and named.isdisjoint(seen.ranks)
    ]
    if found:
        yield max(found, key=lambda seen: seen.worth_us or 0)


def _among_peers(case: Case, operators: pd.DataFrame) -> Detection | None:
    unsure = operators[~operators["is_arithmetic"]]
    if case.job.records.work_on_host:
        unsure = unsure[~unsure["name"].astype("str").str.startswith(ORDINARY_ON_A_CPU)]
    times_us = unsure.groupby(["rank", "name"], observed=True)["total_us"].sum().unstack().dropna(axis=1)
    if len(times_us) < 2 or times_us.empty:
        return None
    times_us /= case.step_count
    columns = np.broadcast_to(np.arange(times_us.shape[1]), times_us.shape).ravel()
    usual_us = times_us * 0 + median_of_others(times_us.to_numpy().ravel(), columns).reshape(times_us.shape)
    is_short = times_us < SHORTER_THAN * usual_us
    saved_us = (usual_us - times_us).where(is_short).sum(axis=1)
    own = case.own_time.groupby("rank")[["own_us", "idle_us"]].mean().loc[times_us.index]
    lost_elsewhere_us = own["own_us"] - median_of_others(own["own_us"], np.zeros(len(own))) + saved_us
    is_suspect = (saved_us > LEAST_WAIT_STEP_SHARE * case.step_us) & (
        lost_elsewhere_us > LOST_ELSEWHERE_SHARE * saved_us
    )
    if not is_suspect.any():
        return None
    # Of two ranks, each is quicker in something. A wait all but vanishes on the late one, and work does not.
    kept = (times_us.where(is_short).sum(axis=1) / usual_us.where(is_short).sum(axis=1))[is_suspect]
    sure_us = (
        operators["total_us"].where(operators["is_arithmetic"]).groupby(operators["rank"]).sum()
        / case.step_count
    )
    rank = largest((sure_us + own["idle_us"].fillna(0))[kept.index[kept < kept.min() + 0.1]])
    savings_us = (usual_us - times_us).where(is_short).loc[[rank]].iloc[0].nlargest(MOST_NAMED).dropna()
    kernels = savings_us.index[savings_us > savings_us.max() / 4].tolist()
    here, there = (
        units.duration(table.loc[[rank], kernels].to_numpy().sum()) for table in (times_us, usual_us)
    )
    shown = comparable(pd.Series(kernels, dtype="str")).tolist()
    return Detection(
        worth_us=saved_us[rank],
        severity="high",
        ranks=[rank],
        title=say(
            "The kernel {name} seems to wait for peers, most likely for rank {rank}.",
            name=shown[0],
            rank=rank,
        ),
        detail=say_plural(
            "{names} takes {time} per step on rank {rank}, against {usual} on its peers, and that rank is slower "
            "elsewhere by as much. Its name does not say that it communicates, so it was counted as compute.",
            "{names} take {time} per step on rank {rank}, against {usual} on its peers, and that rank is slower "
            "elsewhere by as much. Their names do not say that they communicate, so they were counted as compute.",
            len(shown),
            names=listed(shown),
            time=here,
            rank=rank,
            usual=there,
        ),
        remedy=say(
            "If it does communicate, name it under communication_kernels in the settings file and build again. "
            "If it does not, rank {rank} has other work than its peers.",
            rank=rank,
        ),
        link=f"#overall?rank={rank}&show=kernels",
    )
