"""Process groups, from the trace's header and from the collectives that name them."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
import pandas as pd

from reportgen.model.capture import Group
from reportgen.readers.kineto.events import UNKNOWN, Args, whole

LARGEST_GROUP = 1 << 22
SERVING_ENGINE = re.compile(r"vllm::|sglang::|sgl_kernel::")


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
        return tuple(ranks)
    if not 0 < size <= LARGEST_GROUP:
        return None
    if start >= 0 and stride > 0:
        return tuple(range(start, start + stride * size, stride))
    if len(ranks) > 1 and ranks[1] > ranks[0]:
        # Only a last member that falls where the spacing says proves that the spacing holds throughout.
        spaced = range(ranks[0], ranks[0] + (ranks[1] - ranks[0]) * size, ranks[1] - ranks[0])
        if list(spaced[: len(ranks)]) == ranks and re.findall(r"\d+", tail) == [str(spaced[-1])]:
            return tuple(spaced)
    return None
