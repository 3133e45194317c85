"""gloo's sends and receives, whose spans name no peer and stay open until the host waits for them."""

from typing import Any

import msgspec
import numpy as np
import pandas as pd

from reportgen.arrays import latest_in_set
from reportgen.files.json_salvage import INVALID
from reportgen.files.values import known, whole
from reportgen.readers.kineto.events import CALLS_WITH_PEER

BLOCKED_NS = 1_000_000


def peer_of(concrete_inputs: bytes) -> int | None:
    """The peer's position in the group: the third argument of `c10d::send` and `c10d::recv_`."""
    try:
        arguments = msgspec.json.decode(concrete_inputs or b"[]", type=list[Any])
    except INVALID:
        return None
    return known(whole(arguments[2])) if len(arguments) > 2 else None


def as_posted(ops: pd.DataFrame, kernels: pd.DataFrame, host_ops: pd.DataFrame) -> pd.DataFrame:
    """Starts a send or receive with the call that posts it, and ends a send there unless the host was blocked in it.

    A pipeline schedule may wait for its sends only at the end of the step. Left open, they would make every
    stall of the host look like communication.
    """
    calls = host_ops[host_ops["name"].isin(CALLS_WITH_PEER)]
    if calls.empty:
        return ops
    opened, ends = ops["start_ns"].to_numpy(), ops["end_ns"].to_numpy()
    call = latest_in_set(calls["thread"], calls["start_ns"], ops["launch_thread"].to_numpy(np.int64), opened)
    call_starts, call_ends = (calls[column].to_numpy()[call] for column in ("start_ns", "end_ns"))
    is_posted = (call >= 0) & (opened <= call_ends)
    host_events = np.sort(np.concatenate([opened, ends, call_ends, kernels["end_ns"].to_numpy()]))
    blocked_ns = ends - host_events[np.searchsorted(host_events, ends) - 1]
    is_closed = is_posted & (ops["kind"] == "send").to_numpy() & (blocked_ns < BLOCKED_NS)
    return ops.assign(
        start_ns=np.where(is_posted, call_starts, opened),
        end_ns=np.where(is_closed, np.minimum(ends, call_ends), ends),
    )
