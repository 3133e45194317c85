"""Why the step is slow: compare own times, then replay the step with one thing changed and report the time won."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import pandas as pd

from reportgen.analysis.diagnosis import (
    balance,
    bounds,
    idle,
    slow_links,
    slow_ranks,
    slow_steps,
    waiting,
    waiting_kernels,
)
from reportgen.analysis.diagnosis.barriers import hidden_barriers
from reportgen.analysis.diagnosis.case import Answer, Case, State
from reportgen.analysis.diagnosis.doubts import doubt, poor_matches, unmatched_time
from reportgen.analysis.diagnosis.holes import without_holes
from reportgen.analysis.diagnosis.own_time import own_times
from reportgen.analysis.diagnosis.program import program_of
from reportgen.analysis.diagnosis.replay import Replay
from reportgen.analysis.diagnosis.tuning import chains, overheads, shapes
from reportgen.arrays import largest
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.kinds import Kind
from reportgen.model.run import Check, Finding, Result, checked, grade, kind_of
from reportgen.model.stages import stages_of
from reportgen.model.tables import digested, results
from reportgen.model.tables.table import Table


class Question(NamedTuple):
    kind: Kind
    ask: Callable[[Case, State], Answer]
    of_pipelines: bool = False
    of_devices: bool = False
    of_npus: bool = False


QUESTIONS = (
    Question(kinds.SLOW_RANK, slow_ranks.ask),
    Question(kinds.WAITING_KERNEL, waiting_kernels.ask),
    Question(kinds.SLOW_STEP, slow_steps.ask),
    Question(kinds.UNFUSED_CHAIN, chains.ask, of_devices=True),
    Question(kinds.INEFFICIENT_KERNEL, shapes.ask, of_devices=True),
    Question(kinds.CONVERSION, overheads.ask_conversions, of_devices=True),
    Question(kinds.AICPU, overheads.ask_ai_cpu, of_npus=True),
    Question(kinds.LOW_CLOCK, overheads.ask_clocks, of_npus=True),
    Question(kinds.STAGE_IMBALANCE, balance.ask_stages, of_pipelines=True),
    Question(kinds.UNEVEN_WORK, balance.ask_uneven),
    Question(kinds.SLOW_LINK, slow_links.ask),
    Question(kinds.HOST_BOUND, idle.ask),
    Question(kinds.EXPOSED_COMMUNICATION, bounds.ask_communication),
    Question(kinds.PIPELINE_BUBBLE, bounds.ask_bubble, of_pipelines=True),
    Question(kinds.UNEXPLAINED_WAIT, waiting.ask),
)


def analyse(job: Job) -> Result:
    """A serving engine's other phases are diagnosed by themselves, and add what can be mended in them."""
    result = _diagnosed(job)
    others = [each for phase in list(job.phases)[1:] for each in _of_other_phase(job, phase)]
    return replace(result, findings=(*result.findings, *others))


def _of_other_phase(job: Job, phase: str) -> Iterator[Finding]:
    """Their worth is spread over the headline's steps, so that findings of all phases can be ranked together."""
    judged, weight = job.judged(), len(job.phases[phase]) / len(next(iter(job.phases.values())))
    job = job.in_phase(phase)
    slowest = largest(job.judged()[digested.BREAKDOWN].groupby("step")["step_time_us"].max().fillna(0))
    for finding in _diagnosed(job).findings:
        if kind_of(finding).nature == "specific":
            worth_us = finding.worth_us * weight
            yield msgspec.structs.replace(
                finding,
                title=f"{finding.title.removesuffix('.')}, in {phase} steps.",
                saving_us=None,
                at_stake_us=worth_us,
                severity=grade(worth_us, judged.step_time_us, job.settings.thresholds),
                link=f"#timeline?step={slowest}" + "".join(f"&rank={rank}" for rank in finding.ranks[:1]),
            )


def _diagnosed(job: Job) -> Result:
    job = without_holes(job)
    if not (step_us := job.step_time_us) or not job[digested.BREAKDOWN]["computing_us"].count():
        return Result()
    stages, layout = stages_of(job), job.resolution.layout
    program = program_of(job, stages)
    replay = Replay(program, hidden_barriers(program, job, step_us), len(job.steps))
    own_time = own_times(replay, unmatched_time(replay))
    reason = doubt(job, replay, own_time, step_us)
    case = Case(job, replay, own_time, stages, step_us, trusted=reason is None)

    is_pipelined = stages.nunique() > 1 or (layout is not None and layout.pp > 1)
    state, checks, tables = State(replay.recorded, (reason,) if reason else ()), [], _tables(case)
    for question in QUESTIONS:
        if not _applies(question, job, is_pipelined=is_pipelined):
            continue
        answer = question.ask(case, state)
        state = State(
            answer.repaired or state.scenario,
            state.findings + answer.findings,
            state.explained_steps | answer.explained_steps,
            state.slow_steps | answer.slow_steps,
        )
        tables |= answer.tables
        checks.append(_check(question, answer, job))
    return Result(tables=tables, findings=state.findings, checks=tuple(checks), warnings=poor_matches(job))


def _applies(question: Question, job: Job, *, is_pipelined: bool) -> bool:
    has_kernels = bool(len(job[digested.OPERATORS])) and not job.records.work_on_host
    return (
        (is_pipelined or not question.of_pipelines)
        and (has_kernels or not question.of_devices)
        and ((has_kernels and job.records.kernel_types) or not question.of_npus)
    )


def _check(question: Question, answer: Answer, job: Job) -> Check:
    found = any(finding.kind == question.kind.name for finding in answer.findings)
    if answer.not_checkable and not found:
        return checked(question.kind, "not-checkable", answer.not_checkable)
    note = "among the captured ranks" if job.missing_ranks else ""
    if question.kind.is_tuning and len(job.holders_of("kernels")) < len(job.origins):
        note = "on the ranks that list kernels"
    return checked(question.kind, "finding" if found else "clean", note)


def _tables(case: Case) -> dict[Table, pd.DataFrame]:
    tables = {results.OWN_TIME: case.own_time}
    if case.trusted and len(case.stages) > 1:
        critical = case.replay.critical_edges()
        tables[results.CRITICAL_PATH] = case.replay.critical_path(critical)
        tables[results.RANK_SAVINGS] = slow_ranks.savings_by_rank(case, critical)
    return tables
