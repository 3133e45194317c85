"""A rank's communication ops, and what each moved."""

import numpy as np
import pandas as pd

from reportgen.arrays import by_label, is_among
from reportgen.grouping import Groups
from reportgen.intervals import Intervals
from reportgen.model.capture import Capture, spans_of, steps_of
from reportgen.model.schema import Columns


def ops(capture: Capture) -> Columns:
    return {**capture.comm_ops, "op": np.arange(len(capture.comm_ops))}


def links(capture: Capture) -> Columns:
    return capture.links


def transfers(capture: Capture) -> Columns:
    return _with_steps(capture.transfers, capture)


def packets(capture: Capture) -> Columns:
    return _with_steps(capture.packets, capture)


def _with_steps(of_ops: pd.DataFrame, capture: Capture) -> Columns:
    return {**of_ops, "step": steps_of(capture.comm_ops)[of_ops["op"].to_numpy()]} if len(of_ops) else {}


def copies(capture: Capture) -> Columns:
    tasks, ops = capture.comm_tasks, capture.comm_ops
    if tasks.empty or ops.empty or not tasks["bytes"].count():
        return {}
    is_copy = is_among(tasks["type"], "memcpy", "reduce") & is_among(tasks["transport"], "SDMA")
    sizes = tasks["bytes"].to_numpy(np.int64, na_value=0) * is_copy
    owners = tasks["op"].to_numpy(np.int64, na_value=-1)
    (starts, ends), op_starts = spans_of(tasks), spans_of(ops)[0]
    order = np.argsort(op_starts)
    latest = order[np.maximum(np.searchsorted(op_starts[order], starts, side="right") - 1, 0)]
    keys = {
        "step": steps_of(ops)[np.where(owners < 0, latest, owners)],
        "op": owners,
        "divisor_bytes": sizes & -sizes,
        "ceiling_bytes": 2 ** np.ceil(np.log2(np.maximum(sizes, 1))).astype(np.int64),
    }
    groups = Groups(*keys.values())
    summed = {"count": np.ones_like(sizes), "bytes": sizes, "transit_ns": ends - starts}
    return {name: values[groups.firsts] for name, values in {**keys, "example_bytes": sizes}.items()} | {
        name: groups.sums(values) for name, values in summed.items()
    }


def beside_matmul(capture: Capture) -> Columns:
    """Whether each operator overlaps or touches a matmul. Empty without kernels or transfers."""
    if capture.kernels.empty or capture.transfers.empty:
        return {}
    is_matmul = by_label(capture.kernels["name"], lambda name: "matmul" in name.lower())
    matmuls = Intervals.union_of(*(times[is_matmul] for times in spans_of(capture.kernels)))
    starts, ends = spans_of(capture.comm_ops)
    overlapped = matmuls.length_within(starts - 1, ends + 1) > 0
    return {"step": steps_of(capture.comm_ops), "op": np.arange(len(starts)), "overlapped": overlapped}
