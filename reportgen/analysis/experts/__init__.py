"""How evenly a mixture of experts loads its ranks, and which placement would do better."""

from collections import defaultdict

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.experts import kernel_time
from reportgen.analysis.experts.join import join
from reportgen.analysis.experts.load import Load, imbalance, spread
from reportgen.analysis.experts.plan import Plan, plan
from reportgen.analysis.experts.tables import tables_of
from reportgen.messages import Message, say, sentences
from reportgen.model import kinds
from reportgen.model.capture import Notice
from reportgen.model.experts import Counts, ExpertFiles
from reportgen.model.job import Job
from reportgen.model.run import Finding, Result, checked
from reportgen.model.tables import digested, results

UNEVEN_RANKS_RATIO = 1.2
"""The busiest rank over the mean. Below this, an even load would save under a sixth of expert compute."""
HOT_EXPERT_RATIO = 1.5
"""The busiest expert over the mean. It is higher, as a rank's several experts partly even out."""


def analyse(job: Job) -> Result:
    warnings: list[Notice] = []
    time = job[digested.EXPERT_TIME]
    loads = join(job.data(ExpertFiles), job.settings.experts, warnings.append)
    loads += kernel_time.loads(time, job.world_size)
    if not loads:
        lone = say("has a model_gen_config.json, but the input holds no readable expert load or deployment")
        folders = job.data(ExpertFiles)
        return Result(warnings=tuple(warnings or (Notice(each.origin.path, lone) for each in folders)))
    rebalanced = {load.stage for load in loads if load.version == "balanced" and load.kind != "placement"}
    parts, findings = defaultdict(list), []
    imbalances: dict[str, float] = {}
    for load in loads:
        planned = plan(load, job.settings.experts, warnings.append)
        for table, rows in tables_of(load, planned).items():
            parts[table].append(rows)
        is_past = load.version == "unbalanced" and load.stage in rebalanced
        if not is_past and (finding := _finding(load, planned)):
            findings.append(finding)
            known = map(imbalance, (_by_rank(load, planned), load.by_slot, load.by_expert))
            imbalances[finding.link] = next(ratio for ratio in known if not np.isnan(ratio))
    findings.sort(key=lambda finding: -imbalances[finding.link])
    tables = {table: pd.concat(each, ignore_index=True) for table, each in parts.items()}
    if findings or tables[results.EXPERT_LOADS]["over_ranks"].count():
        check = checked(kinds.EXPERT_IMBALANCE, "finding" if findings else "clean")
    else:
        check = checked(
            kinds.EXPERT_IMBALANCE, "not-checkable", note=say("needs the expert load of at least two ranks")
        )
    return Result(
        tables={**tables, results.EXPERT_TIME: time},
        findings=tuple(findings),
        checks=(check,),
        warnings=tuple(warnings),
    )


def _by_rank(load: Load, planned: Plan) -> Counts:
    """As measured or, for a load that is summed over ranks, as the placement in force would share it out."""
    return load.by_rank if planned.in_force is None else planned.in_force


def _finding(load: Load, planned: Plan) -> Finding | None:
    link, ratio = f"#experts?load={load.id}", imbalance(_by_rank(load, planned))
    remedy = say("Replicate the hot experts and spread them over the ranks.")
    if planned.predicted is not None:
        predicted = imbalance(planned.predicted)
        name = f"{load.id}.sglang" if load.kind == "experts" and load.routed.all() else load.id
        remedy = say(
            "Load placements/{name}.json: for this traffic it predicts {ratio:.2f} times the mean.",
            name=name,
            ratio=predicted,
        )
    if ratio >= UNEVEN_RANKS_RATIO:
        layers = spread(_by_rank(load, planned))
        worst = np.nanargmax(layers["imbalance"])
        recorded, ranks = np.isfinite(load.values).any(axis=(0, 2)).sum(), load.values.shape[1]
        coverage = None
        if planned.in_force is not None:
            coverage = say("The ranks' loads are predicted from the experts' tokens.")
        elif recorded < ranks:
            coverage = say("Only {recorded} of {ranks} ranks are recorded.", recorded=recorded, ranks=ranks)
        detail = say(
            "A layer's busiest rank has {ratio:.2f} times the mean load. An even load would save at most {share} of "
            "expert compute, which is only part of the step.",
            ratio=ratio,
            share=units.percent(1 - 1 / ratio),
        )
        return Finding(
            kind=kinds.EXPERT_IMBALANCE.name,
            severity="medium",
            title=_uneven_ranks(load),
            detail=sentences(detail, coverage),
            evidence=(
                say(
                    "Layer {layer} is the worst: rank {rank:.0f} has {ratio:.2f} times the mean.",
                    layer=load.layers[worst],
                    rank=layers["hottest"][worst],
                    ratio=layers["imbalance"][worst],
                ),
            ),
            remedy=remedy,
            link=link,
        )
    members = load.by_expert if load.kind == "experts" else load.by_slot
    if np.isnan(ratio) and (most := imbalance(members)) >= HOT_EXPERT_RATIO:
        detail = (
            say("A layer's busiest recorded expert has {ratio:.2f} times the mean load.", ratio=most)
            if load.kind == "experts"
            else say("A layer's busiest recorded slot has {ratio:.2f} times the mean load.", ratio=most)
        )
        return Finding(
            kind=kinds.EXPERT_IMBALANCE.name,
            severity="note",
            title=_hot_experts(load),
            detail=sentences(detail, say("The input does not show how the ranks compare.")),
            remedy=planned.note if planned.predicted is None else remedy,
            link=link,
        )
    return None


def _uneven_ranks(load: Load) -> Message:
    if load.version == "balanced" and load.stage:
        return say("Expert load is uneven across ranks in {stage}, even after balancing.", stage=load.stage)
    if load.version == "balanced":
        return say("Expert load is uneven across ranks, even after balancing.")
    if load.stage:
        return say("Expert load is uneven across ranks in {stage}.", stage=load.stage)
    return say("Expert load is uneven across ranks.")


def _hot_experts(load: Load) -> Message:
    if load.version == "balanced" and load.stage:
        return say(
            "Some experts take far more tokens than others in {stage}, even after balancing.",
            stage=load.stage,
        )
    if load.version == "balanced":
        return say("Some experts take far more tokens than others, even after balancing.")
    if load.stage:
        return say("Some experts take far more tokens than others in {stage}.", stage=load.stage)
    return say("Some experts take far more tokens than others.")
