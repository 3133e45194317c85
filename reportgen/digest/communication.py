"""A rank's communication ops, and what each moved."""

import numpy as np
import pandas as pd

from reportgen.intervals import Intervals
from reportgen.model.capture import Capture, spans_of, steps_of
from reportgen.model.tables import digested


def ops(capture: Capture) -> pd.DataFrame:
    return capture.comm_ops.assign(op=np.arange(len(capture.comm_ops)))


def links(capture: Capture) -> pd.DataFrame:
    return capture.links


def transfers(capture: Capture) -> pd.DataFrame:
    return _with_steps(capture.transfers, capture)


def packets(capture: Capture) -> pd.DataFrame:
    return _with_steps(capture.packets, capture)


def _with_steps(of_ops: pd.DataFrame, capture: Capture) -> pd.DataFrame:
    return of_ops if of_ops.empty else of_ops.assign(step=steps_of(capture.comm_ops)[of_ops["op"].to_numpy()])


def copies(capture: Capture) -> pd.DataFrame:
    tasks, ops = capture.comm_tasks, capture.comm_ops
    if tasks.empty or ops.empty or not tasks["bytes"].count():
        return digested.COPIES.empty()
    is_copy = (tasks["type"].isin(("memcpy", "reduce")) & (tasks["transport"] == "SDMA")).to_numpy()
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
    order = np.lexsort(list(keys.values()))
    changes = np.any([np.diff(key[order]) != 0 for key in keys.values()], axis=0)
    firsts = np.flatnonzero(np.append(True, changes))
    summed = {"count": np.ones_like(sizes), "bytes": sizes, "transit_ns": ends - starts}
    return digested.COPIES.table(
        {name: values[order[firsts]] for name, values in {**keys, "example_bytes": sizes}.items()}
        | {name: np.add.reduceat(values[order], firsts) for name, values in summed.items()}
    )


def beside_matmul(capture: Capture) -> pd.DataFrame:
    """Whether each operator overlaps or touches a matmul. Empty without kernels or transfers."""
    if capture.kernels.empty or capture.transfers.empty:
        return digested.BESIDE_MATMUL.empty()
    names = capture.kernels["name"].astype("category").cat
    is_matmul = np.array([*("matmul" in name.lower() for name in names.categories), False])[names.codes]
    matmuls = Intervals.union_of(*(times[is_matmul] for times in spans_of(capture.kernels)))
    starts, ends = spans_of(capture.comm_ops)
    overlapped = matmuls.length_within(starts - 1, ends + 1) > 0
    return digested.BESIDE_MATMUL.table(
        {"step": steps_of(capture.comm_ops), "op": np.arange(len(starts)), "overlapped": overlapped}
    )
