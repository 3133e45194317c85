"""Sequences of kernels that a pipeline stage runs several times in a row, as it does those of a layer."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reportgen.arrays import Rows, labels_of, rows_by
from reportgen.digest.steps import SteppedCapture
from reportgen.intervals import Times
from reportgen.model.capture import P2P_KINDS, spans_of, steps_of
from reportgen.model.schema import Columns, columns_of

MOST_STEPS = 3
MOST_LENGTHS = 16
MOST_SEQUENCES = 8


class Sequence(NamedTuple):
    repeats: int
    each_us: float


def repeats(capture: SteppedCapture) -> Columns:
    kernels = capture.kernels
    if kernels.empty or not capture.comm_ops["kind"].isin(P2P_KINDS).any():
        return {}
    # Shapes are left out, as they vary with the tokens that an expert or a packed batch gets.
    types, names = (labels_of(kernels[column]).codes.astype(np.int64) for column in ("type", "name"))
    codes, starts = np.where(types >= 0, 2 * types, 2 * names + 1), spans_of(kernels)[0]
    found = []
    for step, rows in sorted(rows_by(steps_of(kernels)).items())[-MOST_STEPS:]:
        in_order = rows[np.argsort(starts[rows], kind="stable")]
        sequences = sorted(
            repeated(codes[in_order], starts[in_order]), key=lambda each: -each.repeats * each.each_us
        )
        found += [{"step": step, **each._asdict()} for each in sequences[:MOST_SEQUENCES]]
    return columns_of(found)


def repeated(codes: Rows, starts: Times) -> Iterator[Sequence]:
    """Each sequence of codes that follows itself, with its repeats in all the places where it does."""
    for length in _likely_lengths(codes):
        is_same = np.concatenate([[False], codes[length:] == codes[:-length], [False]])
        runs = np.flatnonzero(np.diff(is_same)).reshape(-1, 2)
        by_sequence = defaultdict(list)
        for first, last in runs[runs[:, 1] - runs[:, 0] >= length].tolist():
            if not _repeats_within(sequence := codes[first : first + length]):
                # Sorted, since a run may begin at any kernel of the sequence.
                by_sequence[np.sort(sequence).tobytes()].append((first, last))
        for own in by_sequence.values():
            times_ns = [starts[first + length : last + length] - starts[first:last] for first, last in own]
            yield Sequence(
                repeats=sum((last - first) // length + 1 for first, last in own),
                # Two passes in a row are one run, with a wait in it that the median leaves out.
                each_us=float(np.median(np.concatenate(times_ns))) / 1e3,
            )


def _repeats_within(sequence: Rows) -> bool:
    """Two layers together repeat too. Such a sequence equals one of its own rotations."""
    once = sequence.tobytes()
    return (once + once).find(once, 1) < len(once)


def _likely_lengths(codes: Rows) -> list[int]:
    """The commonest distances from a kernel to the next of its kind."""
    order = np.argsort(codes, kind="stable")
    distances = np.diff(order)[np.diff(codes[order]) == 0]
    lengths, counts = np.unique(distances[distances > 1], return_counts=True)
    # A long sequence has many short distances within it, and few kernels that occur only once.
    return list(lengths[np.argsort(-counts * lengths, kind="stable")[:MOST_LENGTHS]].tolist())
