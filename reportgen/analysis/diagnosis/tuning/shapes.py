"""Shapes that run far below the rate that the same device reaches on like work."""

import re
from typing import Any

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Answer, Case, State
from reportgen.analysis.diagnosis.tuning.gains import (
    MOST_FINDINGS,
    doubt_of_clean,
    in_a_step,
    on_ranks,
    step_gain_us,
    without_slow_ranks,
)
from reportgen.model import kinds
from reportgen.model.run import Finding
from reportgen.model.tables import assembled, results

SHAPE = list(results.SHAPE)
MOST_SHAPES = 200
SHORTEST_US = 20
FAR_BELOW = 0.55
"""Of the usual rate among its likes."""
LIKE_INTENSITY, LIKE_SIZE = 2, 4
"""A like does at most this many times the operations for each byte, and for each call. More of either is easier."""
TILE_ELEMENTS = 128 * 128
COMMUNICATES = r"(?i)all_?gather|all_?reduce|reduce_?scatter|all_?to_?all"
"""The time of a matmul that is fused with a collective includes the transfer, so its rate says nothing of its shape."""
REMEDIES = {
    "32-bit": "Run it in 16 bits, or allow TF32.",
    "too few tiles": "Give it more work at once: a larger batch, or several such calls as one.",
    "a dimension": "Pad that dimension to a multiple of 128.",
}
"""By how the reason begins."""
OTHER_REMEDY = "Try the other memory layout of its operands, or split its longest dimension."


def ask(case: Case, state: State) -> Answer:
    work = without_slow_ranks(case.job[assembled.KERNEL_WORK], state)
    work = work[work["family"].isin(("matmul", "convolution"))]
    work = work[~work["operator"].str.contains(COMMUNICATES)]
    work = work.assign(flops=work["flops"].where(work["bytes"].notna()))
    doubt = doubt_of_clean(work, "flops", "matmuls and convolutions")
    if (work := work.dropna(subset="flops")).empty:
        return Answer(not_checkable=doubt)
    measures = ["count", "total_us", "flops", "bytes", "math_us", "load_us"]
    shapes = work.groupby(SHAPE)[measures].sum().join(work.groupby(SHAPE)["output_elements"].max())
    shapes = (
        shapes[shapes["total_us"] > SHORTEST_US * shapes["count"]]
        .nlargest(MOST_SHAPES, "total_us")
        .reset_index()
    )
    if (slow := _with_likes(shapes)).empty:
        return Answer(not_checkable=doubt)
    cores = next(iter(case.job.origins.values())).cores or 0
    slow["reason"] = [_reason(shape, cores) for _, shape in slow.iterrows()]
    rows = work.merge(slow[[*SHAPE, "like", "like_rate", "reason"]])
    rows["gain_us"] = (rows["total_us"] - rows["flops"] / rows["like_rate"]).clip(lower=0)
    by_shape, findings = rows.groupby(SHAPE), []
    for shape in by_shape["gain_us"].sum().nlargest(MOST_FINDINGS).index:
        own = by_shape.get_group(shape)
        if case.matters(worth_us := step_gain_us(case, state, own)):
            findings.append(_finding(case, own, worth_us))
    gains = rows.groupby(["rank", *SHAPE, "like", "reason"], as_index=False)[["gain_us"]].sum()
    gains["gain_us"] /= case.step_count
    tables = {results.KERNEL_GAINS: results.KERNEL_GAINS.table(gains)}
    return Answer(tuple(findings), tables=tables, not_checkable=doubt)


def _with_likes(shapes: pd.DataFrame) -> pd.DataFrame:
    """The shapes that are far below their likes, each with the quicker like that is nearest in size."""
    rate, size, intensity = (
        (shapes["flops"] / shapes[other]).to_numpy() for other in ("total_us", "count", "bytes")
    )
    # Convolutions have other algorithms in each direction. 32 bits are compared with 16 where most work has 16.
    kind = shapes["operator"].where(shapes["family"] == "convolution", "matmul").to_numpy(object)
    precision = shapes["precision"].to_numpy(object)
    if shapes["flops"][precision == "fp16"].sum() > shapes["flops"].sum() / 2:
        precision = np.where(precision == "fp32", "fp16", precision)
    found = {}
    for row in range(len(shapes)):
        is_like = (kind == kind[row]) & (precision == precision[row]) & (np.arange(len(shapes)) != row)
        is_like &= (intensity <= LIKE_INTENSITY * intensity[row]) & (size <= LIKE_SIZE * size[row])
        is_like &= (intensity >= intensity[row] / LIKE_INTENSITY**2) & (size >= size[row] / LIKE_SIZE**4)
        if is_like.any() and rate[row] < FAR_BELOW * np.median(rate[is_like]):
            quicker = np.flatnonzero(is_like & (FAR_BELOW * rate > rate[row]))
            found[row] = max(
                quicker, key=lambda other: (-round(abs(np.log2(size[other] / size[row]))), -rate[other])
            )
    likes = list(found.values())
    return shapes.iloc[list(found)].assign(
        like=shapes["input_shapes"].to_numpy()[likes], like_rate=rate[likes]
    )


def _reason(shape: "pd.Series[Any]", cores: int) -> str:
    extents = [int(each) for each in re.findall(r"\d+", shape["input_shapes"])]
    if shape["precision"] == "fp32" and shape["family"] == "matmul":
        return "32-bit arithmetic"
    if shape["output_elements"] < cores * TILE_ELEMENTS:
        return "too few tiles for the cores"
    if shape["family"] == "matmul" and (odd := [each for each in extents if each % 16 and each > 64]):
        return f"a dimension of {odd[0]:,}, which is no multiple of 16"
    if shape["load_us"] > max(shape["math_us"], shape["total_us"] / 2):
        return "loads from memory"
    return "the library's choice of kernel"


def _finding(case: Case, rows: pd.DataFrame, worth_us: float) -> Finding:
    first, (ranks, where) = rows.iloc[0], on_ranks(case, rows)
    rate, like = (
        f"{each / 1e6:,.3g} TFLOPS"
        for each in (rows["flops"].sum() / rows["total_us"].sum(), first["like_rate"])
    )
    call = units.duration(rows["total_us"].sum() / rows["count"].sum())
    return case.finding(
        worth_us,
        kind=kinds.INEFFICIENT_KERNEL.name,
        ranks=ranks,
        title=f"A {first['family']} on {_shown(first['input_shapes'])} is slower than similar ones{where}.",
        detail=f"This {first['operator']} reaches {rate}, "
        f"where {_shown(first['like'])} reaches {like}. " + case.outcome("At that rate", worth_us),
        evidence=(
            f"It takes {call} a call, and {units.duration(in_a_step(case, rows))} a step.",
            f"It is probably held back by {first['reason']}.",
        ),
        remedy=next(
            (remedy for start, remedy in REMEDIES.items() if first["reason"].startswith(start)), OTHER_REMEDY
        ),
        link=f"#kernels?rank={first['rank']}&show=shapes",
    )


def _shown(shapes: str) -> str:
    return " and ".join([shape for shape in shapes.split(";") if "," in shape][-2:]).replace(",", "×")
