"""No all-clear without evidence: waiting that no finding explains is itself a finding."""

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.rules import Detected, Detection, Need, NotCheckable, rule
from reportgen.arrays import largest, median_of_others, numbered
from reportgen.messages import say
from reportgen.model import kinds
from reportgen.model.run import Finding

AGREEING_STEP_SHARE = 0.05
"""Own times that differ by less agree, and less waiting needs no explanation."""
STAGGERED_CAPTURE_SHARE = 0.1
"""Ranks that start closer together than this hardly change the means over the capture."""
EXPLAINED_SHARE = 0.5
"""Savings overlap and are estimates, so findings need account for only this much of the waiting."""
SEVERAL_RANKS = Need[Case](lambda case: len(case.stages) > 1, say("there is only one rank"))


@rule(
    kinds.UNEXPLAINED_WAIT,
    say("unexplained waiting"),
    needs=[SEVERAL_RANKS],
    gain_type="cost",
    keeps_small=True,
)
def unexplained_wait(case: Case) -> Detected:
    findings = case.findings
    by_rank = case.own_time.groupby("rank")[["waited_us", "charged_us", "own_us", "peer_own_us"]].mean()
    waited_us = float(by_rank["waited_us"].median())
    explained_us = sum(each.worth_us for each in findings if _explains_waiting(each))
    named = [rank for each in findings if each.is_located and each.severity != "note" for rank in each.ranks]
    explained_us += (
        waited_us
        * by_rank["charged_us"][by_rank.index.isin(named)].sum()
        / max(by_rank["charged_us"].sum(), 1)
    )
    # Members that leave an op at different times reach the next at different times. Overlap ends that too.
    overlap_us = sum(each.saving_us or 0 for each in findings if each.kind == kinds.EXPOSED_COMMUNICATION)
    ops = case.replay.ops
    explained_us += max(overlap_us - (ops["stalled_us"] - ops["waited_us"]).sum() / len(case.own_time), 0)
    leader = steady_leader(case, case.replay.recorded)
    is_unexplained = (
        waited_us > AGREEING_STEP_SHARE * case.step_us and explained_us < EXPLAINED_SHARE * waited_us
    )
    if is_unexplained and not _may_start_with_an_absent_rank(case, waited_us - explained_us):
        yield _unexplained(by_rank, waited_us)
    elif leader is not None and not any(
        _explains_waiting(each) and each.severity != "note" for each in findings
    ):
        yield _leading(leader, by_rank.loc[[leader]].iloc[0])
    elif is_unexplained:
        yield NotCheckable(say("the waiting may start with the ranks that were not profiled"))
    elif ops["collective"].isna().all():
        yield NotCheckable(say("no operators were matched across ranks"))


def _may_start_with_an_absent_rank(case: Case, unexplained_us: float) -> bool:
    """A rank that waits for an absent one passes the delay on. And with no replay, a bubble cannot be measured."""
    if not case.job.missing_ranks:
        return False
    ops = case.replay.ops
    with_absent_us = ops["stalled_us"][~ops["complete"]].groupby(ops["rank"]).sum().max() / case.step_count
    return not case.trusted or with_absent_us > EXPLAINED_SHARE * unexplained_us


def _explains_waiting(finding: Finding) -> bool:
    return finding.is_located or finding.kind in (kinds.PIPELINE_BUBBLE, staggered_start.kind)


def steady_leader(case: Case, scenario: Scenario, direction: int = 1) -> int | None:
    """The rank with the most own time (or, at -1, the least) among its peers in every step, by a telling share."""
    table = case.own_time
    own_us = direction * (table["own_us"] - case.totals(case.replay.recorded.own - scenario.own))
    peers = numbered(table, ["stage", "step"])
    leads = (own_us == own_us.groupby(peers).transform("max")).groupby(table["rank"]).all()
    excess_us = (own_us - median_of_others(own_us, peers)).groupby(table["rank"]).mean()[leads]
    return largest(excess_us) if excess_us.max() > AGREEING_STEP_SHARE * case.step_us else None


def staggered_entry_us(case: Case) -> float:
    """How far apart peers enter the first step, if that is a telling share of the whole capture; else 0."""
    firsts = case.program.steps[case.program.steps["has_kernels"]].drop_duplicates("rank")
    firsts = firsts[firsts["step"] == firsts["step"].min()]
    begins_ns = firsts.groupby(["stage", "clock"])["begin_ns"]
    apart_us = (begins_ns.max() - begins_ns.min()).max() / 1e3
    return float(apart_us) if apart_us > STAGGERED_CAPTURE_SHARE * case.step_us * case.step_count else 0.0


@rule("staggered-start", nature="doubt", gain_type="cost")
def staggered_start(case: Case) -> Detected:
    if apart_us := staggered_entry_us(case):
        yield Detection(
            worth_us=apart_us / case.step_count,
            title=say("The ranks enter the profiled step at different times."),
            detail=say(
                "The last begins {time} after the first, and the early ones wait for it. The cause lies before the "
                "capture: profilers that start apart, or a rank that was late already.",
                time=units.duration(apart_us),
            ),
            remedy=say("Profile three or more steps in a row, so that the later ones show which it is."),
            link=f"#timeline?step={case.own_time['step'].min()}",
        )


def _unexplained(by_rank: pd.DataFrame, waited_us: float) -> Detection:
    rank = largest(by_rank["charged_us"])
    return Detection(
        worth_us=waited_us,
        title=say(
            "Ranks wait for one another, most of all for rank {rank}, and the cause was not found.", rank=rank
        ),
        detail=say(
            "They wait {time} per step for a member of a collective. Rank {rank} arrives last and keeps others "
            "waiting for {delay}, but it may itself have waited elsewhere.",
            time=units.duration_range(by_rank["waited_us"].dropna()),
            rank=rank,
            delay=units.duration(by_rank["charged_us"][rank]),
        ),
        remedy=say("Follow rank {rank} on the timeline, back from where the others wait for it.", rank=rank),
        link=f"#timeline?rank={rank}",
    )


def _leading(rank: int, times: "pd.Series[float]") -> Detection:
    return Detection(
        worth_us=times["own_us"] - times["peer_own_us"],
        title=say("Rank {rank} takes longer than its peers, and what that costs is not known.", rank=rank),
        detail=say(
            "Its own time is {time} per step, against {usual}. The capture does not show that the step would be "
            "shorter without the difference.",
            time=units.duration(times["own_us"]),
            usual=units.duration(times["peer_own_us"]),
        ),
        remedy=say("Profile more steps, to tell a straggler from chance."),
        link=f"#timeline?rank={rank}",
    )
