"""Shapes that run far below the rate that the same device reaches on comparable shapes."""

import re
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import DEVICE_KERNELS, Case
from reportgen.analysis.diagnosis.prices import Option
from reportgen.analysis.diagnosis.tuning.gains import (
    MOST_FINDINGS,
    gain_of,
    in_a_step,
    name_shapes,
    on_ranks,
    why_not_checkable,
    with_gain,
    without_stragglers,
)
from reportgen.analysis.instances import costliest_kernel
from reportgen.analysis.model_facts import vocabulary
from reportgen.analysis.rules import Detected, Detection, NotCheckable, rule
from reportgen.messages import Message, listed, say
from reportgen.model.tables import assembled, results
from reportgen.plan.actions.shape_forms import padding, tuning

SHAPE = list(results.SHAPE)
MOST_SHAPES = 200
SHORTEST_US = 20
"""The time of a shorter call is mostly its start-up."""
FAR_BELOW = 0.55
"""Of the median rate of comparable shapes."""
INTENSITY_FACTOR, SIZE_FACTOR = 2, 4
"""Comparable shapes have at most this many times the FLOPs per byte, and per call. More of either is easier."""
TILE_ELEMENTS = 128 * 128

Cause = Literal["precision", "tiles", "dimension", "memory", "library"]


class Reason(NamedTuple):
    """What probably limits a shape."""

    cause: Cause
    extent: int = 0  # of the dimension that is not aligned


class Words(NamedTuple):
    label: Message  # for the table
    evidence: Message
    remedy: Message


@rule("inefficient-kernel", say("inefficient shapes"), needs=[DEVICE_KERNELS])
def inefficient_kernel(case: Case) -> Detected:
    work = without_stragglers(case.job[assembled.KERNEL_WORK], case)
    work = work[work["family"].isin(("matmul", "convolution"))]
    # The time of a GEMM that is fused with a collective includes the transfer, so its rate says nothing of its shape.
    work = work[~work["communicates"]]
    work = work.assign(flops=work["flops"].where(work["bytes"].notna()))
    yield NotCheckable(why_not_checkable(work, "flops", say("GEMMs and convolutions")))
    if (work := work.dropna(subset="flops")).empty:
        return
    measures = ["count", "total_us", "flops", "bytes", "math_us", "load_us"]
    shapes = work.groupby(SHAPE)[measures].sum().join(work.groupby(SHAPE)["output_elements"].max())
    shapes = (
        shapes[shapes["total_us"] > SHORTEST_US * shapes["count"]]
        .nlargest(MOST_SHAPES, "total_us")
        .reset_index()
    )
    if (slow := _far_below_comparable(shapes)).empty:
        return
    cores = next(iter(case.job.origins.values())).cores or 0
    slow["reason"] = pd.Series([_reason(shape, cores) for _, shape in slow.iterrows()], slow.index, object)
    rows = work.merge(slow[[*SHAPE, "like", "comparable_rate", "reason"]])
    rows["gain_us"] = (rows["total_us"] - rows["flops"] / rows["comparable_rate"]).clip(lower=0)
    by_shape = rows.groupby(SHAPE)
    for shape in by_shape["gain_us"].sum().nlargest(MOST_FINDINGS).index:
        own = by_shape.get_group(shape)
        detection = _detection(case, own)
        if (option := _option(case, own, detection)) is not None:
            case.options.append(option)
        yield from with_gain(case, own, replace(detection, action=option.action if option else None))
    gains = rows.groupby(["rank", *SHAPE, "like"], as_index=False).agg({"gain_us": "sum", "reason": "first"})
    gains["gain_us"] /= case.step_count
    labels = gains.pop("reason").map(lambda reason: _words(reason).label)
    case.tables[results.KERNEL_GAINS] = results.KERNEL_GAINS.table(gains).assign(reason=labels)


def _option(case: Case, rows: pd.DataFrame, seen: Detection) -> Option | None:
    """A GEMM in FP32 has its own actions, and one with too few tiles has none but a larger batch."""
    first, gain = rows.iloc[0], gain_of(case, case.scenario, rows)
    reason, shapes = first["reason"], _operands(first["input_shapes"])
    if gain is None or reason.cause in ("precision", "tiles"):
        return None
    if reason.cause == "dimension":
        action, advice = "pad-shape", padding(reason.extent, seen.title, seen.detail)
    else:
        action = "tune-kernel"
        advice = tuning(shapes, first["family"], case.job.platform, seen.title, seen.detail)
    return Option(
        action,
        f"{first['operator']} {first['input_shapes']}",
        advice,
        seen.link,
        tuple(case.stages.index[case.stages.isin(case.stages[rows["rank"].unique()])].tolist()),
        lambda base: replace(base, work=base.work * gain.work_kept),
        is_advised=all(each.action != "tune-kernel" for each in case.options) or action == "pad-shape",
    )


