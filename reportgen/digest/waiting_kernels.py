"""Kernels that wait for peers, which the profiler counts as computing."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from reportgen.digest.steps import SteppedCapture
from reportgen.model.capture import COMM_OPS


def with_waiting_kernels_as_ops(capture: SteppedCapture, named: Sequence[str]) -> SteppedCapture:
    """Moves them to the ops. The reader knows some by name, and the user may name more."""
    kernels = capture.kernels
    names = kernels["name"].cat.categories if named else ()
    wanted = [name for name in names if any(part.lower() in name.lower() for part in named)]
    if not (wanted or kernels["collective"].count()):
        return capture
    waits = kernels["collective"].notna() | kernels["name"].isin(wanted)
    moved = kernels[waits].sort_values("start_ns")
    # The new ops come last, as other tables count the rows of the recorded ones.
    ops = COMM_OPS.table(moved.assign(kind=moved["collective"].astype("str").fillna("other")))
    return replace(
        capture,
        kernels=kernels[~waits].reset_index(drop=True),
        comm_ops=pd.concat([capture.comm_ops, ops], ignore_index=True),
        waiting_kernels=moved,
    )
