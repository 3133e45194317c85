"""Chains of memory-bound kernels that one fused kernel could replace."""

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Answer, Case, State
from reportgen.analysis.diagnosis.tuning.gains import (
    MOST_FINDINGS,
    doubt_of_clean,
    in_a_step,
    on_ranks,
    step_gain_us,
)
from reportgen.kernels.patterns import fused_form, pattern_of
from reportgen.kernels.work import ARITHMETIC
from reportgen.model import kinds
from reportgen.model.job import Job
from reportgen.model.run import Finding
from reportgen.model.tables import digested, results

FEWEST_UNNAMED = 3
FORM = ["operators", "shape", "in_optimizer"]
ARROW = " → "


def ask(case: Case, state: State) -> Answer:
    kernels = case.job[digested.OPERATORS]
    doubt = doubt_of_clean(
        kernels[~kernels["family"].isin(ARITHMETIC)], "input_shapes", "memory-bound kernels"
    )
    if (chains := _fusable(case.job)).empty:
        return Answer(not_checkable=doubt)
    findings = []
    named = chains.assign(pattern=chains["pattern"].fillna(""))
    for pattern in named.groupby("pattern")["gain_us"].sum().nlargest(MOST_FINDINGS + 1).index:
        own = named[named["pattern"] == pattern]
        if case.matters(worth_us := step_gain_us(case, state, own)):
            findings.append(_finding(case, pattern, own, worth_us))
    return Answer(tuple(findings), tables={results.CHAINS: chains}, not_checkable=doubt)


def _fusable(job: Job) -> pd.DataFrame:
    chains = job[digested.CHAINS]
    settings = job.settings.kernels
    described = []
    for form in chains[FORM].drop_duplicates().itertuples(index=False):
        text, shape, in_optimizer = form
        operators = text.split(ARROW)
        if found := pattern_of(operators, shape, settings, in_optimizer=in_optimizer):
            name, pattern = found
            described.append((*form, name, fused_form(name, settings, job.platform), pattern.passes))
        elif len(operators) >= FEWEST_UNNAMED and len(set(operators)) > 1:
            # Whatever it is, it probably has more than one input or output.
            described.append((*form, None, fused_form(None, settings, job.platform), 2))
    if not described:
        return results.CHAINS.empty()
    chains = chains.merge(pd.DataFrame(described, columns=[*FORM, "pattern", "fused", "passes"]), on=FORM)
    chains["gain_us"] = chains["total_us"] - chains["passes"] * chains["pass_us"]
    chains = chains[chains["gain_us"] > 0]
    return results.CHAINS.table(chains).assign(fused=chains["fused"].to_numpy())


def _finding(case: Case, pattern: str, chains: pd.DataFrame, worth_us: float) -> Finding:
    ranks, where = on_ranks(case, chains)
    forms = chains.groupby(["operators", "shape"])
    lines = []
    for operators, shape in forms["gain_us"].sum().nlargest(MOST_FINDINGS).index:
        own = forms.get_group((operators, shape))
        often, took = in_a_step(case, own, "count"), units.duration(in_a_step(case, own))
        lines.append(f"{operators}, on {shape}: {took} a step, in {units.counted(round(often), 'run')}.")
    took = units.duration(in_a_step(case, chains))
    return case.finding(
        worth_us,
        kind=kinds.UNFUSED_CHAIN.name,
        ranks=ranks,
        cause=pattern or None,
        title=f"The {pattern} is not fused{where}."
        if pattern
        else f"Chains of small kernels are not fused{where}.",
        detail=f"Each kernel reads and writes the whole tensor, which takes {took} a step. "
        + case.outcome("Fused", worth_us),
        evidence=tuple(lines),
        remedy=f"Use {chains['fused'].iloc[0]}.",
        fix=f"{pattern or 'other chains'} fused",
        link=f"#kernels?rank={chains['rank'].iloc[0]}&show=chains",
    )
