"""Ranks as mixed-radix numbers: the axes of each algorithm, and arithmetic on them."""

from collections.abc import Collection
from math import prod

import numpy as np
from numpy.typing import NDArray

from reportgen.layout.config import CLASSIC, MEGATRON_PP_DP, MINDIE, VLLM, Layout

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

Axes = dict[str, int]
"""Axis name to size, fastest first. The parts of a split axis are named like `cp.ring`."""


def dense_axes(layout: Layout) -> Axes:
    """The axes through which dense layers read a rank."""
    if layout.algorithm in (MEGATRON_PP_DP, VLLM):
        return {"tp": layout.tp, "cp": layout.cp, "pp": layout.pp, "dp": layout.dp}
    return {"tp": layout.tp, "cp": layout.cp, "dp": layout.dp, "pp": layout.pp}


def expert_axes(layout: Layout) -> Axes:
    """The axes through which expert layers read a rank; the replica axis takes the size that is left."""
    classic = layout.experts == CLASSIC
    if layout.algorithm == VLLM:
        order = "tp pp inner edp"
    elif layout.algorithm == MINDIE:
        order = "moe_tp ep pp edp"
    elif layout.algorithm == MEGATRON_PP_DP:
        order = "moe_tp cp pp ep edp" if classic else "moe_tp ep pp edp"
    else:
        order = "moe_tp cp ep edp pp" if classic else "moe_tp ep edp pp"
    sizes = vars(layout) | {"inner": max(layout.ep // layout.tp, 1), "edp": 1}
    axes = {name: sizes[name] for name in order.split()}
    return axes | {"edp": layout.world // prod(axes.values())}


def split(axes: Axes, axis: str, fast: str, fast_size: int, slow: str) -> Axes:
    """Replace `axis` by its parts `axis.fast` and `axis.slow`."""
    parts = {f"{axis}.{fast}": fast_size, f"{axis}.{slow}": axes[axis] // fast_size}
    result: Axes = {}
    for name, size in axes.items():
        result |= parts if name == axis else {name: size}
    return result


def strides(axes: Axes) -> dict[str, int]:
    """The distance between neighbours along each axis."""
    result, stride = {}, 1
    for name, size in axes.items():
        result[name] = stride
        stride *= size
    return result


def digits(axes: Axes) -> dict[str, Ints]:
    """Every number's index along each axis."""
    numbers = np.arange(prod(axes.values()), dtype=np.int64)
    return {name: numbers // stride % axes[name] for name, stride in strides(axes).items()}


def partition(axes: Axes, varying: Collection[str]) -> Ints:
    """The sets of numbers that differ only along `varying`, one ascending row each, by first member."""
    names = list(reversed(axes))
    grid = np.arange(prod(axes.values()), dtype=np.int64).reshape([axes[name] for name in names])
    varying_last = sorted(range(len(names)), key=lambda position: names[position] in varying)
    return grid.transpose(varying_last).reshape(-1, prod(axes[name] for name in varying))


def coordinates(layout: Layout) -> dict[str, Ints]:
    """Each rank's tp, cp, dp and pp index, its expert shard `ep` and its expert replica `edp`."""
    dense, expert = digits(dense_axes(layout)), digits(expert_axes(layout))
    if layout.algorithm == VLLM:
        expert["ep"] = (expert["tp"] + layout.tp * expert["inner"]) % layout.ep
    return {axis: dense[axis] for axis in ("tp", "cp", "dp", "pp")} | {
        "ep": expert["ep"],
        "edp": expert["edp"],
    }
