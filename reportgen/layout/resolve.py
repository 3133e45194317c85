"""Choosing a job's layout from what the user gave and what the profile shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Literal

from reportgen.layout.config import DENSE_SIZES, MEGATRON, MEGATRON_PP_DP, Layout, LayoutError, check_values
from reportgen.layout.fit import Recorded
from reportgen.layout.names import group_type, is_part_of_a_group
from reportgen.layout.predict import attempts, predict, variants
from reportgen.layout.views import rank_text
from reportgen.messages import Message, say, say_as

Level = Literal["configured", "confirmed", "collected", "predicted", "undefined"]

_RANKS_QUOTED = 16


@dataclass(frozen=True)
class Evidence:
    """What a profile says about its layout."""

    ranks: Sequence[int] = ()  # those profiled
    world: int | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)  # stated: any of tp, cp, dp, pp, ep
    indices: Mapping[int, tuple[int, int, int]] = field(default_factory=dict)  # rank -> (dp, pp, tp)
    named: Sequence[tuple[str, Sequence[int]]] = ()  # (recorded role, ranks)
    unnamed: Sequence[Sequence[int]] = ()
    p2p: Sequence[Sequence[int]] = ()


@dataclass(frozen=True)
class Resolution:
    """The layout to report on, how far to trust it, and the other layouts that a prediction allows."""

    layout: Layout | None
    level: Level
    alternatives: tuple[Layout, ...] = ()
    warnings: tuple[Message, ...] = ()


def resolve(settings: Mapping[str, Any], evidence: Evidence) -> Resolution:
    """Take the user's layout, else the one the profile states, else one that its groups imply."""
    given = {name: value for name, value in settings.items() if value is not None}
    check_values(given)
    recorded = _binding(evidence)
    stated, warnings = _stated(evidence, recorded)
    has_sizes = not given.keys().isdisjoint(DENSE_SIZES)
    if given and (has_sizes or stated):
        result = _configured(given, stated, evidence, recorded)
    elif stated:
        result = _collected(stated, evidence, recorded)
    else:
        # A group of an unknown role may tell the layout, though it never rules one out.
        hinted = [group for group in evidence.named if not is_part_of_a_group(group[0])]
        result = _predicted(given, evidence, Recorded.of(hinted, evidence.unnamed, evidence.p2p))
        if result.warnings or not result.layout:
            result = _predicted(given, evidence, recorded)
    return replace(result, warnings=warnings + result.warnings)


def _binding(evidence: Evidence) -> Recorded:
    """The groups that a layout must have: not those of an unknown role, nor parts of a group whose role is known."""
    known = [(role, ranks) for role, ranks in set(map(_hashable, evidence.named)) if group_type(role)]
    axes: dict[int, list[set[int]]] = defaultdict(list)
    for role, ranks in known:
        members = set(ranks)
        for rank in ranks if group_type(role) in ("tp", "dp", "dp_cp") else ():
            axes[rank].append(members)
    nameless = {tuple(ranks) for role, ranks in evidence.named if not role} | set(
        map(tuple, evidence.unnamed)
    )
    whole = [ranks for ranks in nameless if ranks and not any(set(ranks) < each for each in axes[ranks[0]])]
    reach = max(
        (max(ranks) + 1 for ranks in {tuple(ranks) for _, ranks in evidence.named} if ranks), default=0
    )
    recorded = Recorded.of(known, whole, evidence.p2p)
    return replace(recorded, reach=max(reach, recorded.reach))


def _hashable(group: tuple[str, Sequence[int]]) -> tuple[str, tuple[int, ...]]:
    return group[0], tuple(group[1])


def _configured(
    given: Mapping[str, Any], stated: Layout | None, evidence: Evidence, recorded: Recorded
) -> Resolution:
    world = evidence.world or (stated.world if stated else None)
    settings = dict(given)
    if stated:
        settings.setdefault("ep", stated.ep)
        # Sizes that already account for every rank leave no room for the stated ones.
        if _product(given) != world:
            settings = {"tp": stated.tp, "cp": stated.cp, "pp": stated.pp} | settings
    layout = _best_variant(_with_dp(settings, world, _least_world(evidence, recorded)), evidence, recorded)
    warnings = _doubts(
        say("The configured layout {layout}", layout=layout.describe()), layout, evidence, recorded
    )
    if "dp" not in given and not world and layout.world != recorded.reach:
        warnings += (
            say(
                "The world size is not recorded: dp = {dp} is the least that holds the ranks seen.",
                dp=layout.dp,
            ),
        )
    return Resolution(layout, "configured", warnings=warnings)


def _collected(layout: Layout, evidence: Evidence, recorded: Recorded) -> Resolution:
    misfit = recorded.misfit(layout)
    confirmed = recorded.named and not (misfit and misfit.kind) and evidence.world in (None, layout.world)
    warnings = _doubts(
        say("The stated layout {layout}", layout=layout.describe()), layout, evidence, recorded
    )
    return Resolution(layout, "confirmed" if confirmed else "collected", warnings=warnings)


