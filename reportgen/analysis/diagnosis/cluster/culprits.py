"""The action for a straggler or a slow link that a rule has found."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.cluster import imbalance
from reportgen.analysis.diagnosis.cluster.ops import with_transfers
from reportgen.analysis.diagnosis.prices import Option
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.rules import Detection
from reportgen.arrays import Floats
from reportgen.layout import rank_text
from reportgen.messages import say
from reportgen.model.run import Finding
from reportgen.plan.action import Advice

FIX_STRAGGLER, FIX_LINK = "fix-straggler", "fix-link"
MOST_OF_THE_LEAD = 0.6
"""An action that takes this much of a straggler's lead over its peers is the fix for it."""


def without_noise(options: Sequence[Option], findings: Sequence[Finding]) -> list[Option]:
    """A culprit that is no more than a note gets no action, though it would count in a much shorter step."""
    found = {(each.action, each.ranks) for each in findings if each.severity != "note"}
    return [
        each
        for each in options
        if each.action not in (FIX_STRAGGLER, FIX_LINK) or (each.action, each.ranks) in found
    ]


def with_straggler_action(case: Case, seen: Detection, fixed: Scenario) -> Detection:
    """An action that names the cause is preferred, such as the loader's. `fixed` has these ranks like their peers."""
    is_culprit = case.own_time["rank"].isin(seen.ranks).to_numpy()
    is_peer = ~is_culprit & case.own_time["stage"].isin(case.stages[list(seen.ranks)]).to_numpy()
    others = is_peer if is_peer.any() else ~is_culprit

    def lead_us(scenario: Scenario) -> float:
        own_us = case.totals(scenario.own)
        return float(own_us[is_culprit].mean() - own_us[others].mean())

    # Sequences differ by nature, and can only be shared out. Other inputs that are larger on one rank are a fault.
    sharing = imbalance.ACTIONS if imbalance.has_sequences(case) else (imbalance.BALANCE_EXPERTS,)
    recorded = case.replay.recorded
    leads_us = {
        option: lead_us(case.changed_by(option))
        for option in (
            *case.inside_ranks,
            *(each for each in case.options if each.action in sharing),
        )
        if option.is_advised and not set(option.ranks).isdisjoint(seen.ranks)
    }
    wanted_us = lead_us(recorded) - MOST_OF_THE_LEAD * (lead_us(recorded) - lead_us(fixed))
    if leads_us and leads_us[best := min(leads_us, key=leads_us.__getitem__)] <= wanted_us:
        remedy = say("{change}.", change=best.advice.title) if best.change else seen.remedy
        return replace(seen, action=best.action, remedy=remedy)
    change = _like_the_others(case, fixed, others)
    return _with_option(case, seen, FIX_STRAGGLER, _straggler_snippet(case, seen), change)


def _like_the_others(case: Case, fixed: Scenario, others: np.ndarray) -> Callable[[Scenario], Scenario]:
    """The culprits keep up with their peers, whatever the plan's other actions have done to those."""
    recorded, ends = case.replay.recorded, case.program.steps["end"].to_numpy()[others]
    is_changed = (fixed.work != recorded.work) | (fixed.idle != recorded.idle)
    of_step = case.program.points["of_step"].to_numpy()
    rows = np.flatnonzero(np.bincount(of_step, is_changed)[of_step])

    def moved(positions: Floats, before: Floats, after: Floats) -> Floats:
        positions = positions.copy()
        positions[rows] = after[rows] * (positions[ends].sum() + 1) / (before[ends].sum() + 1)
        return positions

    return lambda base: replace(
        base,
        work=moved(base.work, recorded.work, fixed.work),
        idle=moved(base.idle, recorded.idle, fixed.idle),
    )


def with_link_action(case: Case, seen: Detection, fixed: Scenario) -> Detection:
    before = case.scenario.transfer
    kept = np.divide(fixed.transfer, before, out=np.ones_like(before), where=before > 0)
    lines = {
        "ascend": [
            f"hccn_tool -i {_device(case, seen)} {query} -g" for query in ("-link", "-speed", "-stat")
        ],
        "gpu": ["nvidia-smi nvlink --status", "ibstat", "all_reduce_perf -b 8M -e 1G -f 2"],
        "cpu": ["ip -s link", "ethtool INTERFACE"],
    }[case.job.platform]
    return _with_option(case, seen, FIX_LINK, _for_the_vendor(case, lines), partial(with_transfers, kept))


def _straggler_snippet(case: Case, seen: Detection) -> str:
    """Commands that look for the cause, since the capture does not show it."""
    device = _device(case, seen)
    if seen.cause == "host" or case.job.platform == "cpu":
        process = case.job.origins[seen.ranks[0]].process or "PID"
        return f"py-spy top --pid {process}\ntaskset -cp {process}"
    if case.job.platform == "ascend":
        return "\n".join(f"npu-smi info -t {query} -i {device}" for query in ("health", "temp", "power"))
    return _for_the_vendor(
        case, [f"nvidia-smi -i {device} -q -d CLOCK,TEMPERATURE,PERFORMANCE,ECC", "nvidia-smi pmon -c 1"]
    )


def _for_the_vendor(case: Case, lines: Sequence[str]) -> str:
    is_amd = any(word in (case.setup.origin.device_name or "") for word in ("AMD", "Instinct"))
    return "rocm-smi --showclocks --showtemp\nrocm-smi --showtopo" if is_amd else "\n".join(lines)


def _device(case: Case, seen: Detection) -> int | str:
    origin = case.job.origins.get(seen.ranks[0])
    return "DEVICE" if origin is None or origin.device is None else origin.device


def _with_option(
    case: Case, seen: Detection, action: str, snippet: str, change: Callable[[Scenario], Scenario]
) -> Detection:
    advice = Advice(seen.fix, seen.title, seen.detail, snippet, seen.remedy)
    case.options.append(Option(action, rank_text(seen.ranks), advice, seen.link, tuple(seen.ranks), change))
    return replace(seen, action=action)
