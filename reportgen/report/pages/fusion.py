"""The ways to schedule each Split, and its graph under each."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from reportgen.messages import say, verbatim
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report.page import Absent, Page

MOST_REJECTED, MOST_PIECES, MOST_TERMS = 100, 512, 6
SOURCES = {"kernel": say("Split kernel"), "inferred": say("inferred"), "dump": say("graph dump")}
NEEDS = say(
    "Split or Slice kernels with their shapes, which Level0 does not record, "
    "or an AutoFuse graph dump (py_code_*.py)"
)


def page(run: Run) -> Page | Absent:
    splits, rejected = run.get(results.SPLITS), run.get(results.REJECTED_SPLITS)
    if splits is None and rejected is None:
        return Absent(say("Fusion"), NEEDS)
    data, shown = {}, []
    if splits is not None and results.SPLIT_GRAPHS in run:
        boxes = run[results.SPLIT_GRAPHS]
        drawn = splits[splits["split"].isin(boxes["split"])]
        shown = [_view(row, boxes[boxes["split"] == row["split"]]) for row in _records(drawn)]
        data["splits"] = drawn[["split", "name", "dtype", "dim", "preferred", "kernels", "total_us"]].assign(
            **{column: [each[column] for each in shown] for column in ("origin", "cut", "verdict")}
        )
        data["pieces"] = pd.concat([_pieces(each) for each in shown])
    if rejected is not None:
        data["rejected"] = rejected.head(MOST_REJECTED)
    context = {
        "splits": shown,
        "has_chains": results.CHAINS in run,
        "count": 0 if splits is None else len(splits),
        "rejected": 0 if rejected is None else len(rejected),
    }
    return Page("fusion", say("Fusion"), context=context, data=data)


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _view(split: dict[str, Any], boxes: pd.DataFrame) -> dict[str, Any]:
    if split["score"] is not None:
        verdict = verbatim(f"{split['score']:+d}".replace("-", "−"))
    elif split["depends_on"]:
        verdict = say("depends on {symbols}", symbols=split["depends_on"])
    else:
        verdict = say("one case") if len(split["cases"]) == 1 else say("no score")
    return split | {
        "origin": SOURCES[split["source"]],
        "cut": _sum_text(split["extents"]),
        "grouping": _sum_text([str(size) for size in split["group_sizes"]]),
        "verdict": verdict,
        "graphs": {view: _records(rows) for view, rows in boxes.groupby("view", sort=False)},
    }


def _sum_text(parts: Sequence[str]) -> str:
    """A short sum, such as 256 + 128 + 128 or 24 × 1."""
    terms = []
    for part, run in groupby(parts):
        times, term = len(list(run)), f"({part})" if " " in part else part
        terms += [f"{times} × {term}"] if times > 3 else [term] * times
    return " + ".join(terms if len(terms) <= MOST_TERMS else [*terms[: MOST_TERMS - 2], "…", terms[-1]])


def _pieces(split: dict[str, Any]) -> pd.DataFrame:
    sizes = np.asarray(split["group_sizes"], np.int64)
    groups = np.repeat(np.arange(len(sizes)), sizes) if len(sizes) else None
    pieces = pd.DataFrame({"extent": split["extents"], "offset": split["offsets"], "group": groups})
    return (
        pieces.assign(piece=pieces.index, split=split["split"]).astype({"group": "Int64"}).head(MOST_PIECES)
    )
