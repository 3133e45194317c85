"""The layouts that recorded groups allow, simplest first."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from math import isqrt
from typing import Any

from reportgen.layout.config import (
    CLASSIC,
    FOLDED,
    HYBRID,
    MAX_WORLD,
    MEGATRON,
    MEGATRON_PP_DP,
    MINDIE,
    MINDSPEED,
    RING,
    VLLM,
    Layout,
    LayoutError,
)
from reportgen.layout.fit import Recorded, shapes

MAX_ALTERNATIVES = 8


def predict(world: int, recorded: Recorded, settings: Mapping[str, Any]) -> list[Layout]:
    """The preferred layout with these settings that fits, then a few others that fit with other groups."""
    if world > MAX_WORLD:
        return []
    for attempt in attempts(settings, recorded):
        if found := _fitting(world, recorded, attempt):
            return found
    return []


def attempts(settings: Mapping[str, Any], recorded: Recorded) -> Iterator[Mapping[str, Any]]:
    """The settings as they are, then with unsliced experts, whose groups of one often go unrecorded."""
    yield settings
    sizes = recorded.sizes()
    if "exp" in sizes and "moe_tp" not in sizes:
        yield {"moe_tp": 1, **settings}


def variants(settings: Mapping[str, Any], recorded: Recorded) -> Iterator[Layout]:
    """The valid layouts with these settings, over the orders and expert styles that they leave open."""
    sizes = recorded.sizes()
    splits = _mindspeed_splits(sizes)
    algorithms = [MEGATRON, MEGATRON_PP_DP, *([MINDSPEED] if splits else [])]
    for algorithm in [settings["algorithm"]] if "algorithm" in settings else algorithms:
        implied: dict[str, Any] = {"algorithm": algorithm, "ep": sizes.get("exp")}
        if algorithm != VLLM:
            implied["moe_tp"] = sizes.get("moe_tp")
        if algorithm == MINDSPEED:
            implied |= splits
        is_open = "experts" not in settings and algorithm not in (MINDSPEED, MINDIE, VLLM)
        for experts in (FOLDED, CLASSIC) if is_open else (None,):
            with suppress(LayoutError):
                yield Layout.of(**{**implied, "experts": experts, **settings})


def _fitting(world: int, recorded: Recorded, settings: Mapping[str, Any]) -> list[Layout]:
    found: dict[object, Layout] = {}
    for sizes in _factorisations(world, recorded.sizes()):
        for layout in variants({**sizes, **settings}, recorded):
            if recorded.misfit(layout) is None:
                found.setdefault(_identity(layout), layout)
            if len(found) > MAX_ALTERNATIVES:
                return list(found.values())
    return list(found.values())


def _identity(layout: Layout) -> object:
    """What tells two layouts apart for a reader: who shares each kind of parallelism with whom."""
    shape = shapes(layout)
    return tuple(shape.get(kind, ()) for kind in ("tp", "cp", "dp", "pp", "exp"))


def _factorisations(world: int, named: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """The ways to divide the world that agree with the named sizes: smallest cp first, then pp, then tp."""
    small = [size for size in range(1, isqrt(world) + 1) if world % size == 0]
    divisors = sorted({*small, *(world // size for size in small)})
    choices = ([named[axis]] if axis in named else divisors for axis in ("cp", "pp", "tp"))
    for cp, pp, tp in product(*choices):
        if world % (cp * pp * tp) == 0:
            yield {"tp": tp, "cp": cp, "dp": world // (cp * pp * tp), "pp": pp}


def _mindspeed_splits(sizes: Mapping[str, int]) -> dict[str, Any]:
    """The settings implied by the group types that only MindSpeed creates."""
    splits: dict[str, Any] = {}
    if "cp_ring_intra" in sizes:
        splits |= {"cp_algo": RING, "window": sizes["cp_ring_intra"]}
    if "cp_ulysses" in sizes:
        splits |= {"cp_algo": HYBRID, "ulysses": sizes["cp_ulysses"]}
    if "nd1_dim1" in sizes and "nd2_dim1" in sizes:
        splits["tp2d"] = (sizes["nd1_dim1"], sizes["nd2_dim1"])
    return splits
