"""Work that was launched before the capture began. The wait for it belongs to no captured step."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Intervals, Times
from reportgen.messages import say
from reportgen.model.capture import Capture, spans_of

SHORTEST_WAIT_NS = 200_000
"""An idle device can take this long to start a kernel."""
NEGLIGIBLE_SHARE = 0.01
UNLAUNCHED_SHARE = 0.05
"""Where more of the later work has no recorded launch, a missing launch says nothing of a backlog."""


def without_backlog(capture: SteppedCapture) -> SteppedCapture:
    """The capture from the instant at which the device turned to the work that was launched within it."""
    if not capture.records.lagging_device or capture.host_ops.empty:
        return capture
    columns = ["start_ns", "end_ns", "launch_ns"]
    work = pd.concat([table[columns] for table in (capture.kernels, capture.comm_ops, capture.copies)])
    is_launched = work["launch_ns"].notna()
    if not is_launched.any():
        return capture
    own, other = (Intervals.union_of(*spans_of(work[rows])) for rows in (is_launched, ~is_launched))
    began_ns = int(np.append(spans_of(capture.host_ops)[0], spans_of(capture.step_marks)[0]).min())
    until_ns = _backlog_end(capture, work[is_launched], own, other, began_ns)
    if until_ns is None:
        return capture
    own_after_ns, other_after_ns = (each.length - int(each.length_before(until_ns)) for each in (own, other))
    # Of several training steps, a first one that holds such kernels is set aside whole.
    is_set_aside = other_after_ns < other.length and len(capture.step_marks) > max(
        len(capture.serving_steps), 1
    )
    if is_set_aside or other_after_ns >= UNLAUNCHED_SHARE * own_after_ns:
        return capture

    kept: dict[str, Any] = {}
    earlier: dict[str, Any] = {}
    for name in ("kernels", "comm_ops", "copies"):
        table = getattr(capture, name)
        is_kept = table["launch_ns"].notna() | (table["start_ns"] >= until_ns)
        kept[name], earlier[name] = (table[rows].reset_index(drop=True) for rows in (is_kept, ~is_kept))
    backlog = Capture(origin=capture.origin, records=capture.records, **earlier)
    capture = replace(capture, backlog=backlog, backlog_end_ns=until_ns, **kept)
    capture.warn(
        say(
            "its first {time} wait for work that was launched before the capture. "
            "That time belongs to no captured step, and is left out",
            time=units.duration((until_ns - began_ns) / 1e3),
        )
    )
    return capture


def _backlog_end(
    capture: SteppedCapture, launched: pd.DataFrame, own: Intervals, other: Intervals, began_ns: int
) -> int | None:
    """The end of the last wait that fills the capture's opening, and that its own work cannot explain."""
    since_ns, until_ns = _waits(capture, launched)
    waited_ns = until_ns - since_ns
    step_ns = (launched["end_ns"].max() - began_ns) / max(len(capture.step_marks), 1)
    is_backlog = (
        (waited_ns > max(SHORTEST_WAIT_NS, NEGLIGIBLE_SHARE * step_ns))
        & (own.length_before(until_ns) <= NEGLIGIBLE_SHARE * waited_ns)
        & (waited_ns + other.length_before(since_ns) > (until_ns - began_ns) / 2)
        & (until_ns <= capture.lost_work["start_ns"].to_numpy().min(initial=np.iinfo(np.int64).max))
    )
    return int(until_ns[is_backlog].max()) if is_backlog.any() else None


def _waits(capture: SteppedCapture, launched: pd.DataFrame) -> tuple[Times, Times]:
    """When each launch's work stood in the queue, and when the host was blocked on the device."""
    calls = capture.host_ops[capture.host_ops["kind"] == "runtime"]
    launches = launched["launch_ns"].astype(np.int64)
    returns = launches.map(calls.groupby("start_ns")["end_ns"].max().astype("Int64")).fillna(launches)
    blocked = spans_of(calls[calls["activity"].isin(("sync", "copy"))])
    return np.append(returns.to_numpy(np.int64), blocked[0]), np.append(spans_of(launched)[0], blocked[1])
