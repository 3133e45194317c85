"""Why the step is slow: rebuild it as a dependency graph, change one thing, replay it, report the time won."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from reportgen.analysis.coverage import comparable, holders_of
from reportgen.analysis.diagnosis import balance, bounds, slow_links, slow_ranks
from reportgen.analysis.diagnosis.barriers import hidden_barriers
from reportgen.analysis.diagnosis.case import Answer, Case
from reportgen.analysis.diagnosis.digest import reduce
from reportgen.analysis.diagnosis.doubts import doubt, no_replay
from reportgen.analysis.diagnosis.program import program_of
from reportgen.analysis.diagnosis.replay import Replay, Scenario
from reportgen.analysis.diagnosis.summaries import compare_summaries
from reportgen.analysis.peers import stages_of
from reportgen.model.cluster import Cluster
from reportgen.model.run import Check, Finding, Result

__all__ = ["analyse", "reduce"]


class Question(NamedTuple):
    kind: str
    subject: str
    ask: Callable[[Case, Scenario], Answer]
    of_pipelines: bool = False


QUESTIONS = (
    Question("slow-rank", "slow ranks", slow_ranks.ask),
    Question("stage-imbalance", "stage balance", balance.ask_stages, of_pipelines=True),
    Question("uneven-work", "uneven work", balance.ask_uneven),
    Question("slow-link", "links", slow_links.ask),
    Question("host-bound", "shared idle time", bounds.ask_host),
    Question("exposed-communication", "exposed transfers", bounds.ask_communication),
    Question("pipeline-bubble", "the pipeline bubble", bounds.ask_bubble, of_pipelines=True),
)


def analyse(cluster: Cluster) -> Result:
    cluster = comparable(cluster)
    if not (step_us := cluster.step_time_us) or not cluster.tables["breakdown"]["computing_us"].count():
        return Result()
    stages, layout = stages_of(cluster), cluster.resolution.layout
    is_pipelined = stages.nunique() > 1 or (layout is not None and layout.pp > 1)
    questions = [question for question in QUESTIONS if is_pipelined or not question.of_pipelines]
    if not _can_replay(cluster):
        return _from_summaries(cluster, stages, questions)

    findings, checks = [], []
    opless = cluster.origins.keys() - holders_of(cluster, "ops")
    if opless and len(cluster.origins) > 1:
        # To the replay a rank that lists no ops is missing, but its summary can still give it away.
        findings += [each for each in compare_summaries(cluster, stages) if opless.issuperset(each.ranks)]
        cluster, stages = cluster.among(cluster.origins.keys() - opless), stages.drop(list(opless))
    program = program_of(cluster, stages)
    replay = Replay(program, hidden_barriers(program.rows, cluster, step_us), len(cluster.steps))
    if reason := doubt(cluster, replay, step_us):
        findings.append(reason)
    case = Case(cluster, replay, stages, step_us, trusted=reason is None)
    alternatives: dict[str, float] = {}
    scenario = replay.recorded
    for question in questions:
        answer = question.ask(case, scenario)
        scenario = answer.repaired or scenario
        findings += answer.findings
        alternatives |= answer.alternatives
        checks.append(_check(question, findings, answer.not_checkable, cluster))
    return Result(tables=_tables(case, alternatives), findings=tuple(findings), checks=tuple(checks))


def _can_replay(cluster: Cluster) -> bool:
    """Whether most ranks have ops, or a lone rank has any events."""
    if len(cluster.origins) == 1:
        return bool(cluster.tables["breakdown"]["start_ns"].count())
    return bool(cluster.tables["comm_ops"]["rank"].nunique() > len(cluster.origins) / 2)


def _check(question: Question, findings: list[Finding], not_checkable: str, cluster: Cluster) -> Check:
    about = {"kind": question.kind, "subject": question.subject}
    found = any(finding.kind == question.kind for finding in findings)
    if not_checkable and not found:
        return Check(outcome="not-checkable", note=not_checkable, **about)
    note = "among the captured ranks" if cluster.missing_ranks else ""
    return Check(outcome="finding" if found else "clean", note=note, **about)


def _tables(case: Case, alternatives: dict[str, float]) -> dict[str, pd.DataFrame]:
    if not case.trusted or len(case.stages) < 2:
        return {}
    critical_rows = case.replay.critical_rows()
    return {
        "critical_path": case.replay.critical_path(critical_rows),
        "rank_savings": slow_ranks.savings_by_rank(case, critical_rows),
        "alternatives": pd.DataFrame({"fix": list(alternatives), "saving_us": list(alternatives.values())}),
    }


def _from_summaries(cluster: Cluster, stages: "pd.Series[int]", questions: list[Question]) -> Result:
    reason = no_replay(
        "Most ranks list no communication operators, so only their step summaries were compared.",
        remedy="Give the rank folders, with communication.json, kernel_details.csv or a database.",
        link="#breakdown",
    )
    findings = [*compare_summaries(cluster, stages), reason]
    answerable = {"slow-rank": stages.duplicated().any(), "stage-imbalance": stages.nunique() > 1}
    checks = []
    for question in questions:
        lack = "" if answerable.get(question.kind) else "needs the communication operators of most ranks"
        checks.append(_check(question, findings, lack, cluster))
    return Result(findings=tuple(findings), checks=tuple(checks))
