"""How evenly a mixture of experts loads its ranks, and which placement would do better."""

from collections import defaultdict
from dataclasses import replace

import pandas as pd

from reportgen.analysis.experts import kernel_time
from reportgen.analysis.experts.balance import Experts, expert_imbalance
from reportgen.analysis.experts.join import join
from reportgen.analysis.experts.plan import plan
from reportgen.analysis.experts.tables import tables_of
from reportgen.analysis.rules import run_rules
from reportgen.messages import say
from reportgen.model.capture import Notice
from reportgen.model.experts import ExpertFiles
from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import digested, results


def analyse(job: Job) -> Result:
    warnings: list[Notice] = []
    time = job[digested.EXPERT_TIME]
    loads = join(job.data(ExpertFiles), job.settings.experts, warnings.append)
    loads += kernel_time.loads(time, job.world_size)
    if not loads:
        lone = say("has a model_gen_config.json, but the input holds no readable expert load or deployment")
        folders = job.data(ExpertFiles)
        return Result(warnings=tuple(warnings or (Notice(each.origin.path, lone) for each in folders)))
    planned = [(load, plan(load, job.settings.experts, warnings.append)) for load in loads]
    parts = defaultdict(list)
    for load, its_plan in planned:
        for table, rows in tables_of(load, its_plan).items():
            parts[table].append(rows)
    tables = {table: pd.concat(each, ignore_index=True) for table, each in parts.items()}
    experts = Experts(job, planned, tables=tables | {results.EXPERT_TIME: time})
    return replace(run_rules([expert_imbalance], experts), warnings=tuple(warnings))
