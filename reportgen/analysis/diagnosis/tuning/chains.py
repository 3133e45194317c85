"""Chains of memory-bound kernels that one fused kernel could replace."""

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import DEVICE_KERNELS, Case
from reportgen.analysis.diagnosis.tuning.gains import (
    MOST_FINDINGS,
    in_a_step,
    name_shapes,
    on_ranks,
    why_not_checkable,
    with_gain,
)
from reportgen.analysis.rules import Detected, Detection, NotCheckable, rule
from reportgen.kernels.patterns import fused_form, name_pattern, pattern_of
from reportgen.kernels.work import ARITHMETIC
from reportgen.messages import Message, say, say_plural
from reportgen.model.job import Job
from reportgen.model.tables import digested, results

FEWEST_UNNAMED = 3
"""Kernels in a chain that fits no pattern. Fusing two would save too little to be worth the work."""
FORM = ["operators", "shape", "in_optimizer"]
ARROW = " → "


@rule("unfused-chain", say("unfused chains"), needs=[DEVICE_KERNELS])
def unfused_chain(case: Case) -> Detected:
    kernels = case.job[digested.OPERATORS]
    memory_bound = kernels[~kernels["family"].isin(ARITHMETIC)]
    yield NotCheckable(why_not_checkable(memory_bound, "input_shapes", say("memory-bound kernels")))
    if (chains := _fusable(case.job)).empty:
        return
    case.tables[results.CHAINS] = chains
    named = chains.assign(pattern=chains["pattern"].fillna(""))
    for pattern in named.groupby("pattern")["gain_us"].sum().nlargest(MOST_FINDINGS + 1).index:
        own = named[named["pattern"] == pattern]
        yield from with_gain(case, own, _detection(case, pattern, own))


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


def _detection(case: Case, pattern: str, chains: pd.DataFrame) -> Detection:
    ranks, where = on_ranks(case, chains)
    forms = chains.groupby(["operators", "shape"])
    lines = []
    for operators, shape in forms["gain_us"].sum().nlargest(MOST_FINDINGS).index:
        own = forms.get_group((operators, shape))
        lines.append(
            say_plural(
                "{operators}, on {shape}: {time} per step, in {count:,} run.",
                "{operators}, on {shape}: {time} per step, in {count:,} runs.",
                round(in_a_step(case, own, "count")),
                operators=operators,
                shape=name_shapes([shape]),
                time=units.duration(in_a_step(case, own)),
            )
        )
    name = name_pattern(pattern)
    return Detection(
        ranks=ranks,
        cause=pattern or None,
        title=_title(name, where),
        detail=say(
            "Each kernel reads and writes the whole tensor, which takes {time} per step.",
            time=units.duration(in_a_step(case, chains)),
        ),
        evidence=lines,
        remedy=say("Use {fused}.", fused=chains["fused"].iloc[0]),
        fix=say("{pattern} fused", pattern=name) if pattern else say("other chains fused"),
        link=f"#kernels?rank={chains['rank'].iloc[0]}&show=chains",
    )


def _title(pattern: Message, ranks: Message) -> Message:
    if pattern and ranks:
        return say("The {pattern} is not fused on {ranks}.", pattern=pattern, ranks=ranks)
    if pattern:
        return say("The {pattern} is not fused.", pattern=pattern)
    if ranks:
        return say("Chains of small kernels are not fused on {ranks}.", ranks=ranks)
    return say("Chains of small kernels are not fused.")
