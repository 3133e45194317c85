"""The communication groups of a layout: each type is a list of axes, some of which vary."""

from dataclasses import dataclass

from reportgen.layout.axes import Axes, Ints, dense_axes, expert_axes, partition, split
from reportgen.layout.config import CLASSIC, HYBRID, HYBRIDS, MINDIE, MINDSPEED, RING, VLLM, Layout


@dataclass(frozen=True)
class Grouping:
    """One type of group: the ranks that differ only along the `varying` ones of `axes`."""

    axes: Axes
    varying: tuple[str, ...]

    def members(self) -> Ints:
        """Every group, as rows of ranks."""
        return partition(self.axes, self.varying)


def groups(layout: Layout) -> dict[str, Ints]:
    """Every type's groups, as an array of group × member."""
    return {kind: grouping.members() for kind, grouping in groupings(layout).items()}


def groupings(layout: Layout) -> dict[str, Grouping]:
    """The definition of every type of group that the layout has."""
    return _dense(layout) | _expert(layout) | _context_parts(layout) | _tensor_parts(layout)


def _along(axes: Axes, **varying: str) -> dict[str, Grouping]:
    return {kind: Grouping(axes, tuple(names.split())) for kind, names in varying.items()}


def _dense(layout: Layout) -> dict[str, Grouping]:
    axes = dense_axes(layout)
    basic = _along(axes, tp="tp", dp="dp", pp="pp")
    if layout.algorithm in (MINDIE, VLLM):
        return basic
    return basic | _along(
        axes, cp="cp", dp_cp="dp cp", tp_cp="tp cp", tp_dp="tp dp", tp_dp_cp="tp dp cp", mp="tp pp"
    )


def _expert(layout: Layout) -> dict[str, Grouping]:
    axes = expert_axes(layout)
    if layout.algorithm == VLLM:
        return _along(axes, exp="tp inner") if layout.ep > 1 else {}
    if layout.algorithm == MINDIE:
        return _along(axes, exp="ep", moe_tp="moe_tp")
    common = _along(axes, exp="ep", tp_exp="moe_tp ep", mp_exp="moe_tp ep pp", dp_modulo_exp="edp")
    if layout.experts == CLASSIC:
        return common | _along(axes, dp_modulo_exp_cp="edp cp")
    if layout.algorithm == MINDSPEED:
        return common | _along(axes, moe_tp="moe_tp", dp_modulo_exp_cp="edp")
    return common | _along(axes, moe_tp="moe_tp")


def _context_parts(layout: Layout) -> dict[str, Grouping]:
    axes, ring, parts = dense_axes(layout), "cp", {}
    if layout.cp_algo in HYBRIDS:
        axes, ring = split(axes, "cp", "ulysses", layout.ulysses, "ring"), "cp.ring"
        parts = _along(axes, cp_ulysses="cp.ulysses", cp_ring=ring)
    if layout.cp_algo in (RING, HYBRID) and not layout.tp2d:
        parts |= _along(split(axes, ring, "window", layout.window, "rest"), cp_ring_intra=f"{ring}.window")
    return parts


def _tensor_parts(layout: Layout) -> dict[str, Grouping]:
    if not layout.tp2d:
        return {}
    first, second = (split(dense_axes(layout), "tp", "x", size, "y") for size in layout.tp2d)
    return _along(first, nd1_dim1="tp.x", nd1_dim2="tp.y") | _along(second, nd2_dim1="tp.x", nd2_dim2="tp.y")
