"""Communication groups and the parallel layout, from all that the ranks say of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from reportgen import layout as layouts
from reportgen.layout import Evidence, Layout
from reportgen.layout.names import is_part_of_a_group
from reportgen.model.capture import P2P_KINDS
from reportgen.model.digest import Digest, DigestGroup
from reportgen.model.job import JobGroup
from reportgen.model.tables import digested
from reportgen.model.tables.table import Tables

GUESSABLE_ROLES = ("tp", "cp", "dp", "pp", "exp", "dp_cp")
MOSTLY = 0.75
FEWEST_LAYERS = 4


def own_group_ids(digests: Mapping[int, Digest]) -> dict[tuple[int, str], str]:
    """By rank and recorded id, an id of its own for each of the disjoint groups that go by one name."""
    namesakes = defaultdict(set)
    for digest in digests.values():
        for group in digest.groups:
            if group.listed or group.spaced:
                namesakes[group.id].add(group)
    own_ids: dict[tuple[int, str], str] = {}
    for name, groups in namesakes.items():
        lists = {frozenset(group.ranks) for group in groups} if len(groups) > 1 else set()
        if len(lists) > 1 and sum(map(len, lists)) == len(frozenset().union(*lists)):
            for ranks in lists:
                own_ids |= dict.fromkeys(((rank, name) for rank in ranks), f"{name} of rank {min(ranks)}")
    return own_ids


def recorded_groups(digests: Mapping[int, Digest]) -> list[DigestGroup]:
    """What each rank says of its own groups."""
    own_ids = own_group_ids(digests)
    return [
        structs.replace(group, id=own_ids.get((rank, group.id), group.id))
        for rank, digest in digests.items()
        for group in digest.groups
    ]


def described_groups(recorded: Sequence[DigestGroup]) -> dict[str, DigestGroup]:
    """The groups whose members some rank lists."""
    return {group.id: group for group in recorded if group.listed or group.spaced}


def stated_world(digests: Mapping[int, Digest]) -> int:
    """0 where no rank states it."""
    return max((digest.origin.world_size or 0 for digest in digests.values()), default=0)


def merge_groups(digests: Mapping[int, Digest], tables: Tables) -> dict[str, JobGroup]:
    """Every group, with its listed members, or else the ranks on which it was seen."""
    seen = defaultdict(list)
    uses = tables[digested.OPS][["group", "rank"]].dropna().drop_duplicates()
    for group_id, rank in zip(uses["group"].tolist(), uses["rank"].tolist(), strict=True):
        seen[group_id].append(rank)
    links = tables[digested.LINKS][tables[digested.LINKS]["positional"]]
    sizes = (links.groupby("group")[["src", "dst"]].max().max(axis=1) + 1).to_dict()
    everyone_seen = uses["rank"].nunique() == stated_world(digests)
    recorded = recorded_groups(digests)
    recorded_roles = {group.id: group.role for group in recorded if group.role}
    described = described_groups(recorded)

    groups = {}
    for group_id in sorted(seen.keys() | described.keys()):
        listed = described[group_id].ranks if group_id in described else None
        ranks = tuple(sorted(listed or seen[group_id]))
        role = recorded_roles.get(group_id)
        groups[group_id] = JobGroup(
            id=group_id,
            role=role and (layouts.group_type(role) or role),
            ranks=ranks,
            size=len(ranks) if listed else max(len(ranks), int(sizes.get(group_id, 0))),
            complete=bool(listed) or everyone_seen or sizes.get(group_id) == len(ranks),
        )
    return groups


def known_world(digests: Mapping[int, Digest], groups: Mapping[str, JobGroup]) -> int:
    """The fewest ranks that the job can have had."""
    listed = (
        max(ranks) + 1 for d in digests.values() for ranks in d.hints.collectives + d.hints.p2p if ranks
    )
    return max(
        max(digests, default=-1) + 1,
        stated_world(digests),
        *(max(group.size, group.ranks[-1] + 1) for group in groups.values()),
        *listed,
    )


def layout_evidence(
    digests: Mapping[int, Digest], groups: Mapping[str, JobGroup], tables: Tables
) -> Evidence:
    hints = [digest.hints for digest in digests.values()]
    described = described_groups(recorded_groups(digests))
    ops = tables[digested.OPS]
    # A group that only ever sends and receives lies along a pipeline or a ring.
    sends_only = ops["kind"].isin(P2P_KINDS).groupby(ops["group"]).all()
    pairwise = set(sends_only.index[sends_only])
    unlisted = [group for group in groups.values() if group.id not in described]
    # Groups known only by sight are evidence when nobody is missing from any of them.
    by_sight = unlisted if all(group.size == len(group.ranks) for group in unlisted) else []
    by_sight = [group for group in by_sight if group.complete]
    named = tuple((group.role or "", group.ranks) for group in described.values())
    if members := _lone_group(named):
        role = _role_by_use(tables, named)
        named = ((role, members),) if role else ()
    stages = {stage for each in hints for stage in each.stages}
    named += tuple(("tp_dp_cp", stage) for stage in stages if len(stages) > 1)
    return Evidence(
        ranks=tuple(digests),
        world=stated_world(digests) or None,
        sizes=next((each.sizes for each in hints if each.sizes), {}),
        indices={rank: digest.hints.indices for rank, digest in digests.items() if digest.hints.indices},
        named=named,
        unnamed=(
            *(group.ranks for group in by_sight if group.id not in pairwise),
            *(ranks for each in hints for ranks in each.collectives),
        ),
        p2p=(
            *(group.ranks for group in by_sight if group.id in pairwise),
            *(group.ranks for group in described.values() if group.id in pairwise and not group.role),
            *(ranks for each in hints for ranks in each.p2p),
        ),
    )


Named = Sequence[tuple[str, tuple[int, ...]]]


def _lone_group(named: Named) -> tuple[int, ...]:
    """The members, if all groups of several ranks have the same ones and no name tells their role."""
    members = {ranks for _, ranks in named if len(ranks) > 1}
    is_told = any(layouts.group_type(role) or is_part_of_a_group(role) for role, _ in named)
    return members.pop() if len(members) == 1 and not is_told else ()


def _role_by_use(tables: Tables, named: Named) -> str | None:
    """What a job's lone group is for, or None if nothing tells."""
    ops, contents = tables[digested.OPS], tables[digested.CONTENTS]
    if len(ops) and ops["kind"].isin(("send", "recv")).mean() >= MOSTLY:
        return "pp"
    if not (contents["content"] == digested.BACKWARD).any():
        reductions = ops[ops["kind"] == "all_reduce"].groupby(["rank", "step"]).size()
        does_little_else = ops["kind"].isin(("all_reduce", "all_gather")).mean() >= MOSTLY
        computes_between = tables[digested.EVENTS]["kernels"].sum() >= len(ops)
        return (
            "tp" if does_little_else and computes_between and reductions.median() >= FEWEST_LAYERS else None
        )
    # A framework that makes nameless groups of one, beside one of everyone, does so for any single axis.
    nameless = {len(ranks) > 1 for role, ranks in named if not role}
    return None if nameless == {False, True} else "dp"


def with_layout_roles(groups: Mapping[str, JobGroup], layout: Layout | None) -> dict[str, JobGroup]:
    """Groups recorded without a role get that of the layout's group with the same members."""
    unnamed = [g for g in groups.values() if g.role is None and g.complete and len(g.ranks) > 1]
    if layout is None or not unnamed:
        return dict(groups)
    by_type = layouts.groups(layout)
    roles = {
        tuple(members): role
        for role in reversed(GUESSABLE_ROLES)
        for members in by_type.get(role, np.empty((0, 0), int)).tolist()
    }
    return {**groups, **{group.id: replace(group, role=roles.get(group.ranks)) for group in unnamed}}
