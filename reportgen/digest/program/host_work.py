"""What the host does in its own time."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen.arrays import Floats, Mask, Rows, innermost
from reportgen.digest.host.events import NO_TIME, Host, module_loads
from reportgen.digest.program.rows import NO_SPANS, Lined
from reportgen.digest.program.tasks import Tasks
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Intervals
from reportgen.plan import overhead
from reportgen.plan.rank import HostWork, Row

COMPUTES_NS = 2_000_000
"""Dispatch takes microseconds, so an operator that takes this long for no kernel computes on the CPU."""
LONGEST_DISPATCH_NS = 100_000
"""For each operator within it. One that makes thousands of views is slow, and computes nothing."""
MOVES_OR_WAITS = (
    r"^aten::(to|_to_copy|copy_|_?pin_memory|item|_local_scalar_dense|is_nonzero"
    r"|empty\w*|resize_|set_|record_stream)$"
)
BACKWARD_CALL = r"^autograd::engine::evaluate_function"
ANOMALY_CHECK = r"^aten::(isnan|_is_any_true|item)$"
FORWARD_ONLY = (
    r"^aten::(linear|conv[123]d|(layer|rms|batch|group)_norm"
    r"|gelu|silu|relu|softmax|dropout|scaled_dot_product_attention)$"
)
OPTIMIZER = re.compile(r"Optimizer\.step#(\w+)\.step")


class Spans(NamedTuple):
    own: dict[HostWork, Intervals]  # they do not overlap, and together they are the host's own time
    anomaly_checks: Intervals
    cpu_operator: str | None


def spans_of_work(capture: SteppedCapture, host: Host, tasks: Tasks, own_time: Intervals) -> Spans:
    """Where the host does several things at once, the first counts."""
    own: dict[HostWork, Intervals] = {}
    left, checks = own_time, _anomaly_checks(host)

    def take(work: HostWork, times: Intervals) -> None:
        nonlocal left
        if times and (taken := times & left):
            own[work], left = taken, left - times

    take("profiler", host.during(host.doing("profiler") | (host.of_kind("pause") & host.activities.isna())))
    take("gc", host.during(host.doing("gc")))
    names = np.append(pd.Categorical(capture.kernels["name"]).codes, -1)[tasks.kernels]
    loading = module_loads(capture, names, tasks.launches, tasks.returns, tasks.by_graph)
    take("compile", host.during(host.doing("compile")) | loading)
    take("data-loading", host.during(host.doing("data-loading")))
    take("allocation", host.during(host.doing("allocation")))
    take("anomaly", checks)
    take("copy", host.during(host.doing("copy")))
    take("sync", host.during(host.doing("sync") & host.of_kind("runtime")))
    computing, operator = (NO_SPANS, None) if capture.records.work_on_host else _on_the_cpu(host, tasks, left)
    take("cpu", computing)
    take("optimizer", host.during(host.doing("optimizer")))
    return Spans(own | {"rest": left}, checks, operator)


def _on_the_cpu(host: Host, tasks: Tasks, unexplained: Intervals) -> tuple[Intervals, str | None]:
    """Long operators that launch no kernel, and an optimizer that takes as long for each of its own."""
    is_optimizer = host.doing("optimizer")
    is_operator = host.named("^aten::") & ~host.named(MOVES_OR_WAITS)
    rows = np.flatnonzero((is_operator | is_optimizer) & (host.ends - host.starts > COMPUTES_NS))
    if not len(rows):
        return NO_SPANS, None
    starts, ends = host.starts[rows], host.ends[rows]
    launches = np.sort(tasks.launches[np.isin(tasks.kinds, (Row.KERNEL, Row.COMMUNICATION))])
    kernels = np.searchsorted(launches, ends) - np.searchsorted(launches, starts)
    unexplained -= host.during(host.of_kind("runtime"))
    own_ns = unexplained.length_within(starts, ends)
    computes = np.where(is_optimizer[rows], own_ns / (kernels + 1), own_ns * (kernels == 0)) > COMPUTES_NS
    began = np.sort(host.starts)
    computes &= own_ns > LONGEST_DISPATCH_NS * (np.searchsorted(began, ends) - np.searchsorted(began, starts))
    # An operator also launches nothing if its kernels were lost, or ran where launches are not recorded.
    if not computes.any() or (tasks.launches == NO_TIME).mean() > 0.5:
        return NO_SPANS, None
    totals_ns = np.bincount(host.name_codes(rows[computes]), own_ns[computes])
    longest = host.texts([totals_ns.argmax()])[0]
    return Intervals.union_of(starts[computes], ends[computes]) & unexplained, longest


def _anomaly_checks(host: Host) -> Intervals:
    """Anomaly detection looks for NaN in what nearly every backward operator returns."""
    calls, looks = host.named(BACKWARD_CALL), host.named(r"^aten::isnan$")
    if not looks.any() or not calls.any():
        return NO_SPANS
    backward = host.during(calls)
    if backward.holds(host.starts[looks]).sum() < calls.sum() / 2:
        return NO_SPANS
    return host.during(host.named(ANOMALY_CHECK)) & backward


def recomputation(host: Host) -> Intervals:
    """From the first to the last forward operator within a backward one.

    A backward function of the user's may call one such operator, so it takes two different ones.
    """
    calls, forward = np.flatnonzero(host.named(BACKWARD_CALL)), np.flatnonzero(host.named(FORWARD_ONLY))
    forward = forward[host.during(host.named(BACKWARD_CALL)).holds(host.starts[forward])]
    if not len(forward):
        return NO_SPANS
    around = innermost(
        host.threads[calls], host.starts[calls], host.ends[calls], host.threads[forward], host.starts[forward]
    )
    found = pd.DataFrame(
        {"name": host.name_codes(forward), "start": host.starts[forward], "end": host.ends[forward]}
    )
    spans = (
        found[around >= 0].groupby(around[around >= 0]).agg({"name": "nunique", "start": "min", "end": "max"})
    )
    spans = spans[spans["name"] > 1]
    return Intervals.union_of(spans["start"], spans["end"])


def optimizer_of(host: Host) -> str | None:
    """Its class, if the job has only one."""
    names = {found[1] for name in host.names.categories if (found := OPTIMIZER.fullmatch(name))}
    return names.pop() if len(names) == 1 else None


def overhead_us(capture: SteppedCapture, host: Host, lined: Lined) -> Floats:
    """What recording costs the host in each row. Frames and memory events are spread like the operators."""
    # On a CPU, a row's operators come after its start.
    times = np.append(lined.times[1:], lined.times[-1]) if capture.records.work_on_host else lined.times

    def count_by_row(rows: Mask) -> Rows:
        starts = np.sort(host.starts[rows])
        return np.diff(np.searchsorted(starts[lined.replayed.holds(starts)], times), prepend=0)

    operators, calls = host.of_kind("op", "annotation"), host.of_kind("runtime")
    beside_us = capture.stack_frames * overhead.FRAME_US + 2 * len(capture.blocks) * overhead.MEMORY_EVENT_US
    each_us = overhead.OPERATOR_US + beside_us / max(int(operators.sum()), 1)
    return count_by_row(operators) * each_us + count_by_row(calls) * overhead.RUNTIME_CALL_US
