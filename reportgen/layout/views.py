"""The rank grid at each fold level: its elements, their places and the groups drawn between them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType

import numpy as np

from reportgen.layout.axes import Axes, Ints, dense_axes, digits, partition
from reportgen.layout.config import FOLDED, VLLM, Layout, LayoutError
from reportgen.layout.groups import Grouping, groupings

FULL_VIEW, TENSOR_VIEW, STAGE_VIEW, REPLICA_VIEW = "ep-dp-pp-cp-tp", "ep-dp-pp-cp", "ep-dp-pp", "ep-dp"

SHOWN_AXES: Mapping[str, tuple[str, ...]] = MappingProxyType(
    {
        FULL_VIEW: ("dp", "pp", "cp", "tp"),
        TENSOR_VIEW: ("dp", "pp", "cp"),
        STAGE_VIEW: ("dp", "pp"),
        REPLICA_VIEW: ("dp",),
    }
)

_NEED_EXPERTS = ("exp", "tp_exp", "mp_exp", "dp_modulo_exp", "dp_modulo_exp_cp")


@dataclass(frozen=True, eq=False)
class View:
    """A layout with some axes folded away, so that one element stands for one or more ranks."""

    layout: Layout
    name: str
    axes: Axes  # the dense axes, the folded ones with size 1
    indices: dict[str, Ints]  # shown axis -> index by element
    x: Ints
    y: Ints
    ranks: Ints  # element × member
    element_of: Ints  # by rank

    def name_of(self, element: int) -> str:
        """An element's name, such as "dp1-pp0"."""
        parts = [f"{axis}{index[element]}" for axis, index in self.indices.items() if self.axes[axis] > 1]
        return "-".join(parts) or "all"

    @cached_property
    def names(self) -> list[str]:
        """Every element's name."""
        return [self.name_of(element) for element in range(len(self.ranks))]

    @cached_property
    def connections(self) -> dict[str, Ints]:
        """The groups worth drawing, as rows of elements; a row shorter than the rest repeats its last."""
        rows = {
            kind: _distinct_rows(self.element_of[grouping.members()])
            for kind, grouping in groupings(self.layout).items()
            if _is_drawn(self.layout, kind, grouping) and _survives_folding(self, kind, grouping)
        }
        return {kind: elements for kind, elements in rows.items() if len(elements)}


def view(layout: Layout, name: str) -> View:
    """The layout at the fold level called `name`."""
    if name not in SHOWN_AXES:
        raise LayoutError("view", f"{name!r} is not one of {', '.join(SHOWN_AXES)}")
    dense, shown = dense_axes(layout), SHOWN_AXES[name]
    axes = {axis: size if axis in shown else 1 for axis, size in dense.items()}
    index = digits(axes)
    ranks = partition(dense, [axis for axis in dense if axis not in shown])
    element_of = np.empty(layout.world, dtype=np.int64)
    element_of[ranks] = np.arange(len(ranks))[:, None]
    x = (index["dp"] * axes["cp"] + index["cp"]) * axes["tp"] + index["tp"]
    return View(layout, name, axes, {axis: index[axis] for axis in shown}, x, index["pp"], ranks, element_of)


def views(layout: Layout) -> list[View]:
    """The fold levels to offer, the full view first."""
    return [view(layout, name) for name in SHOWN_AXES if name != TENSOR_VIEW or layout.cp > 1]


def rank_text(ranks: Iterable[int]) -> str:
    """Ranks in short, such as "0,1,4-7"."""
    runs: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if runs and rank == runs[-1][-1] + 1:
            runs[-1].append(rank)
        else:
            runs.append([rank])
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs)


def _is_drawn(layout: Layout, kind: str, grouping: Grouping) -> bool:
    """Whether a type shows something that no simpler type does."""
    if layout.algorithm == VLLM and kind == "exp":
        return True
    return not (
        any(grouping.axes[axis] == 1 for axis in grouping.varying)
        or (kind in _NEED_EXPERTS and layout.ep == 1)
        or (kind == "moe_tp" and layout.experts == FOLDED and layout.moe_tp == layout.tp)
        or (kind == "dp_modulo_exp_cp" and layout.cp == 1)
    )


def _survives_folding(view: View, kind: str, grouping: Grouping) -> bool:
    if view.name in (FULL_VIEW, REPLICA_VIEW):
        return view.name == FULL_VIEW
    if view.layout.algorithm == VLLM and kind == "exp":
        return True
    varying = {axis.partition(".")[0] for axis in grouping.varying}
    if view.name == STAGE_VIEW and ("cp" in varying or kind == "dp_modulo_exp_cp"):
        return False
    return varying.isdisjoint({"tp", "moe_tp"})


def _distinct_rows(rows: Ints) -> Ints:
    """Sorted rows without repeated elements, repeated rows or rows of one element."""
    rows = np.sort(rows, axis=1)
    is_new = np.diff(rows, axis=1, prepend=-1) > 0
    # A repeat becomes the row's largest element, which sorts it into the padding at the end.
    rows = np.sort(np.where(is_new, rows, rows[:, -1:]), axis=1)[:, : is_new.sum(axis=1).max()]
    rows = rows[rows[:, 0] != rows[:, -1]]
    rows = rows[np.lexsort(rows.T[::-1])]
    distinct: Ints = rows[np.diff(rows, axis=0, prepend=-1).any(axis=1)]
    return distinct
