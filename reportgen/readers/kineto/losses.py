"""What a trace shows of its own holes."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.errors import ReportgenError
from reportgen.files.values import UNKNOWN
from reportgen.messages import say
from reportgen.model.capture import LOST_WORK
from reportgen.readers.host_names import activity_of
from reportgen.readers.kineto.events import DEVICE_ROLES, Role, Trace
from reportgen.readers.kineto.spans import Spans
from reportgen.readers.kineto.work import Steps, first_match, named, where_name

LAUNCH = re.compile(
    r"^(cuda|cu|hip)(Ext)?(Module)?Launch(Cooperative)?Kernel|^(cuda|cu|hip)GraphLaunch|^urEnqueueKernelLaunch"
)
BEGIN_CAPTURE, END_CAPTURE = re.compile(r"StreamBeginCapture"), re.compile(r"StreamEndCapture")
SECOND_WRITER_SHARE = 0.05
"""Of the host's events. Damage to a digit gives a stray process far fewer."""


def lost_work(trace: Trace, spans: Spans, steps: Steps) -> pd.DataFrame:
    """Each launch whose device work is not on record, until the device is known to be done with it."""
    calls, done = spans.having(Role.RUNTIME), spans.having(*DEVICE_ROLES)
    calls = calls.take(np.argsort(calls.start_ns, kind="stable"))
    rows = first_match(calls.link, done.link)
    is_recorded = (rows != UNKNOWN) & ~np.isin(calls.link, trace.timeless_links)
    # With no launch matched at all, it is the correlation that is missing, and not the work.
    if not is_recorded.any():
        return LOST_WORK.empty()
    is_lost = named(calls, trace.names, LAUNCH) & ~is_recorded & (calls.link != UNKNOWN)
    if is_lost.any():
        is_lost &= ~_is_captured_into_a_graph(calls, trace.names) & ~_shares_a_call(calls, is_recorded)
    if len(steps.step):
        is_lost &= (calls.start_ns >= steps.start_ns.min()) & (calls.start_ns <= steps.end_ns.max())
    if not is_lost.any():
        return LOST_WORK.empty()
    last_ns = spans.end_ns.max()
    is_sync = where_name(calls, trace.names, lambda name: activity_of(name) == "sync")
    done_by_ns = np.select([is_recorded, is_sync], [done.start_ns[rows], calls.end_ns], last_ns)
    done_by_ns = np.minimum.accumulate(done_by_ns[::-1])[::-1]
    return LOST_WORK.table({"start_ns": calls.start_ns[is_lost], "end_ns": done_by_ns[is_lost]})


def lost_to_a_cut(spans: Spans) -> pd.DataFrame:
    """Kineto writes its events by kind and thread, so a cut can take the work of steps whose operators remain.

    Only the device's work is known to come in order of time.
    """
    work = spans.having(*DEVICE_ROLES)
    since_ns = work.end_ns.max() if work.size else spans.start_ns.min()
    return LOST_WORK.table({"start_ns": [since_ns], "end_ns": [spans.end_ns.max()]})


def _is_captured_into_a_graph(calls: Spans, names: list[str]) -> NDArray[np.bool_]:
    """While a stream is captured, a launch only adds a node to the graph."""
    begun, ended = (named(calls, names, pattern).cumsum() for pattern in (BEGIN_CAPTURE, END_CAPTURE))
    return np.asarray(begun > ended)


def _shares_a_call(calls: Spans, is_recorded: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A runtime's launch may wrap the driver's, and only one of the two carries the kernel's correlation."""
    is_nested = (calls.place[1:] == calls.place[:-1]) & (calls.end_ns[1:] <= calls.end_ns[:-1])
    wraps, is_wrapped = is_nested & is_recorded[1:], is_nested & is_recorded[:-1]
    return np.asarray(np.append(wraps, False) | np.append(False, is_wrapped))


def refuse_interleaved(spans: Spans) -> None:
    """Two processes that write one file damage each other's events, and what is left belongs to neither."""
    counts = np.bincount(spans.having(Role.OP, Role.ANNOTATION, Role.RUNTIME).process)
    if (counts > SECOND_WRITER_SHARE * counts.sum()).sum() > 1:
        raise ReportgenError(
            say(
                "is damaged: several processes wrote their events into it, so it cannot be analysed. "
                "Give each rank a file name of its own"
            )
        )
