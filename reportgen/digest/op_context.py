"""For each communication op: what issued it, where it lies in the training loop, and what ran before it."""

import re

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reportgen.arrays import Floats, Mask
from reportgen.digest.host.events import BACKWARD, NO_TIME, Host
from reportgen.digest.operators import Classified
from reportgen.digest.steps import SteppedCapture
from reportgen.grouping import Groups
from reportgen.intervals import Times
from reportgen.model.capture import spans_of, steps_of
from reportgen.model.schema import Columns

FORWARD_MARKS = {
    "ddp": r"^DistributedDataParallel\.forward$",
    "fsdp": r"^FullyShardedDataParallel\.forward$",
    "fsdp2": r"^FSDP::root_pre_forward",
}
"""What each data-parallel wrapper records once in a forward pass."""
BUCKET_COPIES = r"reducer::(mul_out|copy_|copy_bucket_to_grad)$"
COLLECTIVE_CALL = (
    r"(?i)^(_?c10d|nccl:|gloo:|xccl:|hccl|hcom_|record_param_comms|enqueue|dequeue|ProfilerStep)"
)
GROUPED = re.compile(r"(?i)group(ed)?_?(mm|matmul|gemm)|moe|expert")
LONGEST_NAME = 80


def op_context(capture: SteppedCapture, host: Host, classified: Classified) -> Columns:
    ops = capture.comm_ops
    if ops.empty or not len(classified.kernel_of_row):
        return {}
    launches = ops["launch_ns"].to_numpy(np.int64, na_value=NO_TIME)
    if capture.records.work_on_host:
        launches = np.where(launches == NO_TIME, spans_of(ops)[0], launches)
    threads = ops["launch_thread"].to_numpy(np.int64, na_value=-1)
    return {
        "step": steps_of(ops),
        "op": np.arange(len(ops)),
        "issuer": _issuers(host, threads, launches),
        **_place_in_the_loop(host, launches),
        **_work_before(capture, host, classified),
    }


def _issuers(host: Host, threads: Times, launches: Times) -> NDArray[np.object_]:
    """The innermost module or annotation around each launch, and the operator. With neither, the user's frame."""
    tells = ~host.named(COLLECTIVE_CALL)
    levels = (host.wrappers | host.of_kind("module"), host.outermost_ops, host.of_kind("frame"))
    codes = np.stack([host.name_codes(host.around(rows & tells, threads, launches)) for rows in levels], 1)
    distinct = Groups(*codes.T)
    names = [
        " → ".join(_short(name) for name in (module, operator) if name) or frame
        for module, operator, frame in host.texts(codes[distinct.firsts])
    ]
    return np.array(names, object)[distinct.of_row]


def _short(name: str) -> str:
    return name.removeprefix("autograd::engine::evaluate_function: ")[:LONGEST_NAME]


def _place_in_the_loop(host: Host, launches: Times) -> dict[str, ArrayLike]:
    marks = {wrapper: host.named(pattern) for wrapper, pattern in FORWARD_MARKS.items()}
    if (wrapper := next((name for name, rows in marks.items() if rows.any()), None)) is None:
        return {}
    # Wrapped layers mark themselves again inside the model, and when they are recomputed.
    forwards = host.during(marks[wrapper])
    starts = forwards.starts[~host.during(host.named(BACKWARD)).holds(forwards.starts)]
    updates = host.during(host.doing("optimizer") & ~host.named("zero_grad")).starts
    forward, update = (np.searchsorted(each, launches, side="right") for each in (starts, updates))
    is_known = (launches != NO_TIME) & (forward > 0)
    return {
        "wrapper": wrapper,
        "forward": np.where(is_known, forward, np.nan),
        "update": np.where(is_known & (update < len(updates)), update, np.nan),
        "in_forward": forwards.holds(launches),
    }


def _work_before(capture: SteppedCapture, host: Host, classified: Classified) -> dict[str, Floats]:
    """The time of some kinds of kernel since the previous op of the step began."""
    ops, kernels = capture.comm_ops, capture.kernels
    # Kernels that wait for peers are classified after the others.
    kinds = classified.kernel_of_row[: len(kernels)]
    (starts, ends), op_starts = spans_of(kernels), spans_of(ops)[0]
    order = np.argsort(op_starts, kind="stable")
    following = np.append(order, -1)[np.searchsorted(op_starts[order], starts, side="right")]
    is_followed = (following >= 0) & (steps_of(ops)[following] == steps_of(kernels))

    def total_us(nanoseconds: ArrayLike) -> Floats:
        return np.bincount(following[is_followed], np.asarray(nanoseconds)[is_followed], len(ops)) / 1e3

    def of_family(*families: str) -> Mask:
        return np.array([each.described.family in families for each in classified.kernels])[kinds]

    is_grouped = np.array(
        [bool(GROUPED.search(f"{each.described.operator} {each.name}")) for each in classified.kernels]
    )[kinds]
    durations, is_matmul = ends - starts, of_family("matmul")
    attention_us = total_us(durations * of_family("attention"))
    # Whatever their names, the matmuls between an expert layer's two exchanges are the experts'.
    is_exchange = ops["kind"].isin(("all_to_all", "all_to_all_v")).to_numpy()
    is_between = is_exchange & (attention_us == 0) & of_family("routing").any()
    is_between[order] &= np.append(False, is_exchange[order][:-1])
    copies = host.during(host.named(BUCKET_COPIES))
    return {
        "work_us": total_us(durations),
        "arithmetic_us": total_us(durations * of_family("matmul", "attention", "convolution")),
        "attention_us": attention_us,
        "expert_us": total_us(durations * (is_matmul & (is_grouped | is_between[following]))),
        "copies_us": total_us(
            copies.length_within(starts, ends)
            if capture.records.work_on_host
            else durations * copies.holds(kernels["launch_ns"].to_numpy(np.int64, na_value=NO_TIME))
        ),
    }
