"""Why the step is slow: compare own times, then replay the step with one thing changed and report the saving."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import pandas as pd

from reportgen.analysis.diagnosis import (
    accumulation,
    balance,
    bounds,
    doubts,
    idle,
    slow_collective,
    slow_links,
    slow_ranks,
    slow_steps,
    tuning,
    waiting,
    waiting_kernels,
)
from reportgen.analysis.diagnosis.barriers import hidden_barriers
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.cluster import culprits, gradients, imbalance
from reportgen.analysis.diagnosis.holes import without_holes
from reportgen.analysis.diagnosis.own_time import own_times
from reportgen.analysis.diagnosis.plan import with_plan
from reportgen.analysis.diagnosis.prices import Prices
from reportgen.analysis.diagnosis.program import program_of
from reportgen.analysis.diagnosis.replay import Replay
from reportgen.analysis.rules import Rule, run_rules
from reportgen.arrays import largest
from reportgen.messages import NOTHING, say, sentences
from reportgen.model.job import Job
from reportgen.model.run import Finding, Result, grade
from reportgen.model.stages import stages_of
from reportgen.model.tables import digested, results
from reportgen.model.tables.table import Table

RULES: tuple[Rule[Case], ...] = (
    doubts.missing_ranks,
    doubts.no_replay,
    slow_ranks.stragglers,
    waiting_kernels.waiting_kernel,
    accumulation.gradient_accumulation,
    slow_steps.slow_steps,
    *tuning.RULES,
    balance.stage_imbalance,
    balance.uneven_work,
    slow_links.slow_links,
    idle.host_bound,
    idle.device_stall,
    bounds.exposed_communication,
    bounds.pipeline_bubble,
    waiting.staggered_start,
    waiting.unexplained_wait,
    slow_collective.slow_collective,
)
"""In order: each sees what the earlier ones found."""


def analyse(job: Job) -> Result:
    """A serving engine's other phases are diagnosed by themselves, and add what can be fixed in them."""
    result = _diagnosed(job)
    others = [each for phase in list(job.phases)[1:] for each in _of_other_phase(job, phase)]
    return replace(result, findings=(*result.findings, *others))


def _of_other_phase(job: Job, phase: str) -> Iterator[Finding]:
    """Their worth is spread over the headline's steps, so that findings of all phases can be ranked together."""
    judged, weight = job.judged(), len(job.phases[phase]) / len(next(iter(job.phases.values())))
    job = job.in_phase(phase)
    slowest = largest(job.judged()[digested.BREAKDOWN].groupby("step")["step_time_us"].max().fillna(0))
    for finding in triage(job).findings:
        if finding.nature == "specific":
            worth_us = finding.worth_us * weight
            yield msgspec.structs.replace(
                finding,
                title=sentences(finding.title, say("That is in {phase} steps.", phase=phase)),
                saving_us=None,
                at_stake_us=worth_us,
                gain_type="cost" if finding.gain_type == "estimate" else finding.gain_type,
                severity=grade(worth_us, judged.step_time_us, job.settings.thresholds),
                link=f"#timeline?step={slowest}" + "".join(f"&rank={rank}" for rank in finding.ranks[:1]),
            )


def triage(whole: Job) -> Result:
    """Only the findings, and the ranks' own times."""
    if not (case := _case_of(whole)):
        return Result()
    return replace(run_rules(RULES, case), tables={results.OWN_TIME: case.own_time})


def _case_of(whole: Job) -> Case | None:
    job = without_holes(whole)
    if not (step_us := job.step_time_us) or not job[digested.BREAKDOWN]["computing_us"].count():
        return None
    stages = stages_of(job)
    program = program_of(job, stages)
    replay = Replay(program, hidden_barriers(program, job, step_us), len(job.steps))
    own_time = own_times(replay, doubts.unmatched_time(replay))
    scope = say("among the profiled ranks") if job.missing_ranks else NOTHING
    return Case(job, replay, own_time, stages, Prices(job, program), replay.recorded, scope=scope)


def _diagnosed(whole: Job) -> Result:
    if not (case := _case_of(whole)):
        return Result()
    case.options += [*gradients.options(case), *imbalance.options(case)]
    result = run_rules(RULES, case)
    case.options = culprits.without_noise(case.options, result.findings)
    result = with_plan(result, case, whole.judged().step_time_us or case.step_us)
    if pipeline := case.pipeline:
        layers = pipeline.layers.counts if pipeline.layers else None
        facts = {"micro_batches": pipeline.schedule.micro_batches, "layers_by_stage": layers}
        result = replace(result, facts=result.facts | facts)
    return replace(result, tables={**_tables(case), **result.tables}, warnings=doubts.poor_matches(case.job))


def _tables(case: Case) -> dict[Table, pd.DataFrame]:
    tables = {results.OWN_TIME: case.own_time}
    if case.trusted and len(case.stages) > 1:
        critical = case.replay.critical_edges()
        tables[results.CRITICAL_PATH] = case.replay.critical_path(critical)
        tables[results.RANK_SAVINGS] = slow_ranks.savings_by_rank(case, critical)
    return tables