def _predicted(given: Mapping[str, Any], evidence: Evidence, recorded: Recorded) -> Resolution:
    world = max(evidence.world or 0, _least_world(evidence, recorded))
    if found := predict(world, recorded, given) if recorded.reach else []:
        return Resolution(found[0], "predicted", tuple(found[1:]))
    if given:
        # The user's settings stand even where the groups do not bear them out.
        closest = predict(world, recorded, {}) if recorded.reach else []
        if closest or given.keys() != {"algorithm"}:
            return _configured(given, closest[0] if closest else None, evidence, recorded)
        warning = say(
            "An algorithm was given, but the profile does not tell its sizes: give tp, pp and dp as well."
        )
    elif recorded.reach:
        warning = say(
            "No layout of {world} ranks fits the recorded groups: give tp, pp and dp to see the rank grid.",
            world=world,
        )
    else:
        return Resolution(None, "undefined")
    return Resolution(None, "undefined", warnings=(warning,))


def _stated(evidence: Evidence, recorded: Recorded) -> tuple[Layout | None, tuple[Message, ...]]:
    """The first usable layout that the profile states, and why those before it were not."""
    warnings: tuple[Message, ...] = ()
    for source, settings in (
        (say_as("of a layout", "sizes"), evidence.sizes),
        (say("rank indices"), _from_indices(evidence.indices)),
    ):
        if not settings:
            continue
        try:
            check_values(settings)
            complete = _with_dp(settings, evidence.world, _least_world(evidence, recorded))
            return _best_variant(complete, evidence, recorded), warnings
        except LayoutError as error:
            warnings += (
                say(
                    "The {source} stated in the profile are ignored, as they break layout rule '{rule}': {reason}.",
                    source=source,
                    rule=error.rule,
                    reason=error.message,
                ),
            )
    return None, warnings


def _from_indices(indices: Mapping[int, tuple[int, int, int]]) -> dict[str, Any]:
    """The sizes and order behind a table of each rank's (dp, pp, tp) index."""
    rows = [indices[rank] for rank in sorted(indices)]
    if not any(map(any, rows)):
        return {}
    dp, pp, tp = (int(max(column)) + 1 for column in zip(*rows, strict=True))
    first_move = next((row for row in rows if row[:2] != rows[0][:2]), rows[0])
    pp_first = dp > 1 and pp > 1 and first_move[0] == rows[0][0]
    return {"algorithm": MEGATRON_PP_DP if pp_first else MEGATRON, "tp": tp, "dp": dp, "pp": pp}


def _with_dp(settings: Mapping[str, Any], world: int | None, least_world: int) -> dict[str, Any]:
    """Give an absent dp the size that fills the world, or failing that holds every rank seen."""
    if "dp" in settings:
        return dict(settings)
    replica = _product(settings)
    if world and world % replica:
        sizes = "×".join(str(settings.get(axis, 1)) for axis in ("tp", "cp", "pp"))
        raise LayoutError(
            "world", say("tp×cp×pp = {sizes} must divide the job's {world} ranks", sizes=sizes, world=world)
        )
    return {**settings, "dp": -(-(world or least_world) // replica)}


def _best_variant(settings: Mapping[str, Any], evidence: Evidence, recorded: Recorded) -> Layout:
    """Settle what the settings leave open in the way that agrees best with the recorded groups."""

    def disagreement(layout: Layout) -> int:
        misfit = recorded.misfit(layout)
        return 0 if misfit is None else 1 if misfit.kind is None else 2

    candidates = [one for attempt in attempts(settings, recorded) for one in variants(attempt, recorded)]
    layout = min(candidates, key=disagreement) if candidates else Layout.of(**settings)
    if (highest := max(evidence.ranks, default=0)) >= layout.world:
        raise LayoutError(
            "ranks",
            say(
                "rank {rank} was profiled, but {layout} ends at rank {last}",
                rank=highest,
                layout=layout.describe(),
                last=layout.world - 1,
            ),
        )
    return layout


def _doubts(subject: Message, layout: Layout, evidence: Evidence, recorded: Recorded) -> tuple[Message, ...]:
    """Warnings about what in the profile contradicts a layout."""
    doubts = []
    if evidence.world and evidence.world != layout.world:
        doubts.append(
            say(
                "{layout} has a world size of {world}, but the profile states {stated}.",
                layout=subject,
                world=layout.world,
                stated=evidence.world,
            )
        )
    if misfit := recorded.misfit(layout):
        ranks = rank_text(misfit.ranks[:_RANKS_QUOTED]) + (",…" if len(misfit.ranks) > _RANKS_QUOTED else "")
        doubts.append(
            say(
                "{layout} is contradicted by the recorded {kind} group of ranks {ranks}.",
                layout=subject,
                kind=misfit.kind,
                ranks=ranks,
            )
            if misfit.kind
            else say(
                "{layout} is contradicted by the recorded group of ranks {ranks}.",
                layout=subject,
                ranks=ranks,
            )
        )
    return tuple(doubts)


def _product(settings: Mapping[str, Any]) -> int:
    return prod(int(settings.get(axis, 1)) for axis in DENSE_SIZES)


def _least_world(evidence: Evidence, recorded: Recorded) -> int:
    return max(recorded.reach, int(max(evidence.ranks, default=0)) + 1)
