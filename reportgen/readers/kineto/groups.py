"""Process groups, from the trace's header and from the collectives that name them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reportgen.files.values import UNKNOWN, text, whole
from reportgen.model.capture import Group
from reportgen.readers.kineto.events import Args

MOST_MEMBERS = 1 << 22
"""Of all the groups of a trace together, as a few bytes can claim a group of any size."""
RANK = re.compile(r"(?<![\d.])\d{1,9}(?!\d)")


def process_groups(properties: dict[str, Any], collectives: Iterable[Args]) -> dict[str, Group]:
    groups: dict[str, Group] = {}
    room = MOST_MEMBERS
    for name, description, members in _descriptions(properties, collectives):
        if name and not (name in groups and groups[name].ranks):
            ranks = tuple(members) if len(members) <= room else ()
            room -= len(ranks)
            role = None if description == "undefined" else description
            groups[name] = Group(name, role, ranks or None, f"Group {name}")
    return groups


def _descriptions(
    properties: dict[str, Any], collectives: Iterable[Args]
) -> Iterator[tuple[str | None, str | None, Sequence[int]]]:
    """The name, role and members of each group, the header's account first."""
    config = properties.get("pg_config")
    for entry in config if isinstance(config, list) else ():
        if isinstance(entry, dict):
            size = whole(entry.get("pg_size"))
            spacing = (0, 1) if size == whole(properties.get("world_size")) else (UNKNOWN, UNKNOWN)
            members = _members(entry.get("ranks"), size, *spacing)
            yield text(entry.get("pg_name")), text(entry.get("pg_desc")), members
    for name, args in {text(args.group): args for args in collectives}.items():
        spacing = whole(args.group_start), whole(args.group_stride)
        yield name, text(args.group_role), _members(args.group_ranks, whole(args.group_size), *spacing)


def _members(listed: object, size: int, start: int, stride: int) -> Sequence[int]:
    """The ranks of a list, or of its text, which the profiler cuts short for large groups."""
    written = ",".join(text(rank) or "" for rank in listed) if isinstance(listed, list) else text(listed)
    head, cut, tail = (written or "").partition("...")
    ranks = [int(number) for number in RANK.findall(head)]
    if ranks and not cut:
        return ranks
    if start >= 0 and stride > 0 and start + stride * size < 10**9:
        return range(start, start + stride * size, stride)
    if len(ranks) > 1 and ranks[1] > ranks[0] and size > 0:
        # Only a last member that falls where the spacing says proves that the spacing holds throughout.
        spaced = range(ranks[0], ranks[0] + (ranks[1] - ranks[0]) * size, ranks[1] - ranks[0])
        if list(spaced[: len(ranks)]) == ranks and RANK.findall(tail) == [str(spaced[-1])]:
            return spaced
    return ()
