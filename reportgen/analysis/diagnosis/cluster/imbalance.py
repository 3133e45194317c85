"""Peers that have unequal work, told by the kernels that differ. A rank that is only slower has none."""

from functools import partial
from typing import NamedTuple

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.cluster.ops import share_of_work, with_less_work
from reportgen.analysis.diagnosis.prices import Option
from reportgen.analysis.kernel_work import ARITHMETIC
from reportgen.arrays import Floats
from reportgen.messages import NOTHING, Message, say
from reportgen.model import kinds
from reportgen.model.tables import digested
from reportgen.plan.action import Advice

BALANCE_EXPERTS, BALANCE_SEQUENCES = ACTIONS = "balance-experts", "balance-sequences"
LEAST_SPREAD = 0.05
"""Of the kernels' time. The same work differs by less between healthy devices."""
ABOVE_NOISE = 2
"""How many times as uneven as the other kernels they must be."""
LEAST_OTHER_WORK = 0.1
"""Of a rank's work. Less cannot tell how quick its device is."""
LEAST_COUNTED_SHARE = 0.15
"""Of a rank's work. Less does not stand for the rest."""


class Imbalance(NamedTuple):
    excess_us: "pd.Series[float]"  # before each op, over the mean of the peers
    step_us: float  # what the ranks wait for it in a step
    is_real: bool  # it stands out from noise


def imbalance_in(case: Case, column: str) -> Imbalance:
    """Of the kernels that this column of the ops counts, once each device's own speed is allowed for."""
    ops = case.ops.dropna(subset="work_us")
    if not ops[column].any():
        return Imbalance(ops[column], 0, False)
    peers, stages = [ops["stage"], ops["label"]], ops["stage"]
    other_us = ops["work_us"] - ops["expert_us"] - ops["attention_us"]
    usual_us = other_us.groupby(peers).transform("mean")
    sums = pd.DataFrame({"own": other_us, "usual": usual_us, "all": ops["work_us"]})
    sums = sums.groupby(ops["of_step"]).transform("sum")
    slowness = (sums["own"] / sums["usual"]).where(sums["own"] > LEAST_OTHER_WORK * sums["all"], 1)

    def spread(times_us: "pd.Series[float]") -> tuple["pd.Series[float]", float, float]:
        means_us = times_us.groupby(peers).transform("mean")
        waits_us = (times_us - means_us).groupby(peers).max().groupby("stage").sum()
        share = waits_us.sum() / max(means_us.groupby(peers).first().sum(), 1)
        return times_us - means_us, waits_us.reindex(stages.unique()).max() / case.step_count, share

    (excess_us, step_us, share), noise = spread(ops[column] / slowness), spread(other_us / slowness)[2]
    return Imbalance(excess_us, step_us, share > max(LEAST_SPREAD, ABOVE_NOISE * noise))


def options(case: Case) -> list[Option]:
    if case.stages.is_unique or case.job[digested.OPERATORS].empty:
        return []
    return [each for find in (balance_experts, balance_sequences) if (each := find(case))]


def where_it_lies(case: Case) -> Message:
    experts, attention = (imbalance_in(case, column) for column in ("expert_us", "attention_us"))
    return say(
        "The imbalance is {experts} per step in the expert matmuls, and {attention} in attention.",
        experts=units.duration(experts.step_us),
        attention=units.duration(attention.step_us),
    )


def among_the_rest(case: Case) -> Option | None:
    """The action for uneven work, unless all that it evens out is a straggler's."""
    if (option := case.best_of(*ACTIONS)) is None:
        return None
    stragglers = [rank for each in case.findings if each.kind == kinds.SLOW_RANK for rank in each.ranks]
    points = case.program.points
    done_us = pd.Series(case.replay.recorded.work)[~points["rank"].isin(stragglers)]
    factors = (pd.Series(case.changed_by(option).work) / done_us.clip(lower=1)).groupby(points["slot"])
    spreads_us = (1 - factors.min() / factors.max()) * done_us.groupby(points["slot"]).mean()
    return option if not stragglers or case.matters(spreads_us.max()) else None


def without_a_cause(case: Case) -> Message:
    """The remedy for uneven compute that neither experts nor the inputs' sizes explain."""
    if has_shapes(case):
        return say(
            "The shapes do not explain it. Look for what slows a rank now and then: other processes on its device "
            "or CPU cores, or a changing clock."
        )
    return say("Profile with shapes, to tell unequal inputs from devices whose speed varies.")


def _option(case: Case, action: str, advice: Advice, share: Floats) -> Option:
    ranks = tuple(case.stages.index.tolist())
    return Option(action, None, advice, "#timeline", ranks, partial(with_less_work, case.program, share))


def _before_ops(case: Case, imbalance: Imbalance) -> Floats:
    return share_of_work(case.program, case.replay.recorded, imbalance.excess_us.reindex(case.ops.index))


