"""The rank grid at one fold level, as the script draws it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reportgen import layout as layouts
from reportgen.layout import Layout, View
from reportgen.model.run import Run
from reportgen.report.coverage import partial_ranks

LONGEST_RANK_TEXT = 80


@dataclass(frozen=True)
class Grid:
    elements: pd.DataFrame  # name, ranks, x, y, and for each type of connection the number of its group
    about: dict[str, Any]

    def marked(self, run: Run) -> "Grid":
        """With a culprit of each cell that holds one, and whether its ranks are missing or partial."""
        places = self.about["elementOf"]
        place_of = places if isinstance(places, dict) else dict(enumerate(places))

        def count(ranks: Iterable[int]) -> "pd.Series[int]":
            held = pd.Series([place_of.get(rank) for rank in ranks], dtype="Int64")
            return held.value_counts().reindex(self.elements.index, fill_value=0).astype(int)

        missing, partial = count(run.info.missing_ranks), count(partial_ranks(run))
        gap = np.select([missing == self.about["members"], missing + partial > 0], ["missing", "partial"], "")
        culprit = {place_of.get(rank): rank for rank in reversed(culprits_of(run))}
        return Grid(
            self.elements.assign(gap=gap, culprit=self.elements.index.map(culprit).astype("Int64")),
            self.about,
        )

    def without_connections(self) -> "Grid":
        """The cells alone, for a page that neither draws groups nor looks ranks up."""
        cells = self.elements.loc[:, ~self.elements.columns.str.startswith("group_")]
        return Grid(cells, self.about | {"elementOf": []})


def culprits_of(run: Run) -> list[int]:
    located = [each for each in run.findings if each.is_located and each.severity != "note"]
    return sorted({rank for finding in located for rank in finding.ranks} & set(run.info.ranks))


def grid_of(layout: Layout, view: View) -> Grid:
    elements = pd.DataFrame({"name": view.names, "x": view.x, "y": view.y, "rank": view.ranks[:, 0]})
    if view.ranks.shape[1] > 1:
        elements["ranks"] = [_short_text(ranks) for ranks in view.ranks]
    for type_, groups in view.connections.items():
        numbers = np.full(len(elements), -1)
        for column in groups.T:
            numbers[column] = np.arange(len(groups))
        elements[f"group_{type_}"] = numbers

    first_row = np.flatnonzero(view.y == 0)[np.argsort(view.x[view.y == 0])]
    bands = {axis: indices[first_row] for axis, indices in view.indices.items() if axis != "pp"}
    shards = layouts.coordinates(layout)["ep"][view.ranks]
    if (shards == shards[:, :1]).all():
        bands["ep"] = shards[first_row, 0]
    about = {
        "bands": [
            {"axis": axis.upper(), "values": values.tolist()}
            for axis, values in bands.items()
            if values.any()
        ],
        "block": len(first_row) // layout.dp,
        "stages": int(view.y.max()) + 1,
        "members": view.ranks.shape[1],
        "elementOf": view.element_of.tolist(),
        "types": {type_: layouts.GROUP_MEANINGS[type_] for type_ in view.connections},
    }
    return Grid(elements, about)


def flat_grid(ranks: list[int]) -> Grid:
    """Ranks in a row, for a job whose layout is unknown. Their places have no names."""
    elements = pd.DataFrame({"name": None, "x": range(len(ranks)), "y": 0, "rank": ranks})
    element_of = {rank: index for index, rank in enumerate(ranks)}
    return Grid(
        elements, {"bands": [], "block": 1, "stages": 1, "members": 1, "elementOf": element_of, "types": {}}
    )


def _short_text(ranks: Any) -> str:
    text = layouts.rank_text(ranks)
    return text if len(text) <= LONGEST_RANK_TEXT else text[:LONGEST_RANK_TEXT].rpartition(",")[0] + ",…"
