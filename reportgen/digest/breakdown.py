"""How each rank spends each step: computing, communicating or free."""

from typing import Any

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.arrays import rows_by
from reportgen.digest.steps import Busy, SteppedCapture, unions_by_step
from reportgen.intervals import Intervals
from reportgen.model.capture import UNMARKED_STEP, Capture, spans_of, steps_of
from reportgen.model.tables import digested

SPAN_PARTS = ("computing_us", "exposed_communication_us", "free_us")
NEEDING_KERNELS = (*SPAN_PARTS, "overlapped_us", "stage_us", "preparing_us")
TOLERATED_MISMATCH = 0.01
WHOLE_SHARE = 0.95

Row = dict[Any, Any]


def breakdown(capture: SteppedCapture) -> pd.DataFrame:
    """The profiler's own summary where there is one, else the same figures from the raw events."""
    rows = {row["step"]: row for row in capture.step_summary.to_dict("records")}
    summarised, listed_us, has_kernels = set(rows), 0.0, len(capture.kernels) > 0 or capture.only_copies
    starts_ns: dict[int, int] = {}
    ends_ns: dict[int, int] = {}
    bubbles_ns, host_starts_ns = _bubbles_ns(capture), _host_starts_ns(capture)
    waiting = unions_by_step(capture.waiting_kernels)
    for busy in capture.busy:
        if not busy.either:
            continue
        step = busy.step
        starts_ns[step], ends_ns[step] = int(busy.either.starts[0]), int(busy.either.ends[-1])
        if step in summarised:
            rows[step] |= _with_waiting_kernels_as_ops(rows[step], busy, waiting.get(step))
            listed_us += busy.computing.length / 1e3
        elif step != UNMARKED_STEP or not summarised:  # beside a summary, stray work is no step of its own
            rows[step] = _derive(
                busy, bubbles_ns.get(step, 0), host_starts_ns.get(step), ends_ns.get(step - 1)
            )
            if not has_kernels:
                rows[step] |= dict.fromkeys(NEEDING_KERNELS, np.nan)
    for step, row in rows.items():
        row |= {"start_ns": starts_ns.get(step), "end_ns": ends_ns.get(step)}
        since_last_us = (ends_ns[step] - ends_ns[step - 1]) / 1e3 if {step, step - 1} <= ends_ns.keys() else 0
        span_us = sum(row[part] for part in SPAN_PARTS)
        # Events that end well short of the summary's span were cut off.
        is_whole = since_last_us > (WHOLE_SHARE * np.nan_to_num(span_us) if step in summarised else 0)
        if step not in summarised and not np.isnan(span_us):
            span_us = (ends_ns[step] - starts_ns[step]) / 1e3
        row["step_time_us"] = since_last_us if is_whole else span_us + np.fmax(row["preparing_us"], 0)
    table = digested.BREAKDOWN.from_rows([rows[step] for step in sorted(rows)])
    summarised_us = sum(rows[step]["computing_us"] for step in summarised)
    _warn_of_disagreement(capture, listed_us, summarised_us)
    return table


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


def _host_starts_ns(capture: Capture) -> dict[int, int]:
    """A serving engine runs a step ahead, so when its first step begins the device is busy with one not captured."""
    first = 1 if len(capture.serving_steps) else 0
    steps, starts = steps_of(capture.step_marks)[first:], spans_of(capture.step_marks)[0][first:]
    return dict(zip(steps[::-1].tolist(), starts[::-1].tolist(), strict=True))


def _derive(busy: Busy, bubble: int, host_start_ns: int | None, previous_end_ns: int | None) -> Row:
    step, computing, communicating, exposed, either = busy
    span = int(either.ends[-1] - either.starts[0])
    preparing = np.nan if host_start_ns is None else int(either.starts[0]) - host_start_ns
    if previous_end_ns is not None:
        # A host that runs ahead begins a step while the device is still busy with the one before.
        preparing = np.minimum(preparing, max(int(either.starts[0]) - previous_end_ns, 0))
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
        f"the kernels listed for its steps compute for {units.duration(listed_us)}, but the step summary says "
        f"{units.duration(summarised_us)}, so its kernel table or trace may be cut off or edited. "
        "The summary is used; the time by category is unreliable",
        "events",
    )
