"""Process groups, from the trace's header and from the collectives that name them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import pandas as pd

from reportgen.model.capture import Group
from reportgen.readers.kineto.events import UNKNOWN, Args, whole

LARGEST_GROUP = 1 << 22
SERVING_ENGINE = re.compile(r"vllm::|sglang::|sgl_kernel::")


class _EvenlySpaced(tuple[int, ...]):
    """Every rank lists the whole world. This pickles as three numbers, and unpickles as one shared tuple."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _evenly_spaced, (self[0], self[1] - self[0], len(self))


def process_groups(distributed: dict[str, Any], collectives: Iterable[Args]) -> dict[str, Group]:
    groups = {}
    config = distributed.get("pg_config")
    for entry in config if isinstance(config, list) else ():
        if isinstance(entry, dict) and "pg_name" in entry:
            name, size = str(entry["pg_name"]), whole(entry.get("pg_size"))
            is_world = size == whole(distributed.get("world_size"))
            ranks = _members(entry.get("ranks"), size, *((0, 1) if is_world else (UNKNOWN, UNKNOWN)))
            groups[name] = _group(name, entry.get("pg_desc"), ranks)
    for name, args in {group_name(args): args for args in collectives}.items():
        if name and not (name in groups and groups[name].ranks):
            spacing = whole(args.group_start), whole(args.group_stride)
            ranks = _members(args.group_ranks, whole(args.group_size), *spacing)
            groups[name] = _group(name, args.group_role, ranks)
    return groups


def with_serving_roles(groups: dict[str, Group], ops: pd.DataFrame, names: Iterable[str]) -> dict[str, Group]:
    """Serving engines describe no group. If one alone reduces and gathers, it is tensor parallel."""
    used = ops["group"].dropna().unique().tolist()
    if len(used) != 1 or groups[used[0]].role or set(ops["kind"]) != {"all_reduce", "all_gather"}:
        return groups
    if not any(map(SERVING_ENGINE.search, names)):
        return groups
    return groups | {used[0]: msgspec.structs.replace(groups[used[0]], role="tp")}


def group_name(args: Args) -> str:
    return "" if args.group is None else str(args.group)


def _group(name: str, description: object, ranks: tuple[int, ...] | None) -> Group:
    role = str(description) if description and description != "undefined" else None
    return Group(name, role, ranks, f"Group {name}")


def _members(listed: object, size: int, start: int, stride: int) -> tuple[int, ...] | None:
    """The ranks of a list, or of its text, which the profiler cuts short for large groups."""
    head, cut, tail = str(listed or "").partition("...")
    ranks = [int(number) for number in re.findall(r"\d{1,9}", head)]
    if ranks and not cut:
        return _shared(ranks)
    if not 0 < size <= LARGEST_GROUP:
        return None
    if start >= 0 and stride > 0:
        return _evenly_spaced(start, stride, size)
    if len(ranks) > 1 and ranks[1] > ranks[0]:
        # Only a last member that falls where the spacing says proves that the spacing holds throughout.
        spaced = _evenly_spaced(ranks[0], ranks[1] - ranks[0], size)
        if list(spaced[: len(ranks)]) == ranks and re.findall(r"\d+", tail) == [str(spaced[-1])]:
            return spaced
    return None


def _shared(ranks: Sequence[int]) -> tuple[int, ...]:
    members = tuple(ranks)
    if len(members) > 1 and members[1] > members[0]:
        spaced = _evenly_spaced(members[0], members[1] - members[0], len(members))
        return spaced if spaced == members else members
    return members


@lru_cache(maxsize=4096)
def _evenly_spaced(start: int, stride: int, size: int) -> tuple[int, ...]:
    ranks = range(start, start + stride * size, stride)
    return _EvenlySpaced(ranks) if size > 1 else tuple(ranks)
