"""Iterations and spans while they are gathered, in ticks."""

from collections import Counter
from dataclasses import dataclass, field

import pandas as pd

from reportgen.model.schema import Schema
from reportgen.model.step_trace import ITERATIONS, SPANS
from reportgen.readers.step_trace.dropped import Dropped


@dataclass(slots=True)
class Span:
    kind: str
    start: int
    end: int | None = None
    model: int | None = None
    iteration: int | None = None


@dataclass(slots=True)
class Iteration:
    model: int
    start: int
    end: int = 0
    iteration: int = 0
    fp: int | None = None
    bp: int | None = None
    kind: str = "graph"
    spans: list[Span] = field(default_factory=list)


@dataclass
class Rows:
    iterations: list[Iteration] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    dropped: Counter[Dropped] = field(default_factory=Counter)

    def __len__(self) -> int:
        return len(self.iterations)

    def add(self, row: Iteration) -> None:
        if row.end <= row.start:
            self.dropped[Dropped.BACKWARD] += 1
            return
        for span in row.spans:
            span.model, span.iteration = row.model, row.iteration
        self.iterations.append(row)
        self.spans += row.spans

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return (
            _table(ITERATIONS, sorted(self.iterations, key=lambda row: (row.end, row.model))),
            _table(SPANS, sorted(self.spans, key=lambda span: span.start)),
        )


def _table(schema: Schema, rows: list[Iteration] | list[Span]) -> pd.DataFrame:
    return schema.table({name: [getattr(row, name) for row in rows] for name in schema.dtypes})
