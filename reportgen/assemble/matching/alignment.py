"""Lines up the ops of two ranks whose profilers did not start and stop together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reportgen.arrays import Rows, numbered
from reportgen.assemble.matching.ops import comparable_bytes
from reportgen.intervals import Times
from reportgen.model.collectives import SLACK_NS, UNEVEN_EXITS

SAMPLED_OPS = 64
LARGEST_LAG = 4096
AS_STEADY_NS = 5_000


@dataclass(frozen=True)
class Spans:
    """What alignment looks at, for each op."""

    starts: Times
    ends: Times
    steps: NDArray[np.int64]
    shapes: NDArray[np.int64]  # the same for ops of one kind and size
    exit_unevenly: NDArray[np.bool_]

    @classmethod
    def of(cls, ops: pd.DataFrame) -> Self:
        starts, ends, steps = (ops[column].to_numpy(np.int64) for column in ("start_ns", "end_ns", "step"))
        shapes = numbered(ops.assign(bytes=comparable_bytes(ops)), ["kind", "bytes"])
        return cls(starts, ends, steps, shapes, ops["kind"].isin(UNEVEN_EXITS).to_numpy())

    def overlap(self, lined: Rows, offsets_ns: Times) -> NDArray[np.bool_]:
        """For each column of a member × k array, whether no member ends before another starts.

        Where DeepEP overlaps with computing, an operator is a kernel that sends and one that receives, and
        a member may be a whole operator ahead.
        """
        starts, ends = (times[lined] - offsets_ns[:, None] for times in (self.starts, self.ends))
        columns = np.arange(lined.shape[1])
        awaited = np.where(self.exit_unevenly[lined[0]], columns - 2, columns)
        overlaps: NDArray[np.bool_] = starts.max(axis=0)[awaited.clip(min=0)] <= ends.min(axis=0) + SLACK_NS
        overlaps[awaited < 0] = True
        return overlaps

    def offsets(self, lined: Rows) -> Times:
        """How far each member's clock is ahead of the first's, if they leave together."""
        return np.asarray(np.median(self.ends[lined] - self.ends[lined[0]], axis=1), np.int64)

    def aligned(self, sequences: Sequence[Rows], expected_ns: Times) -> Rows | None:
        """The stretch of ops that all members share, as a member × k array.

        `expected_ns` is what is known of their clocks. It decides between alignments that fit equally well,
        as those of a periodic job do.
        """
        reference, lags = sequences[0], [0]
        for own, offset_ns in zip(sequences[1:], expected_ns[1:] - expected_ns[0], strict=True):
            if (lag := self._lag(reference, own, offset_ns)) is None:
                return None
            lags.append(lag)
        first, stop = max(lags), min(lag + len(own) for lag, own in zip(lags, sequences, strict=True))
        if 2 * (stop - first) < min(map(len, sequences)):
            return None
        return np.stack([own[first - lag : stop - lag] for lag, own in zip(lags, sequences, strict=True)])

    def _lag(self, reference: Rows, own: Rows, expected_ns: int) -> int | None:
        """The place in `reference` of the first op of `own`: where the shapes agree and the ends keep step."""
        fewest = (min(len(reference), len(own)) + 1) // 2
        lags = np.arange(max(fewest - len(own), -LARGEST_LAG), min(len(reference) - fewest, LARGEST_LAG) + 1)
        firsts, lasts = np.maximum(lags, 0), np.minimum(lags + len(own), len(reference)) - 1
        places = np.linspace(firsts, lasts, min(SAMPLED_OPS, len(own)), axis=1).round().astype(np.intp)
        theirs, ours = reference[places], own[places - lags[:, None]]
        fits = (self.shapes[theirs] == self.shapes[ours]).all(axis=1)
        if not fits.any():
            return None
        differences = (self.ends[ours] - self.ends[theirs])[fits]
        offsets = np.median(differences, axis=1)
        scatter = np.abs(differences - offsets[:, None]).mean(axis=1)
        # One shared op has no scatter, whatever it is paired with.
        is_telling = (lasts > firsts)[fits]
        steadiest = scatter[is_telling].min() if is_telling.any() else 0
        distances = np.where(scatter <= 2 * steadiest + AS_STEADY_NS, np.abs(offsets - expected_ns), np.inf)
        return int(lags[fits][distances.argmin()])