def balance_experts(case: Case) -> Option | None:
    if not (imbalance := imbalance_in(case, "expert_us")).is_real:
        return None
    setup = case.setup
    if setup.is_training:
        snippet = setup.snippet(
            "load = torch.bincount(chosen.flatten(), minlength=experts) / chosen.numel()",
            "loss = loss + 0.01 * experts * (load * router_probabilities.mean(0)).sum()",
            megatron=["--moe-router-load-balancing-type aux_loss", "--moe-aux-loss-coeff 1e-2"],
        )
        title, caution = say("Balance the experts' load in the router"), say("This changes the training.")
    else:
        vllm = ["--enable-expert-parallel", "--enable-eplb"]
        if setup.platform == "ascend":
            vllm = ["DYNAMIC_EPLB=true", """--additional-config '{"eplb_config": {"dynamic_eplb": true}}'"""]
        sglang = ["--enable-eplb", "--ep-num-redundant-experts 32"]
        snippet = setup.snippet(
            "# vLLM", " ".join(vllm), "# SGLang", " ".join(sglang), vllm=vllm, sglang=sglang
        )
        title = say("Turn on the engine's expert load balancer (EPLB)")
        caution = say("Redundant experts need device memory, and no placement evens out every batch.")
    problem = say("The experts' load is uneven between ranks.")
    advice = Advice(title, problem, where_it_lies(case), snippet, caution, "bound")
    return _option(case, BALANCE_EXPERTS, advice, _before_ops(case, imbalance))


def balance_sequences(case: Case) -> Option | None:
    """Recorded shapes decide. Without them, only attention that differs by itself points to the lengths."""
    if has_shapes(case):
        excess_us = _excess_by_shape(case)
        worst_us = excess_us.groupby([case.own_time["stage"], case.own_time["step"]]).max().mean()
        share = case.at_points(excess_us / case.totals(case.replay.recorded.work).clip(lower=1) ** 2)
        share = share * case.replay.recorded.work
        evidence = say(
            "The same operators have other shapes on other ranks, which adds {time} per step on the busiest.",
            time=units.duration(worst_us),
        )
    else:
        imbalance = imbalance_in(case, "attention_us")
        worst_us, share = imbalance.step_us * imbalance.is_real, _before_ops(case, imbalance)
        evidence = say("The imbalance is {time} per step in attention.", time=units.duration(worst_us))
    if not worst_us or not case.matters(worst_us):
        return None
    setup = case.setup
    advice = Advice(
        say("Balance sequence lengths between ranks")
        if has_sequences(case)
        else say("Give the ranks inputs of equal size"),
        say("The ranks' inputs differ in size."),
        evidence,
        setup.snippet(
            "order = sorted(range(len(batch)), key=lambda index: len(batch[index]))",
            "own = [batch[index] for index in order[rank::world_size]]",
            trainer=["args = TrainingArguments(..., group_by_length=True)"],
        ),
        say("Sorting or packing changes which samples share a batch.") if setup.is_training else NOTHING,
        "bound",
    )
    return _option(case, BALANCE_SEQUENCES, advice, share)


def has_sequences(case: Case) -> bool:
    return bool((case.job[digested.OPERATORS]["family"] == "attention").any())


def has_shapes(case: Case) -> bool:
    operators = case.job[digested.OPERATORS]
    counts = operators[operators["family"].isin(ARITHMETIC)].groupby("rank")["input_shapes"].count()
    return bool(len(counts) and counts.all())


def _excess_by_shape(case: Case) -> "pd.Series[float]":
    """For each rank and step, the time that it owes to larger shapes than its peers', in as many calls.

    It follows from the counted work, so noise adds nothing. Experts have other shapes too, but attention then agrees.
    """
    operators = case.job[digested.OPERATORS]
    operators = operators.assign(size=operators["flops"].fillna(operators["bytes"]))
    own = operators.groupby(["rank", "step", "family", "operator"], as_index=False)[
        ["size", "calls", "total_us"]
    ].sum()
    peers = own.groupby([own["rank"].map(case.stages), "step", "operator"])
    is_comparable = (peers["calls"].transform("min") == peers["calls"].transform("max")) & (
        peers["size"].transform("min") > 0
    )
    excess = (1 - peers["size"].transform("mean") / own["size"]).where(is_comparable, 0).round(6)
    is_attention = (own["family"] == "attention") & is_comparable
    if is_attention.any() and not excess[is_attention].any():
        excess *= 0
    # Work that is not counted, such as a backward operator's on a CPU, grows as the counted work does.
    is_counted, steps = own["size"] > 0, [own["rank"], own["step"]]
    counted_us = own["total_us"].where(is_counted).groupby(steps).sum()
    growing_us = own["total_us"].where(own["family"] != "optimizer").groupby(steps).sum()
    scale = (growing_us / counted_us).where(counted_us > LEAST_COUNTED_SHARE * growing_us, 1)
    excess_us = ((excess * own["total_us"]).groupby(steps).sum() * scale).rename("excess_us")
    return case.own_time.join(excess_us, on=["rank", "step"])["excess_us"].fillna(0)
