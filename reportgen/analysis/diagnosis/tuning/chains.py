"""Chains of memory-bound kernels that one fused kernel could replace."""

from dataclasses import replace

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import DEVICE_KERNELS, Case
from reportgen.analysis.diagnosis.prices import Key
from reportgen.analysis.diagnosis.tuning.gains import (
    MOST_FINDINGS,
    in_a_step,
    name_shapes,
    on_ranks,
    why_not_checkable,
    with_gain,
)
from reportgen.analysis.instances import costliest
from reportgen.analysis.rules import Detected, Detection, NotCheckable, rule
from reportgen.analysis.timeline import aligned
from reportgen.kernels.patterns import fused_form, fusion_of, name_pattern
from reportgen.kernels.work import ARITHMETIC
from reportgen.messages import Message, say, say_plural
from reportgen.model.job import Job
from reportgen.model.tables import digested, results

FORM = ["operators", "shape", "in_optimizer"]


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
        key = _action_of(pattern)
        detection = replace(
            _detection(case, pattern, own), action=key[0] if key in case.prices.keys_of(key[0]) else None
        )
        if pattern and detection.action:
            at_stake_us = in_a_step(case, own, "gain_us")
            yield replace(detection, worth_us=at_stake_us, change=case.after([key]))
        else:
            yield from with_gain(case, own, detection)


def _action_of(pattern: str) -> Key:
    whole = {"": "compile", "softmax attention": "fused-attention", "optimizer": "fused-optimizer"}
    return (whole[pattern], None) if pattern in whole else ("fused-kernel", pattern)


def _fusable(job: Job) -> pd.DataFrame:
    chains = job[digested.CHAINS]
    settings = job.settings.kernels
    described = []
    for form in chains[FORM].drop_duplicates().itertuples(index=False):
        if fusion := fusion_of(form[0], form[1], form[2], settings):
            described.append(
                (*form, fusion.pattern, fused_form(fusion.pattern, settings, job.platform), fusion.passes)
            )
    if not described:
        return results.CHAINS.empty()
    chains = chains.merge(pd.DataFrame(described, columns=[*FORM, "pattern", "fused", "passes"]), on=FORM)
    chains["gain_us"] = chains["total_us"] - chains["passes"] * chains["pass_us"]
    chains = chains[chains["gain_us"] > 0]
    return results.CHAINS.table(aligned(job, chains)).assign(fused=chains["fused"].to_numpy())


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
        instance=costliest(chains),
    )


def _title(pattern: Message, ranks: Message) -> Message:
    if pattern and ranks:
        return say("The {pattern} is not fused on {ranks}.", pattern=pattern, ranks=ranks)
    if pattern:
        return say("The {pattern} is not fused.", pattern=pattern)
    if ranks:
        return say("Chains of small kernels are not fused on {ranks}.", ranks=ranks)
    return say("Chains of small kernels are not fused.")
