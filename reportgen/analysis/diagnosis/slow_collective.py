"""One collective that takes far more of the step than any other."""

import re
from typing import Any
from urllib.parse import urlencode

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.cluster import gradients
from reportgen.analysis.instances import of_op
from reportgen.analysis.rules import Detected, Detection, rule
from reportgen.analysis.verdict import DOMINATING_SHARE
from reportgen.messages import Message, say, say_plural, sentences
from reportgen.model.capture import P2P_KINDS
from reportgen.model.names import name_ranks

LEAST_SHARE = 0.04
"""Of the step."""
AHEAD_OF_THE_NEXT = 1.25
LONG_ANYWAY_SHARE = 0.25
"""Of the step. Such a collective is named even if another is about as long."""
FAR_LONGER = 5
"""Than any other of its size. Transfers differ by less, so the rest is a wait."""
PLACE = ["role", "kind", "ordinal"]
EXPERT_EXCHANGE = re.compile(r"\w*(?:dispatch|combine)\w*", re.IGNORECASE)


@rule("slow-collective", nature="general", gain_type="cost")
def slow_collective(case: Case) -> Detected:
    """Where all members were seen, waiting has a culprit and a finding of its own, so only the transfer counts."""
    ops = case.ops[~case.ops["kind"].isin(P2P_KINDS)].astype({"role": "str"}).fillna({"role": ""})
    if ops.empty:
        return
    ops = ops.assign(cost_us=ops["exposed_us"].where(ops["complete"], ops["stalled_us"]))
    by_step = ops.groupby([*PLACE, "stage", "step"])["cost_us"].median().unstack(fill_value=0)
    by_step = by_step.reindex(columns=case.own_time["step"].unique(), fill_value=0)
    # By the median step, since what happens once is a slow step.
    by_stage = by_step.quantile(0.5, axis=1, interpolation="lower")
    cost_us, next_us = [*by_stage.groupby(PLACE).max().nlargest(2), 0][:2]
    is_ahead = cost_us > AHEAD_OF_THE_NEXT * next_us or cost_us > LONG_ANYWAY_SHARE * case.step_us
    if cost_us < LEAST_SHARE * case.step_us or not is_ahead:
        return
    own = ops.groupby([*PLACE, "stage"]).get_group(by_stage.idxmax())
    one = own.sort_values("cost_us").iloc[len(own) // 2]
    alike_us = _others_of_its_size(ops, own, one)
    is_wait = not one["complete"] and len(alike_us) > 0 and cost_us > FAR_LONGER * alike_us.max()
    has_cause = any(each.is_located and each.severity != "note" for each in case.findings) or any(
        each.action in gradients.ACTIONS for each in case.options
    )
    is_told = is_wait or one["complete"]
    leads = is_told and not has_cause and cost_us > DOMINATING_SHARE * case.step_us
    yield Detection(
        worth_us=cost_us,
        nature="specific" if leads else None,
        cause="wait" if is_wait else "transfer" if one["complete"] else None,
        title=_title(one, cost_us, case.step_us),
        detail=sentences(_wait_or_transfer(own, one, is_wait=is_wait), _comparison(alike_us), _issuer(own)),
        evidence=[each for each in (_group(case, one),) if each],
        remedy=say("Profile the other ranks of its group, and look for the one that arrives last.")
        if not one["complete"]
        else say("Send less, as in a narrower type, or start it earlier so that it overlaps with compute."),
        link=f"#communication?{urlencode({'role': one['role'], 'rank': one['rank']})}",
        instance=of_op(case.job, one["rank"], one["op"]),
    )


def _others_of_its_size(ops: pd.DataFrame, own: pd.DataFrame, one: "pd.Series[Any]") -> "pd.Series[float]":
    """Their transfer times. An engine's dispatches record no size, and move the same tokens in each layer."""
    others = ops[(ops["kind"] == one["kind"]) & (ops["rank"] == one["rank"]) & ~ops.index.isin(own.index)]
    others = others[others["role"] == one["role"]]
    if pd.notna(one["bytes"]):
        is_alike = others["bytes"] == one["bytes"]
    else:
        names = others["name"].str.rstrip("0123456789_")
        is_alike = (names == one["name"].rstrip("0123456789_")) & bool(EXPERT_EXCHANGE.search(one["name"]))
    return pd.Series(others["transfer_us"][is_alike], dtype=float)


def _title(one: "pd.Series[Any]", cost_us: float, step_us: float) -> Message:
    is_named = EXPERT_EXCHANGE.fullmatch(one["name"])
    figures = {
        "kind": one["name"] if is_named else one["kind"].removesuffix("_v").replace("_", "-"),
        "time": units.duration(cost_us),
        "share": units.percent(cost_us / step_us),
    }
    if pd.isna(one["bytes"]):
        return say("One {kind} is exposed for {time}, which is {share} of the step.", **figures)
    size = units.size(one["bytes"])
    if one["role"] == "embd" and one["kind"] == "all_reduce":
        return say(
            "The tied embedding's {kind} of {size} is exposed for {time}, which is {share} of the step.",
            size=size,
            **figures,
        )
    return say(
        "One {kind} of {size} is exposed for {time}, which is {share} of the step.", size=size, **figures
    )


def _wait_or_transfer(own: pd.DataFrame, one: "pd.Series[Any]", *, is_wait: bool) -> Message:
    if is_wait:
        return say("Most of that is a wait for a peer.")
    if not one["complete"]:
        return say("Not all of its members were profiled, so that may be transfer or a wait for a peer.")
    return say(
        "That is transfer time. The average member waits {time} more for the last to arrive.",
        time=units.duration(own["waited_us"].mean()),
    )


def _comparison(alike_us: "pd.Series[float]") -> Message | None:
    if alike_us.empty:
        return None
    return say_plural(
        "The other of its size takes {times}.",
        "The others of its size take {times}.",
        len(alike_us),
        times=units.duration_range(alike_us),
    )


def _issuer(own: pd.DataFrame) -> Message | None:
    names = own["issuer"].dropna().astype("str").mode()
    return say("It is issued by {issuer}.", issuer=names.iloc[0]) if len(names) else None


def _group(case: Case, one: "pd.Series[Any]") -> Message | None:
    if (group := case.job.groups.get(one["group"])) is None or not group.complete:
        return None
    if group.role:
        return say("It runs in the {role} group of {ranks}.", role=group.role, ranks=name_ranks(group.ranks))
    return say("It runs in the process group of {ranks}.", ranks=name_ranks(group.ranks))
