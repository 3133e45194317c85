"""From a rank's raw events to its digest, and from digests back to tables."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd

from reportgen.analysis import ANALYSES
from reportgen.analysis.groups import own_group_ids
from reportgen.analysis.steps import assign_steps
from reportgen.model.capture import Capture, Origin
from reportgen.model.digest import Digest, DigestGroup, pack, unpack
from reportgen.model.run import Result
from reportgen.model.schema import Tables


def reduce(capture: Capture) -> Digest:
    results = _results(capture)
    return Digest(
        origin=capture.origin,
        groups=tuple(map(DigestGroup.of, capture.groups)),
        hints=capture.hints,
        warnings=(*capture.warnings, *(each for result in results for each in result.warnings)),
        packed=pack({name: table for result in results for name, table in result.tables.items()}),
    )


def table_of(digest: Digest, name: str) -> pd.DataFrame:
    return unpack([digest.packed[name]] if name in digest.packed else [], _empty_tables()[name])[0]


def stacked(digests: Mapping[int, Digest]) -> Tables:
    """Every table, with the rows of all ranks under a `rank` column."""
    tables, own_ids = {}, own_group_ids(digests)
    for name, empty in _empty_tables().items():
        streams = {rank: digest.packed[name] for rank, digest in digests.items() if name in digest.packed}
        tables[name], counts = unpack(streams.values(), empty)
        tables[name].insert(0, "rank", np.repeat(np.array(list(streams), np.int64), counts))
        if own_ids and "group" in empty:
            tables[name] = _with_own_groups(tables[name], own_ids)
    return tables


def _results(capture: Capture) -> list[Result]:
    stepped = assign_steps(capture)
    return [analysis.reduce(stepped) for analysis in ANALYSES if analysis.reduce]


def _with_own_groups(table: pd.DataFrame, own_ids: Mapping[tuple[int, str], str]) -> pd.DataFrame:
    own = pd.Series(own_ids).reindex(pd.MultiIndex.from_frame(table[["rank", "group"]]))
    return table.assign(group=own.set_axis(table.index).fillna(table["group"]))


@cache
def _empty_tables() -> Tables:
    """What a capture of nothing reduces to: each table's columns and their types."""
    nothing = Capture(origin=Origin(path=".", format="", platform="ascend"))
    return {name: table for result in _results(nothing) for name, table in result.tables.items()}
