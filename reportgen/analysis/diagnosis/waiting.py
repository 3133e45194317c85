"""No all-clear without evidence: waiting that no finding explains is itself a finding."""

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Answer, Case, State
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.arrays import largest, median_of_others, numbered
from reportgen.model import kinds
from reportgen.model.run import Finding, kind_of

TELLING_SHARE = 0.05
"""Of the step: own times that differ by less agree, and less waiting needs no explanation."""
EXPLAINED_SHARE = 0.5


def ask(case: Case, state: State) -> Answer:
    if len(case.stages) < 2:
        return Answer(not_checkable="there is only one rank")
    findings = [*state.findings, *(staggered := _staggered_start(case))]
    by_rank = case.own_time.groupby("rank")[["waited_us", "charged_us", "own_us", "peer_own_us"]].mean()
    waited_us = float(by_rank["waited_us"].median())
    explained_us = sum(each.worth_us for each in findings if _explains_waiting(each))
    named = [
        rank
        for each in findings
        if kind_of(each).is_located and each.severity != "note"
        for rank in each.ranks
    ]
    explained_us += (
        waited_us
        * by_rank["charged_us"][by_rank.index.isin(named)].sum()
        / max(by_rank["charged_us"].sum(), 1)
    )
    # Members that leave an op at different times reach the next at different times. Hiding transfers ends that too.
    hiding_us = sum(each.saving_us or 0 for each in findings if kind_of(each) is kinds.EXPOSED_COMMUNICATION)
    ops = case.replay.ops
    explained_us += max(hiding_us - (ops["stalled_us"] - ops["waited_us"]).sum() / len(case.own_time), 0)
    leader = steady_leader(case, case.replay.recorded)
    is_unexplained = waited_us > TELLING_SHARE * case.step_us and explained_us < EXPLAINED_SHARE * waited_us
    if is_unexplained and not _may_start_with_an_absent_rank(case, waited_us - explained_us):
        return Answer((*staggered, _unexplained(case, by_rank, waited_us)))
    if leader is not None and not any(
        _explains_waiting(each) and each.severity != "note" for each in findings
    ):
        return Answer((*staggered, _leading(case, leader, by_rank.loc[[leader]].iloc[0])))
    if is_unexplained:
        return Answer(staggered, not_checkable="the waiting may start with the ranks that are missing")
    if ops["collective"].isna().all():
        return Answer(staggered, not_checkable="no operators were matched across ranks")
    return Answer(staggered)


def _may_start_with_an_absent_rank(case: Case, unexplained_us: float) -> bool:
    """A rank that waits for an absent one passes the delay on. And with no replay, a bubble cannot be measured."""
    if not case.job.missing_ranks:
        return False
    ops = case.replay.ops
    with_absent_us = ops["stalled_us"][~ops["complete"]].groupby(ops["rank"]).sum().max() / case.step_count
    return not case.trusted or with_absent_us > EXPLAINED_SHARE * unexplained_us


def _explains_waiting(finding: Finding) -> bool:
    kind = kind_of(finding)
    return kind.is_located or kind in (kinds.PIPELINE_BUBBLE, kinds.STAGGERED_START)


def steady_leader(case: Case, scenario: Scenario, direction: int = 1) -> int | None:
    """The rank with the most own time (or, at -1, the least) among its peers in every step, by a telling share."""
    table = case.own_time
    own_us = direction * (table["own_us"] - case.totals(case.replay.recorded.own - scenario.own))
    peers = numbered(table, ["stage", "step"])
    leads = (own_us == own_us.groupby(peers).transform("max")).groupby(table["rank"]).all()
    excess_us = (own_us - median_of_others(own_us, peers)).groupby(table["rank"]).mean()[leads]
    return largest(excess_us) if excess_us.max() > TELLING_SHARE * case.step_us else None


def staggered_entry_us(case: Case) -> float:
    """How far apart peers enter the first step, if that is a telling share of the whole capture; else 0."""
    firsts = case.program.steps[case.program.steps["has_kernels"]].drop_duplicates("rank")
    firsts = firsts[firsts["step"] == firsts["step"].min()]
    begins_ns = firsts.groupby(["stage", "clock"])["begin_ns"]
    apart_us = (begins_ns.max() - begins_ns.min()).max() / 1e3
    return float(apart_us) if apart_us > 2 * TELLING_SHARE * case.step_us * case.step_count else 0.0


def _staggered_start(case: Case) -> tuple[Finding, ...]:
    if not (apart_us := staggered_entry_us(case)):
        return ()
    finding = case.finding(
        apart_us / case.step_count,
        is_estimate=False,
        kind=kinds.STAGGERED_START.name,
        title="The ranks enter the captured step at different times.",
        detail=f"The last begins {units.duration(apart_us)} after the first, and the early ones wait for it. "
        "The cause lies before the capture: profilers that start apart, or a rank that was late already.",
        remedy="Capture three or more steps in a row, so that the later ones show which it is.",
        link=f"#timeline?step={case.own_time['step'].min()}",
    )
    return (finding,)


def _unexplained(case: Case, by_rank: pd.DataFrame, waited_us: float) -> Finding:
    rank = largest(by_rank["charged_us"])
    return case.finding(
        waited_us,
        is_estimate=False,
        kind=kinds.UNEXPLAINED_WAIT.name,
        title=f"Ranks wait for one another, most of all for rank {rank}, and the cause was not found.",
        detail=f"They wait {units.duration_range(by_rank['waited_us'].dropna())} a step for a member of a "
        f"collective. Rank {rank} arrives last and keeps others waiting for "
        f"{units.duration(by_rank['charged_us'][rank])}, but it may itself have waited elsewhere.",
        remedy=f"Follow rank {rank} on the timeline, back from where the others wait for it.",
        link=f"#timeline?rank={rank}",
    )


def _leading(case: Case, rank: int, times: "pd.Series[float]") -> Finding:
    return case.finding(
        times["own_us"] - times["peer_own_us"],
        is_estimate=False,
        kind=kinds.UNEXPLAINED_WAIT.name,
        title=f"Rank {rank} takes longer than its peers, and what that costs is not known.",
        detail=f"Its own time is {units.duration(times['own_us'])} a step, against "
        f"{units.duration(times['peer_own_us'])}. The capture does not show that the step would be shorter without it.",
        remedy="Capture more steps, to tell a slow rank from chance.",
        link=f"#timeline?rank={rank}",
    )
