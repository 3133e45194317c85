"""The allocator's totals and blocks, on the device or, in a job with no device, on the host."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.files.journal import Warn
from reportgen.files.values import UNKNOWN
from reportgen.messages import say
from reportgen.model import capture as model
from reportgen.readers.kineto.events import Allocations


def totals(allocations: Allocations, rank: int, device: int | None, warn: Warn) -> pd.DataFrame:
    rows = _own_rows(allocations, rank, device)
    allocated, reserved = allocations.allocated[rows], allocations.reserved[rows]
    if len(rows) and (allocated == UNKNOWN).all():
        warn(say("records changes of memory but no totals, so memory held before the capture is not counted"))
        allocated = np.cumsum(allocations.change[rows], dtype=np.int64)
        allocated -= min(allocated.min(), 0)
    return model.MEMORY.table(
        {
            "component": "PyTorch",
            "time_ns": allocations.time_ns[rows],
            "allocated_bytes": np.where(allocated >= 0, allocated, np.nan),
            "reserved_bytes": np.where(reserved > 0, reserved, np.nan),
        }
    )


def blocks(allocations: Allocations, rank: int, device: int | None) -> pd.DataFrame:
    """A block lives until the next event at its address."""
    rows = _own_rows(allocations, rank, device)
    rows = rows[allocations.address[rows] != UNKNOWN]
    rows = rows[np.argsort(allocations.address[rows], kind="stable")]
    addresses, times, changes = allocations.address[rows], allocations.time_ns[rows], allocations.change[rows]
    ends = pd.Series(np.roll(times, -1), dtype="Int64").where(
        np.append(np.diff(addresses) == 0, False)[: len(rows)]
    )
    columns = {"bytes": changes, "start_ns": times, "end_ns": ends, "thread": allocations.thread[rows]}
    return model.BLOCKS.table(pd.DataFrame(columns)[changes > 0])


def _own_rows(allocations: Allocations, rank: int, device: int | None) -> NDArray[np.intp]:
    """In the order of time."""
    wanted = UNKNOWN if device is None else device
    rows = np.flatnonzero((allocations.device == wanted) & ((allocations.rank == rank) | (rank == UNKNOWN)))
    return rows[np.argsort(allocations.time_ns[rows], kind="stable")]