def _far_below_comparable(shapes: pd.DataFrame) -> pd.DataFrame:
    """The shapes that are far below comparable ones, each with the quicker of those that is nearest in size."""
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
        is_comparable = (kind == kind[row]) & (precision == precision[row]) & (np.arange(len(shapes)) != row)
        is_comparable &= (intensity <= INTENSITY_FACTOR * intensity[row]) & (size <= SIZE_FACTOR * size[row])
        is_comparable &= (intensity >= intensity[row] / INTENSITY_FACTOR**2) & (
            size >= size[row] / SIZE_FACTOR**4
        )
        if is_comparable.any() and rate[row] < FAR_BELOW * np.median(rate[is_comparable]):
            quicker = np.flatnonzero(is_comparable & (FAR_BELOW * rate > rate[row]))
            found[row] = max(
                quicker, key=lambda other: (-round(abs(np.log2(size[other] / size[row]))), -rate[other])
            )
    nearest = list(found.values())
    return shapes.iloc[list(found)].assign(
        like=shapes["input_shapes"].to_numpy()[nearest], comparable_rate=rate[nearest]
    )


def _reason(shape: "pd.Series[Any]", cores: int) -> Reason:
    extents = [int(each) for each in re.findall(r"\d+", shape["input_shapes"])]
    if shape["precision"] == "fp32" and shape["family"] == "matmul":
        return Reason("precision")
    if shape["output_elements"] < cores * TILE_ELEMENTS:
        return Reason("tiles")
    if shape["family"] == "matmul" and (odd := [each for each in extents if each % 16 and each > 64]):
        return Reason("dimension", odd[0])
    if shape["load_us"] > max(shape["math_us"], shape["total_us"] / 2):
        return Reason("memory")
    return Reason("library")


def _words(reason: Reason) -> Words:
    other_layout = say("Try the other memory layout of its operands, or split its longest dimension.")
    words: dict[Cause, Words] = {
        "precision": Words(
            say("32-bit arithmetic"),
            say("It is probably limited by 32-bit arithmetic."),
            say("Run it in 16 bits."),
        ),
        "tiles": Words(
            say("too few tiles for the cores"),
            say("It probably has too few tiles to fill the cores."),
            say("Give it more work at once: a larger batch, or several such calls as one."),
        ),
        "dimension": Words(
            say("a dimension of {extent:,}, which is no multiple of 16", extent=reason.extent),
            say(
                "It is probably limited by a dimension of {extent:,}, which is no multiple of 16.",
                extent=reason.extent,
            ),
            say("Pad that dimension to a multiple of 128."),
        ),
        "memory": Words(
            say("loads from memory"), say("It is probably limited by loads from memory."), other_layout
        ),
        "library": Words(
            say("the library's choice of kernel"),
            say("It is probably limited by the library's choice of kernel."),
            other_layout,
        ),
    }
    return words[reason.cause]


def _detection(case: Case, rows: pd.DataFrame) -> Detection:
    first, (ranks, where) = rows.iloc[0], on_ranks(case, rows)
    words, shapes, is_gemm = (
        _words(first["reason"]),
        _operands(first["input_shapes"]),
        first["family"] == "matmul",
    )
    kernel = say("GEMM") if is_gemm else say("convolution")
    if is_gemm and str(vocabulary(case.job)) in re.findall(r"\d+", first["input_shapes"]):
        kernel = say("GEMM of the LM head")
    return Detection(
        ranks=ranks,
        title=say(
            "A {kernel} on {shapes} is slower than comparable shapes on {ranks}.",
            kernel=kernel,
            shapes=shapes,
            ranks=where,
        )
        if where
        else say("A {kernel} on {shapes} is slower than comparable shapes.", kernel=kernel, shapes=shapes),
        detail=say(
            "This {operator} reaches {rate:,.3g} TFLOPS, against {other_rate:,.3g} TFLOPS on {shapes}.",
            operator=first["operator"],
            rate=rows["flops"].sum() / rows["total_us"].sum() / 1e6,
            other_rate=first["comparable_rate"] / 1e6,
            shapes=_operands(first["like"]),
        ),
        evidence=(
            say(
                "It takes {call} per call, and {time} per step.",
                call=units.duration(rows["total_us"].sum() / rows["count"].sum()),
                time=units.duration(in_a_step(case, rows)),
            ),
            words.evidence,
        ),
        remedy=words.remedy,
        fix=say("GEMM tuned") if is_gemm else say("convolution tuned"),
        link=f"#kernels?rank={first['rank']}&show=shapes",
        instance=costliest_kernel(case.job, rows),
    )


def _operands(shapes: str) -> Message:
    """The last two inputs that have several dimensions."""
    names = [name_shapes([shape]) for shape in shapes.split(";") if "," in shape][-2:]
    return say("{one} and {other}", one=names[0], other=names[1]) if names[1:] else listed(names)
