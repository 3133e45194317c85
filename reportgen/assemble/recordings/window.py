"""One capture, with what tells which process and which job it belongs to."""

from dataclasses import dataclass
from functools import cached_property
from posixpath import dirname
from typing import Self

import numpy as np
import pandas as pd

from reportgen.intervals import Times
from reportgen.model.capture import UNMARKED_STEP, Origin
from reportgen.model.digest import Digest
from reportgen.model.tables import digested

PLATFORMS = {"ascend": "Ascend NPUs", "gpu": "GPUs", "cpu": "CPUs alone"}
HOUR_NS = 3600 * 10**9
STAMPS_AGREE_NS = 5 * 10**9
"""The profilers of one job stop within this time of one another."""


@dataclass(frozen=True, eq=False)
class Window:
    digest: Digest

    @property
    def origin(self) -> Origin:
        return self.digest.origin

    @cached_property
    def steps(self) -> frozenset[int]:
        return frozenset(self.digest.column(digested.BREAKDOWN, "step").tolist())

    @property
    def is_numbered(self) -> bool:
        """Whether the job itself numbered the steps."""
        return bool(self.steps - {UNMARKED_STEP}) and digested.SERVING_STEPS not in self.digest

    @cached_property
    def span_ns(self) -> tuple[int, int] | None:
        """From its first work to its last. A capture with no events has only its stamp, if that."""
        starts, ends = (self.digest.column(digested.BREAKDOWN, name) for name in ("start_ns", "end_ns"))
        if (is_timed := ~np.isnan(starts)).any():
            return int(starts[is_timed].min()), int(ends[is_timed].max())
        stamp = self.origin.captured_at_ns
        return (stamp - STAMPS_AGREE_NS, stamp) if stamp else None

    @property
    def start_ns(self) -> int:
        return self.span_ns[0] if self.span_ns else 0

    @property
    def folder(self) -> str:
        return dirname(self.origin.path)

    @property
    def facts(self) -> dict[str, str]:
        """What it states of its job, by subject, in words that follow its path in a usage error."""
        facts = {"platform": f"ran on {PLATFORMS[self.origin.platform]}"}
        if world := self.origin.world_size:
            facts["world"] = "is of a job of 1 rank" if world == 1 else f"is of a job of {world:,} ranks"
        return facts | {axis: f"has {axis.upper()}{size}" for axis, size in self.digest.hints.sizes.items()}

    @cached_property
    def kernels(self) -> frozenset[str]:
        return frozenset(self.digest.column(digested.OPERATORS, "name").tolist())

    @cached_property
    def op_ends_ns(self) -> Times:
        return np.sort(self.digest.column(digested.OPS, "end_ns").astype(np.int64))

    @property
    def op_starts_us(self) -> Times:
        return self.digest.column(digested.OPS, "start_ns").astype(np.int64) // 1000

    @property
    def step_us(self) -> float:
        return float(pd.Series(self.digest.column(digested.BREAKDOWN, "step_time_us")).mean())

    @property
    def fullness(self) -> int:
        return int(self.digest.column(digested.OPERATORS, "count").sum()) + len(self.op_ends_ns)

    def gap_ns(self, other: Self) -> int:
        """The time between the two. It is negative if they overlap, and 0 if it is unknown."""
        if not (self.span_ns and other.span_ns):
            return 0
        return max(self.span_ns[0], other.span_ns[0]) - min(self.span_ns[1], other.span_ns[1])

    def shared_kernels(self, other: Self) -> float:
        """The share of the shorter list of kernel names that the other has too."""
        fewest = min(len(self.kernels), len(other.kernels))
        return len(self.kernels & other.kernels) / fewest if fewest else 1.0

    def contradiction(self, other: Self) -> str:
        theirs = other.facts
        for subject, fact in self.facts.items():
            if theirs.get(subject, fact) != fact:
                return f"{self.origin.path} {fact}, but {other.origin.path} {theirs[subject]}"
        return ""
