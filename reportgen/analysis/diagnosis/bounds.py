"""Costs that every job pays to some degree. Removing one altogether gives an upper bound on any fix."""

from dataclasses import replace

from reportgen import units
from reportgen.analysis.breakdown import as_measured
from reportgen.analysis.diagnosis.balance import STAGES, evened, with_equal_stages
from reportgen.analysis.diagnosis.case import PIPELINE, REPLAY, Case
from reportgen.analysis.diagnosis.cluster import gradients
from reportgen.analysis.diagnosis.pipeline.actions import described, why_unpriced
from reportgen.analysis.rules import Detected, Detection, Need, rule
from reportgen.messages import NOTHING, Message, say, sentences
from reportgen.model import kinds
from reportgen.model.capture import P2P_KINDS
from reportgen.model.tables import assembled, digested

ROUNDING = 1.005
"""A saving within this multiple of a rank's loss reads as the same figure, and needs no explanation."""


def _exposed_us(case: Case) -> float:
    return float(as_measured(case.job)["exposed_communication_us"].astype(float).mean())


COMMUNICATION = Need[Case](
    lambda case: len(case.replay.ops) or _exposed_us(case) > 0, say("no communication was recorded")
)
NO_WAIT_FOR_MISSING_RANKS = Need[Case](
    lambda case: all(finding.kind != kinds.MISSING_RANKS for finding in case.findings),
    say("it cannot be told from waiting for the ranks that were not profiled"),
)


@rule(
    kinds.EXPOSED_COMMUNICATION,
    say("exposed communication"),
    needs=[COMMUNICATION, NO_WAIT_FOR_MISSING_RANKS],
    nature="general",
)
def exposed_communication(case: Case) -> Detected:
    base, exposed_us = case.scenario, _exposed_us(case)
    # What findings have put down to a rank or a stage is waiting, and is not at stake a second time.
    waiting_us = sum(
        each.worth_us
        for each in case.findings
        if each.ranks and (each.is_located or each.kind in (kinds.WAITING_KERNEL, kinds.SLOW_STEP))
    )
    title, remedy = _communication_words(case)
    if option := case.best_of(*gradients.ACTIONS):
        remedy = sentences(option.advice.problem, say("{change}.", change=option.advice.title))
    in_turn = say("That is more than one rank loses, as ranks lose it in turn and wait for one another.")
    yield Detection(
        worth_us=exposed_us - waiting_us,
        change=replace(base, transfer=base.transfer * case.replay.ops["is_fused"].to_numpy()),
        action=option.action if option else None,
        title=title,
        detail=say(
            "Exposed communication, waiting included, takes the average rank {time} of the {step} step.",
            time=units.duration(exposed_us),
            step=units.duration(case.step_us),
        ),
        caveat=lambda worth_us: in_turn if worth_us > ROUNDING * exposed_us else NOTHING,
        remedy=remedy,
        fix=say("Overlap all transfers"),
        link="#breakdown?sort=exposed_communication_us",
    )


@rule(kinds.PIPELINE_BUBBLE, say("the pipeline bubble"), needs=[PIPELINE, STAGES, REPLAY], nature="general")
def pipeline_bubble(case: Case) -> Detected:
    ops, table = case.replay.ops, case.own_time
    even = evened(case, with_equal_stages(case, case.scenario))
    # With stages and peers even, what a rank still waits for is the pipeline filling and draining.
    transfer_us = ops["stalled_us"].clip(upper=even.transfer).groupby(ops["rank"]).sum()
    busy_us = case.totals(even.own).groupby(table["rank"]).sum().add(transfer_us, fill_value=0)
    yield Detection(
        worth_us=case.replay.step_times([even])[0] - busy_us.max() / case.step_count,
        is_saving=True,
        title=say("The pipeline has a bubble: stages wait while it fills and drains."),
        detail=sentences(
            say("They would do so even with equal stages."),
            described(case.pipeline.schedule) if case.pipeline else None,
        ),
        remedy=say("Use more micro-batches in a step, an interleaved schedule, or fewer stages."),
        fix=say("Remove the pipeline bubble"),
        action=None if why_unpriced(case) else kinds.MORE_MICRO_BATCHES,
        link="#timeline?lanes=pp",
    )


def _communication_words(case: Case) -> tuple[Message, Message]:
    """A title for what is exposed most, and a remedy that fits it and the job."""
    ops = case.replay.ops
    ops = ops.assign(exposed_us=ops["stalled_us"].clip(upper=ops["transfer_us"]))
    totals = ops.groupby(["kind", "role"], dropna=False, as_index=False)[["exposed_us"]].sum()
    kind, role = totals.nlargest(1, "exposed_us")[["kind", "role"]].iloc[0] if len(totals) else (None, None)
    if kind in ("all_to_all", "all_to_all_v"):
        title = say("All-to-all exchanges are not overlapped with compute.")
        if case.job[assembled.OPS]["name"].str.contains("deep_ep|internode|intranode").any():
            title = say("DeepEP's dispatch and combine are not overlapped with compute.")
        return title, say(
            "Split the batch in two, so that one half computes while the other is exchanged. Send less: a narrower "
            "type, an even load, and exchanges within a host."
        )
    if kind in P2P_KINDS:
        title = say("Sends and receives are not overlapped with compute.")
        return title, say("Post them early and wait for them late, so that they overlap with compute.")
    title = say("Transfers are not overlapped with compute.")
    if role != "tp" and case.job.holders_of(digested.BACKWARD):
        return title, say(
            "Overlap gradient reduction and parameter gathering with compute. If the job spans hosts, keep its "
            "busiest process groups within one."
        )
    return title, say(
        "Fuse collectives with the kernels beside them or overlap the two, or use fewer ranks in the process group. "
        "If the job spans hosts, keep the group within one."
    )
