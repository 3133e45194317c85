"""Turns a rank's events into a program of its host and its device, and prices the actions on it."""

import numpy as np

from reportgen.arrays import Floats, Rows
from reportgen.digest.host.events import Host, StepBounds
from reportgen.digest.operators import Classified
from reportgen.digest.program import host_work, rows, tasks
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Intervals, Times
from reportgen.kernels.devices import device_of
from reportgen.messages import say, verbatim
from reportgen.model.settings import KernelSettings
from reportgen.model.tables import digested
from reportgen.model.tables.table import Reduced
from reportgen.plan.overhead import unprofiled
from reportgen.plan.pricing import price_tables
from reportgen.plan.rank import Rank
from reportgen.plan.replay import Mask, Program

MOST_STEPS = 100
MOST_ROWS = 200_000
"""Beyond either, an even sample of the steps is replayed."""


def program_tables(
    capture: SteppedCapture, host: Host, steps: StepBounds, classified: Classified, settings: KernelSettings
) -> Reduced:
    """The rest of the report needs none of these, so a rank that cannot be replayed costs only its prices."""
    try:
        return _priced(capture, host, steps, classified, settings)
    except MemoryError:
        raise  # the machine is at fault, not the rank
    except Exception as error:
        cause = verbatim(f"{type(error).__name__}: {error}")
        capture.warn(say("could not be replayed, so no change is priced on it ({cause})", cause=cause))
        return {}


def _sample(steps: int, tasks: int) -> Rows:
    """The last step is always among them, as it is the least likely to hold a cold start."""
    wanted = min(max(MOST_ROWS * steps // tasks, 1), MOST_STEPS, steps)
    return np.unique(np.linspace(steps - 1, 0, wanted).round().astype(np.intp))


def _priced(
    capture: SteppedCapture, host: Host, steps: StepBounds, classified: Classified, settings: KernelSettings
) -> Reduced:
    if not len(steps.numbers) or not len((work := tasks.tasks_of(capture, host, steps)).starts):
        return {}
    sampled = _sample(len(steps.numbers), len(work.starts))
    lined = rows.rows_of(capture, host, work, steps, sampled)
    spans = host_work.spans_of_work(capture, host, work, lined.own_time)
    parts = {
        kind: np.diff(each.length_before(lined.times), prepend=0) / 1e3 for kind, each in spans.own.items()
    }

    def of_tasks(values: np.ndarray, otherwise: object) -> np.ndarray:
        return np.append(values, np.array(otherwise, values.dtype))[lined.tasks]

    def within(times: Intervals) -> Mask:
        return times.holds(lined.called)

    def share_within(times: Intervals) -> Floats:
        if not capture.records.work_on_host:
            return within(times).astype(float)
        return of_tasks(
            times.length_within(work.starts, work.ends) / (work.ends - work.starts).clip(min=1), 0
        )

    kernel = of_tasks(work.kernels, -1)
    rank = Rank(
        origin=capture.origin,
        device=device_of(capture.origin, settings)[0],
        program=Program(
            step_starts=lined.step_starts,
            runs_once=lined.runs_once,
            host=np.sum(list(parts.values()), axis=0),
            latency=lined.latency,
            gap=lined.gap,
            duration=lined.duration,
            waits=lined.waits,
        ),
        has_host=lined.has_host,
        host=parts,
        rows=lined.kinds,
        kernels=classified.kernels,
        kernel_of_row=np.append(classified.kernel_of_row, -1)[kernel],
        chains=classified.chains,
        chain_of_row=np.append(classified.chain_of_row, -1)[kernel],
        bytes=of_tasks(work.bytes, np.nan),
        is_pageable=of_tasks(work.is_pageable, False),
        by_graph=of_tasks(work.by_graph, False),
        in_loader=within(host.during(host.doing("data-loading"))),
        in_optimizer=within(host.during(host.doing("optimizer"))),
        anomaly_share=share_within(spans.anomaly_checks),
        recomputed_share=share_within(host_work.recomputation(host)) * (kernel >= 0),
        optimizer=host_work.optimizer_of(host),
        cpu_operator=spans.cpu_operator,
        loader_has_workers=bool(host.named("MultiProcessing").any()),
    )
    overhead_us = (
        host_work.overhead_us(capture, host, lined) if lined.has_host else np.zeros(len(lined.times))
    )
    numbers: Times = steps.numbers[sampled]
    tables = dict(price_tables(rank, numbers, unprofiled(rank, overhead_us)))
    if lined.host_is_known:
        busy = {"step": numbers, "busy_us": rank.program.by_step(rank.program.host)}
        tables[digested.HOST_BUSY] = busy
    return tables
