"""Why the step is slow: compare own times, then replay the step with one thing changed and report the time won."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from reportgen.analysis.coverage import comparable
from reportgen.analysis.diagnosis import balance, bounds, slow_links, slow_ranks, slow_steps, waiting
from reportgen.analysis.diagnosis.barriers import hidden_barriers
from reportgen.analysis.diagnosis.case import Answer, Case, State
from reportgen.analysis.diagnosis.digest import reduce
from reportgen.analysis.diagnosis.doubts import doubt, poor_matches, unmatched_time
from reportgen.analysis.diagnosis.own_time import own_times
from reportgen.analysis.diagnosis.program import program_of
from reportgen.analysis.diagnosis.replay import Replay
from reportgen.analysis.peers import stages_of
from reportgen.model.cluster import Cluster
from reportgen.model.run import Check, Result

__all__ = ["analyse", "reduce"]


class Question(NamedTuple):
    kind: str
    subject: str
    ask: Callable[[Case, State], Answer]
    of_pipelines: bool = False


QUESTIONS = (
    Question("slow-rank", "slow ranks", slow_ranks.ask),
    Question("slow-step", "slow steps", slow_steps.ask),
    Question("stage-imbalance", "stage balance", balance.ask_stages, of_pipelines=True),
    Question("uneven-work", "uneven work", balance.ask_uneven),
    Question("slow-link", "links", slow_links.ask),
    Question("host-bound", "shared idle time", bounds.ask_host),
    Question("exposed-communication", "exposed transfers", bounds.ask_communication),
    Question("pipeline-bubble", "the pipeline bubble", bounds.ask_bubble, of_pipelines=True),
    Question("unexplained-wait", "unexplained waiting", waiting.ask),
)


def analyse(cluster: Cluster) -> Result:
    cluster = _with_own_time_known(comparable(cluster))
    if not (step_us := cluster.step_time_us) or not cluster.tables["breakdown"]["computing_us"].count():
        return Result()
    stages, layout = stages_of(cluster), cluster.resolution.layout
    program = program_of(cluster, stages)
    replay = Replay(program, hidden_barriers(program, cluster, step_us), len(cluster.steps))
    own_time = own_times(replay, unmatched_time(replay))
    reason = doubt(cluster, replay, own_time, step_us)
    case = Case(cluster, replay, own_time, stages, step_us, trusted=reason is None)

    is_pipelined = stages.nunique() > 1 or (layout is not None and layout.pp > 1)
    state, checks, tables = State(replay.recorded, (reason,) if reason else ()), [], _tables(case)
    for question in QUESTIONS:
        if question.of_pipelines and not is_pipelined:
            continue
        answer = question.ask(case, state)
        state = State(
            answer.repaired or state.scenario,
            state.findings + answer.findings,
            state.explained_steps | answer.explained_steps,
        )
        tables |= answer.tables
        checks.append(_check(question, answer, cluster))
    return Result(
        tables=tables, findings=state.findings, checks=tuple(checks), warnings=poor_matches(cluster)
    )


def _with_own_time_known(cluster: Cluster) -> Cluster:
    """A rank with neither ops nor a step summary, beside ranks that communicate, counts as missing."""
    breakdown = cluster.tables["breakdown"]
    timed = breakdown["rank"][breakdown["exposed_communication_us"].notna()]
    known = {*timed.tolist(), *cluster.tables["comm_ops"]["rank"].unique().tolist()}
    return cluster if known >= cluster.origins.keys() else cluster.among(known)


def _check(question: Question, answer: Answer, cluster: Cluster) -> Check:
    about = {"kind": question.kind, "subject": question.subject}
    found = any(finding.kind == question.kind for finding in answer.findings)
    if answer.not_checkable and not found:
        return Check(outcome="not-checkable", note=answer.not_checkable, **about)
    note = "among the captured ranks" if cluster.missing_ranks else ""
    return Check(outcome="finding" if found else "clean", note=note, **about)


def _tables(case: Case) -> dict[str, pd.DataFrame]:
    tables = {"own_time": case.own_time}
    if case.trusted and len(case.stages) > 1:
        critical = case.replay.critical_edges()
        tables["critical_path"] = case.replay.critical_path(critical)
        tables["rank_savings"] = slow_ranks.savings_by_rank(case, critical)
    return tables
