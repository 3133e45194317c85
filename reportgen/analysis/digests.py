"""From a rank's raw events to its digest, and from digests back to tables."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import pandas as pd

from reportgen.analysis import (
    advisors,
    breakdown,
    communication,
    diagnosis,
    experts,
    matching,
    memory,
    overall,
    timeline,
)
from reportgen.analysis.steps import assign_steps
from reportgen.model.capture import Capture, Origin
from reportgen.model.digest import Digest, DigestGroup, pack, unpack
from reportgen.model.run import Result
from reportgen.model.schema import Tables

REDUCERS: tuple[Callable[[Capture], Result], ...] = (
    breakdown.reduce,
    matching.reduce,
    overall.reduce,
    memory.reduce,
    communication.reduce,
    advisors.reduce,
    timeline.reduce,
    diagnosis.reduce,
    experts.reduce,
)


def reduce(capture: Capture) -> Digest:
    capture = assign_steps(capture)
    results = [reducer(capture) for reducer in REDUCERS]
    return Digest(
        origin=capture.origin,
        groups=tuple(map(DigestGroup.of, capture.groups)),
        hints=capture.hints,
        warnings=(*capture.warnings, *(warning for result in results for warning in result.warnings)),
        packed=pack({name: table for result in results for name, table in result.tables.items()}),
    )


def table_of(digest: Digest, name: str) -> pd.DataFrame:
    return unpack([digest.packed[name]] if name in digest.packed else [], _empty_tables()[name])[0]


def stacked(digests: Mapping[int, Digest]) -> Tables:
    """Every table, with the rows of all ranks under a `rank` column."""
    tables = {}
    for name, empty in _empty_tables().items():
        streams = {rank: digest.packed[name] for rank, digest in digests.items() if name in digest.packed}
        tables[name], counts = unpack(streams.values(), empty)
        tables[name].insert(0, "rank", np.repeat(np.array(list(streams), np.int64), counts))
    return tables


@cache
def _empty_tables() -> Tables:
    """What a capture of nothing reduces to: each table's columns and their types."""
    nothing = Capture(origin=Origin(path=".", format="", platform="ascend"))
    return {name: table for reducer in REDUCERS for name, table in reducer(nothing).tables.items()}
