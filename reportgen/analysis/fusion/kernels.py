"""The splits in a profile: Split kernels, and sibling Slices that together cover one input."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from reportgen.analysis.fusion.alignment import plain_dtype
from reportgen.analysis.fusion.split import Rejected, split_dim
from reportgen.messages import Message, say

SPLIT_TYPES = ("Split", "SplitD", "SplitV", "SplitVD", "SplitV2")
SHAPES = ["input_shapes", "input_dtypes", "output_shapes"]
MOST_PIECES = 4096

Shape = tuple[int, ...]


class Cut(NamedTuple):
    dtype: str
    shape: Shape
    dim: int
    extents: Shape


@dataclass(frozen=True)
class Profiled:
    """A split, with its kernels added up over ranks and steps."""

    name: str
    cut: Cut | Message  # or why these kernels are no valid split
    inferred: bool
    kernels: int
    total_us: float
    ranks: int


def profiled_splits(operators: pd.DataFrame) -> list[Profiled]:
    rows = operators[operators["type"].isin([*SPLIT_TYPES, "Slice"])]
    rows = rows.fillna(dict.fromkeys(["name", *SHAPES], ""))
    is_slice = rows["type"] == "Slice"
    return [*_recorded(rows[~is_slice]), *_inferred(rows[is_slice])] if len(rows) else []


def _recorded(rows: pd.DataFrame) -> list[Profiled]:
    codes, cells = _distinct(rows)
    return _merged(rows, codes, [_recorded_cut(*each) for each in cells], inferred=False)


def _inferred(rows: pd.DataFrame) -> list[Profiled]:
    codes, cells = _distinct(rows)
    slices = [_slice(*each) for each in cells]
    wholes = list(dict.fromkeys(each._replace(extents=()) for each in slices if each))
    numbers = {whole: number for number, whole in enumerate(wholes)}
    facts = [
        (numbers[s._replace(extents=())], s.extents[0], s.shape[s.dim]) if s else (-1, 0, 0) for s in slices
    ]
    whole, extent, length = np.array(facts, np.int64).reshape(-1, 3)[codes].T
    sums = {"count": "sum", "total_us": "sum"}
    pairs = (
        rows.assign(whole=whole, extent=extent, length=length)[whole >= 0]
        .groupby(["rank", "whole", "length", "name", "extent"], as_index=False)
        .agg(sums | {"first_ns": "min"})
        .sort_values(["rank", "whole", "first_ns"], ignore_index=True)
    )
    siblings = pairs.groupby(["rank", "whole", "length"], as_index=False).agg(
        sums | {"extent": "sum", "name": "size"}
    )
    siblings["stop"] = siblings["name"].cumsum()
    siblings["times"] = times = siblings["length"] // siblings["extent"]
    repeats = (siblings["name"] == 1) & (siblings["count"] % times.clip(lower=1) == 0)
    siblings = siblings[(times * siblings["extent"] == siblings["length"]) & ((times == 1) | repeats)]
    extents = pairs["extent"].tolist()
    columns = (siblings[column].tolist() for column in ("whole", "name", "stop", "times"))
    cuts: list[Cut | Message] = [
        _within_bounds(wholes[number]._replace(extents=tuple(extents[stop - size : stop]) * repeated))
        for number, size, stop, repeated in zip(*columns, strict=True)
    ]
    return _merged(siblings.assign(type="Slice"), np.arange(len(cuts)), cuts, inferred=True)


def _distinct(rows: pd.DataFrame) -> tuple[np.ndarray, list[tuple[str, str, str]]]:
    """Each row's number among the distinct shapes, so that every shape is parsed once for all ranks."""
    codes = rows.groupby(SHAPES, sort=False).ngroup().to_numpy(np.int64)
    firsts = rows[SHAPES].iloc[np.unique(codes, return_index=True)[1]]
    return codes, list(zip(*(firsts[column].tolist() for column in SHAPES), strict=True))


def _merged(
    rows: pd.DataFrame, codes: np.ndarray, cuts: list[Cut | Message], inferred: bool
) -> list[Profiled]:
    numbers = {cut: number for number, cut in enumerate(dict.fromkeys(cuts))}
    by_cut = rows.groupby(np.array([numbers[cut] for cut in cuts], np.int64)[codes])
    totals = by_cut.agg({"type": "first", "count": "sum", "total_us": "sum", "rank": "nunique"})
    return [
        Profiled(name, cut, inferred, kernels, total_us, ranks)
        for cut, (name, kernels, total_us, ranks) in zip(numbers, totals.itertuples(index=False), strict=True)
    ]


def _recorded_cut(inputs: str, dtypes: str, outputs: str) -> Cut | Message:
    shapes, pieces = _shapes(inputs), _shapes(outputs)
    if not any(shapes) or not all(pieces):
        return say("its shapes are not recorded: profile at Level1 or above, with record_shapes=True")
    elements = sum(map(math.prod, pieces))
    for position, shape in enumerate(shapes):
        if len(shape) == len(pieces[0]) and math.prod(shape) == elements:
            try:
                dim = split_dim(shape, pieces)
            except Rejected as error:
                return say("{shapes}: {reason}", shapes=inputs, reason=error.message)
            return _within_bounds(Cut(_dtype(dtypes, position), shape, dim, tuple(p[dim] for p in pieces)))
    return say("{shapes}: no input has the dimensions and the elements of the outputs", shapes=inputs)


def _slice(inputs: str, dtypes: str, outputs: str) -> Cut | None:
    shape, piece = _shapes(inputs)[0], _shapes(outputs)[0]
    if len(shape) != len(piece):
        return None
    dims = [dim for dim in range(len(shape)) if shape[dim] != piece[dim]]
    is_piece = len(dims) == 1 and 0 < piece[dims[0]] < shape[dims[0]]
    return Cut(_dtype(dtypes, 0), shape, dims[0], (piece[dims[0]],)) if is_piece else None


def _within_bounds(cut: Cut) -> Cut | Message:
    return cut if len(cut.extents) <= MOST_PIECES else say("it has over {most:,} pieces", most=MOST_PIECES)


def _shapes(cell: str) -> list[Shape]:
    """A scalar, and a shape that is unknown or malformed, have no dimensions."""
    tensors = re.sub(r'["\s]', "", cell).split(";")
    return [
        tuple(map(int, each.split(","))) if re.fullmatch(r"\d{1,15}(,\d{1,15})*", each) else ()
        for each in tensors
    ]


def _dtype(cell: str, position: int) -> str:
    dtypes = cell.replace('"', "").split(";")
    return plain_dtype(dtypes[position]) if position < len(dtypes) else ""
