"""How long a rank's host spends in which op."""

import numpy as np

from reportgen.arrays import enclosing, labels_of, texts_of
from reportgen.digest.steps import steps_at
from reportgen.grouping import Groups
from reportgen.model.capture import UNMARKED_STEP, Capture, spans_of
from reportgen.model.schema import Columns

MOST_HOST_OPS = 200


def host_times(capture: Capture) -> Columns:
    """The costliest host ops of each step, each with the op that its longest call lies `within`."""
    ops = capture.host_ops
    if ops.empty:
        return {}
    (starts, ends), names, marks = spans_of(ops), labels_of(ops["name"]), capture.step_marks
    steps = steps_at(starts, marks) if len(marks) else np.full(len(ops), UNMARKED_STEP)
    calls = Groups(steps, names.codes)
    codes, totals_ns = names.codes[calls.firsts], calls.sums(ends - starts)
    by_name = np.bincount(codes[codes >= 0], totals_ns[codes >= 0])
    is_kept = np.isin(codes, np.argsort(-by_name, kind="stable")[:MOST_HOST_OPS]) & (totals_ns != 0)
    named = Groups(names.codes)
    longest = named.largest(ends - starts)[named.of_row[calls.firsts[is_kept]]]
    around = np.append(names.codes, -1)[enclosing(ops["thread"], starts, ends)[longest]]
    return {
        "step": steps[calls.firsts[is_kept]],
        "name": texts_of(names, codes[is_kept]),
        "within": texts_of(names, around),
        "total_us": totals_ns[is_kept] / 1e3,
    }
