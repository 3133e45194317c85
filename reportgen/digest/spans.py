"""A rank's computing as a bounded number of spans, each of which knows how busy it really is."""

import numpy as np

from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Intervals
from reportgen.model.schema import Columns
from reportgen.model.tables import digested

SPANS_PER_RANK = 2048
MOST_SPANS_PER_STEP = 1024


def compute_spans(capture: SteppedCapture) -> Columns:
    steps = [busy for busy in capture.busy if busy.computing]
    if not steps:
        return {}
    limit = min(max(SPANS_PER_RANK // len(steps), 1), MOST_SPANS_PER_STEP)
    parts = []
    for step, computing, communicating, *_ in steps:
        spans = coarsened(computing, limit)
        sets = (computing, communicating, computing & communicating)
        lengths = [each.length_within(spans.starts, spans.ends) for each in sets]
        parts.append([np.full(len(spans), step), spans.starts, spans.ends, *lengths])
    return dict(zip(digested.COMPUTE_SPANS.dtypes, np.concatenate(parts, axis=1), strict=True))


def coarsened(intervals: Intervals, limit: int) -> Intervals:
    """At most `limit` ranges that cover the given ones, by closing the smallest gaps."""
    if len(intervals) <= limit:
        return intervals
    gaps = intervals.starts[1:] - intervals.ends[:-1]
    kept = np.sort(np.argsort(-gaps, kind="stable")[: limit - 1])
    return Intervals(intervals.starts[np.append(0, kept + 1)], intervals.ends[np.append(kept, -1)])
