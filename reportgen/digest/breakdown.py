"""How each rank spends each step: computing, communicating or free."""

from typing import Any

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.arrays import records, rows_by
from reportgen.digest.step_bounds import Bounds, step_bounds
from reportgen.digest.steps import Busy, SteppedCapture, unions_by_step
from reportgen.intervals import Intervals
from reportgen.messages import say
from reportgen.model.capture import UNMARKED_STEP, Capture, spans_of, steps_of
from reportgen.model.tables import digested

SPAN_PARTS = ("computing_us", "exposed_communication_us", "free_us")
NEEDING_KERNELS = (*SPAN_PARTS, "overlapped_us", "stage_us", "preparing_us")
TOLERATED_MISMATCH = 0.01
WHOLE_SHARE = 0.95

Row = dict[Any, Any]


def breakdown(capture: SteppedCapture) -> pd.DataFrame:
    """The profiler's own summary where there is one, else the same figures from the raw events."""
    rows = {row["step"]: row for row in records(capture.step_summary)}
    summarised, listed_us, has_kernels = set(rows), 0.0, len(capture.kernels) > 0 or capture.only_copies
    bubbles_ns, waiting = _bubbles_ns(capture), unions_by_step(capture.waiting_kernels)
    bounds = step_bounds(capture)
    for busy in capture.busy:
        if (step := busy.step) not in bounds:
            continue
        if step in summarised:
            rows[step] |= _with_waiting_kernels_as_ops(rows[step], busy, waiting.get(step))
            listed_us += busy.computing.length / 1e3
        elif step != UNMARKED_STEP or not summarised:  # beside a summary, stray work is no step of its own
            rows[step] = _derive(busy, bubbles_ns.get(step, 0), bounds[step], bounds.get(step - 1))
            if not has_kernels:
                rows[step] |= dict.fromkeys(NEEDING_KERNELS, np.nan)
    for step, row in rows.items():
        own, previous = bounds.get(step), bounds.get(step - 1)
        row |= {"start_ns": own and own.first_work_ns, "end_ns": own and own.end_ns}
        time_us = _summarised_time_us if step in summarised else _derived_time_us
        row["step_time_us"] = time_us(row, own, previous)
    table = digested.BREAKDOWN.from_rows([rows[step] for step in sorted(rows)])
    summarised_us = sum(rows[step]["computing_us"] for step in summarised)
    _warn_of_disagreement(capture, listed_us, summarised_us)
    return table


def _derived_time_us(row: Row, own: Bounds | None, previous: Bounds | None) -> float:
    if own is None:
        return np.nan
    if previous and own.end_ns > previous.end_ns:
        return (own.end_ns - previous.end_ns) / 1e3
    if np.isnan(row["computing_us"]):  # its communication alone does not show when the step began
        return np.nan
    return float((own.end_ns - own.first_work_ns) / 1e3 + np.fmax(row["preparing_us"], 0))


def _summarised_time_us(row: Row, own: Bounds | None, previous: Bounds | None) -> float:
    span_us = sum(row[part] for part in SPAN_PARTS)
    since_last_us = (own.end_ns - previous.end_ns) / 1e3 if own and previous else 0
    # Events that end well short of the summary's span were cut off.
    if since_last_us > WHOLE_SHARE * np.nan_to_num(span_us):
        return since_last_us
    on_host_us = (own.end_ns - own.start_ns) / 1e3 if own and own.start_ns and own.ends_on_host else 0
    return float(np.maximum(span_us + np.fmax(row["preparing_us"], 0), on_host_us))


def _with_waiting_kernels_as_ops(summary: Row, busy: Busy, waiting: Intervals | None) -> Row:
    """The profiler's figures, with the time that it counts as computing and that we count as communication."""
    if waiting is None:
        return {}
    moved_us = min((waiting - busy.computing).length / 1e3, summary["computing_us"])
    return {
        "moved_us": moved_us,
        "computing_us": summary["computing_us"] - moved_us,
        "communication_us": summary["communication_us"] + moved_us,
        "exposed_communication_us": summary["exposed_communication_us"] + moved_us,
    }


def _bubbles_ns(capture: Capture) -> dict[int, int]:
    """By step, the time in receives."""
    receives = np.flatnonzero(capture.comm_ops["kind"] == "recv")
    starts, ends = spans_of(capture.comm_ops)
    durations = (ends - starts)[receives]
    return {
        step: int(durations[rows].sum())
        for step, rows in rows_by(steps_of(capture.comm_ops)[receives]).items()
    }


def _derive(busy: Busy, bubble: int, own: Bounds, previous: Bounds | None) -> Row:
    step, computing, communicating, exposed, either = busy
    span = own.last_work_ns - own.first_work_ns
    preparing = np.nan if own.start_ns is None else own.first_work_ns - own.start_ns
    if previous:
        # A host that runs ahead begins a step while the device is still busy with the one before.
        preparing = np.minimum(preparing, max(own.first_work_ns - previous.end_ns, 0))
    nanoseconds = {
        "communication_us": communicating.length,
        "bubble_us": bubble,
        "preparing_us": preparing,
        "computing_us": computing.length,
        "overlapped_us": communicating.length - exposed.length,
        "exposed_communication_us": exposed.length,
        "free_us": span - (either.length if computing or communicating else 0),
        "stage_us": span - bubble,
    }
    return {"step": step} | {column: value / 1e3 for column, value in nanoseconds.items()}


def _warn_of_disagreement(capture: SteppedCapture, listed_us: float, summarised_us: float) -> None:
    if capture.kernels.empty or not abs(listed_us - summarised_us) > TOLERATED_MISMATCH * summarised_us + 1:
        return
    capture.warn(
        say(
            "the kernels listed for its steps compute for {listed}, but the step summary says {summarised}, "
            "so its kernel table or trace may be cut off or edited. "
            "The summary is used; the time by category is unreliable",
            listed=units.duration(listed_us),
            summarised=units.duration(summarised_us),
        ),
        "events",
    )
