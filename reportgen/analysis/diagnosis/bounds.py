"""Costs that every job pays to some degree. Removing one altogether gives an upper bound on any fix."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.balance import evened, stage_work, with_stage_work
from reportgen.analysis.diagnosis.case import NO_REPLAY, ONE_STAGE, Answer, Case
from reportgen.analysis.diagnosis.program import OP
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.peers import Floats


def ask_host(case: Case, base: Scenario) -> Answer:
    shared = pd.Series(base.idle).groupby(case.rows["slot"]).transform("min").clip(lower=0).to_numpy()
    idle_us = _per_step(case, shared * case.rows["spine"].to_numpy())
    (worth_us,) = case.worth(base, [replace(base, idle=base.idle - shared)], [idle_us])
    return _bound(
        case,
        worth_us,
        kind="host-bound",
        title="The devices wait for their hosts.",
        fact=f"Idle time that no rank escapes comes to {units.duration(idle_us)} a step.",
        remedy="Launch fewer, larger kernels (fusion, graph mode, larger micro-batches), prefetch input, and "
        "remove synchronisation with the host. The profiler's own overhead counts here too.",
        link="#breakdown?sort=free_us",
    )


def ask_communication(case: Case, base: Scenario) -> Answer:
    rows = case.rows
    if not (rows["place"] == OP).any():
        return Answer(not_checkable="no communication was recorded")
    if not case.trusted:
        return Answer(not_checkable=NO_REPLAY)
    hidden_us = ((rows["work_at_end_ns"] - rows["work_at_start_ns"]).fillna(0) / 1e3).clip(lower=0)
    hidden_us = hidden_us.groupby(rows["collective"]).transform("min").fillna(hidden_us)
    kept = np.minimum(base.transfer, hidden_us.to_numpy())
    exposed = pd.Series(base.transfer - kept)
    by_role = exposed.groupby(rows["role"]).sum().nlargest(3) / rows["rank"].nunique() / case.step_count
    exposed_us = _per_step(case, base.transfer - kept)
    (worth_us,) = case.worth(base, [replace(base, transfer=kept)], [exposed_us])
    return _bound(
        case,
        worth_us,
        kind="exposed-communication",
        title="Transfers are not hidden behind computing.",
        fact=f"Apart from waiting, they take the average rank {units.duration(exposed_us)} a step.",
        evidence=tuple(
            f"{role} groups: {units.duration(time)}." for role, time in by_role.items() if case.matters(time)
        ),
        remedy="Overlap gradient reduction and parameter gathering with computing, and keep the busiest groups "
        "within a host.",
        link="#communication",
    )


def ask_bubble(case: Case, base: Scenario) -> Answer:
    work = stage_work(case, base)
    if len(work) < 2:
        return Answer(not_checkable=ONE_STAGE)
    if not case.trusted:
        return Answer(not_checkable=NO_REPLAY)
    rows = case.rows
    even = evened(case, with_stage_work(case, base, work * 0 + work.mean()))
    # With stages and peers even, what a rank still waits for is the pipeline filling and draining.
    own = pd.Series((even.gap + even.transfer) * rows["spine"]).groupby(rows["rank"]).sum()
    worth_us = float(case.replay.step_times([even])[0] - own.max() / case.step_count)
    return _bound(
        case,
        worth_us,
        kind="pipeline-bubble",
        title="Stages wait while the pipeline fills and drains.",
        fact=f"Even with equal stages, each of the {len(work)} would wait {units.duration(worth_us)} a step.",
        remedy="Use more micro-batches in a step, an interleaved schedule, or fewer stages.",
        link="#timeline",
    )


def _per_step(case: Case, times_us: Floats) -> float:
    return float(times_us.sum() / case.rows["rank"].nunique() / case.step_count)


def _bound(case: Case, worth_us: float, fact: str, **fields: object) -> Answer:
    if not case.matters(worth_us):
        return Answer()
    detail = f"{fact} Removing all of it would win at most {units.duration(worth_us)}."
    return Answer((case.finding(worth_us, detail=detail, **fields),))
