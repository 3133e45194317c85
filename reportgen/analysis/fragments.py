"""Steps that a rank recorded only in part. Taken as whole, they would make it look fast and its peers slow."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen.analysis.coverage import DAMAGE, holders_of
from reportgen.analysis.peers import stages_by_layout
from reportgen.analysis.steps import gathered
from reportgen.arrays import numbered
from reportgen.model.capture import P2P_KINDS, UNMARKED_STEP, Notice
from reportgen.model.cluster import Cluster
from reportgen.model.names import name_steps

KEYS = ["rank", "step"]
MEASURES = ["kernels", "ops", "step_time_us"]
SAME_WITHIN = 0.02
"""Peers wait for one another, so their steps take the same time to within this share."""
HOLLOW_BELOW = 0.9
NEEDING_OPS = [
    *("communication_us", "overlapped_us", "exposed_communication_us"),
    *("free_us", "stage_us", "bubble_us"),
]


def without_fragments(cluster: Cluster) -> Cluster:
    """The cluster without those steps' rows. A step that the profiler summarised is always whole."""
    steps = _steps(cluster)
    reasons = {
        "recorded only part of {}": _is_fragment(steps),
        "marks no steps, so {} cannot be set beside the others' steps": _is_unmarked(steps),
        "recorded no event that takes time in {}": _is_timeless(steps),
    }
    lost, warnings = pd.Series(False, steps.index), list(cluster.warnings)
    for reason, applies in reasons.items():
        warnings += [
            Notice(
                cluster.origins[rank].path,
                f"rank {rank} {reason.format(name_steps(numbers))}. That is left out of its figures",
            )
            for rank, numbers in gathered(steps[applies & ~lost], "step", by="rank").items()
        ]
        lost |= applies
    tables = dict(cluster.tables)
    if lost.any():
        dropped = pd.MultiIndex.from_frame(steps.loc[lost, KEYS])
        for name, table in cluster.tables.items():
            if "step" in table and name != "events":
                kept = ~pd.MultiIndex.from_frame(table[KEYS]).isin(dropped)
                tables[name] = table[kept].reset_index(drop=True)
    tables["breakdown"] = _with_unknown_communication(tables["breakdown"], steps)
    return replace(cluster, tables=tables, warnings=tuple(warnings))


def _steps(cluster: Cluster) -> pd.DataFrame:
    """Each rank's steps in order, with their measures and the number of their set of `peers`."""
    breakdown = cluster.tables["breakdown"][[*KEYS, "step_time_us"]].assign(timed=True)
    steps = cluster.tables["events"].merge(breakdown, "left", KEYS).sort_values(KEYS, ignore_index=True)
    ranks, ops = steps["rank"], cluster.tables["comm_ops"]
    if (stages := stages_by_layout(cluster)) is not None:
        steps["stage"] = ranks.map(stages)
    else:
        # A rank that sends may be any stage of a pipeline, so it has no known peer.
        steps["stage"] = ranks.where(ranks.isin(ops["rank"][ops["kind"].isin(P2P_KINDS)]), -1)
    return steps.assign(
        timed=steps["timed"].eq(True),
        damaged=ranks.isin(holders_of(cluster, DAMAGE)),
        peers=numbered(steps, ["stage", "step"]),
    )


def _is_fragment(steps: pd.DataFrame) -> "pd.Series[bool]":
    """Peers run the same ops in the same time. Their kernels may differ, so those count only beside damage."""
    own, by_rank, damaged = steps[MEASURES], steps.groupby("rank"), steps["damaged"]
    is_first, is_last = (steps["step"] == by_rank["step"].transform(end) for end in ("min", "max"))

    def median_among(sound: "pd.Series[bool]") -> pd.DataFrame:
        return own.where(sound, axis=0).groupby(steps["peers"]).transform("median")

    # Where a step's mark is lost, what was recorded of that step falls to its neighbour.
    is_inner = (is_first & (steps["step"] > steps["step"].min())) | (
        is_last & (steps["step"] < steps["step"].max())
    )
    # Peers in other groups may run other ops, so a sound rank's step must also stand out from its own others.
    is_richer, is_poorer = (damaged | (own["ops"] != by_rank["ops"].transform(end)) for end in ("min", "max"))
    swollen = is_inner & is_richer & _differs(own - (usual := median_among(~damaged)), usual, damaged)

    # With no sound peer, a damaged rank is held against the fullest one and against its own earlier steps.
    earlier = own.groupby(steps["rank"]).cummin().groupby(steps["rank"]).shift().where(is_last, axis=0)
    fullest = np.fmax(own.groupby(steps["peers"]).transform("max"), earlier)
    usual = median_among(~damaged & ~swollen).fillna(pd.DataFrame(fullest))
    cut = (
        (is_first | is_last)
        & (is_poorer | (is_first & is_last & is_inner & (own["ops"] > 0)))
        & _differs(usual - own, usual, damaged)
    )

    # One bad event costs only that event.
    thin = own + 1 < HOLLOW_BELOW * usual
    lists_kernels = by_rank["kernels"].transform("any")
    hollow = (damaged & thin["ops"]) | (lists_kernels & thin["kernels"] & (damaged | (own["kernels"] == 0)))
    lost_its_ops = (own["ops"] == 0) & thin["ops"] & by_rank["ops"].transform("any")
    is_fragment: pd.Series[bool] = (
        (swollen | cut | hollow | lost_its_ops) & steps["timed"] & ~steps["summarised"]
    )
    return is_fragment


def _differs(excess: pd.DataFrame, usual: pd.DataFrame, damaged: "pd.Series[bool]") -> "pd.Series[bool]":
    """Whether the time is off, and the number of events is off in the same direction."""
    beyond = excess > SAME_WITHIN * usual
    return beyond["step_time_us"] & (beyond["ops"] | (damaged & beyond["kernels"]))


def _is_unmarked(steps: pd.DataFrame) -> "pd.Series[bool]":
    """A capture with no marks would pass for one long step beside ranks that hold several."""
    unmarked = steps["step"] == UNMARKED_STEP
    return unmarked & steps["timed"] & (steps["step"][~unmarked].nunique() > 1)


def _is_timeless(steps: pd.DataFrame) -> "pd.Series[bool]":
    """An op of no duration would pass for the transfer of its whole collective."""
    return ~steps.groupby("rank")["timed"].transform("any")


def _with_unknown_communication(breakdown: pd.DataFrame, steps: pd.DataFrame) -> pd.DataFrame:
    """Where others communicate, a rank that lists no op has not recorded its own, which is no idle time."""
    listing = steps["rank"][steps["ops"] > 0]
    blind = steps["rank"][~steps["summarised"] & ~steps["rank"].isin(listing)]
    if listing.empty or blind.empty:
        return breakdown
    unknown = breakdown["rank"].isin(blind)
    return breakdown.assign(**{column: breakdown[column].mask(unknown) for column in NEEDING_OPS})
