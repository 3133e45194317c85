"""Which ops on different ranks are one collective, how long each member waits, and how the clocks differ."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen.analysis.matching import clocks, collectives, pairs, unnamed
from reportgen.analysis.matching.ops import UNEVEN_EXITS, UNMATCHED, Matches
from reportgen.model.capture import Capture
from reportgen.model.cluster import Cluster, ClusterGroup
from reportgen.model.run import Result

SAVED = ["rank", "step", "op", "name", "kind", "group", "role", "collective", "complete", "is_last", "bytes"]


def reduce(capture: Capture) -> Result:
    return Result(tables={"comm_ops": capture.comm_ops.assign(op=np.arange(len(capture.comm_ops)))})


def match(cluster: Cluster) -> Cluster:
    """The cluster with a `clocks` table, and with each op's collective, wait and transfer in `comm_ops`."""
    ops = cluster.tables["comm_ops"].sort_values(["rank", "start_ns", "op"], ignore_index=True)
    ops = pairs.with_pipeline_groups(ops, cluster)
    ranks, matches = list(cluster.origins), Matches.none(ops)
    estimate_offsets = clocks.estimator(ops, matches, ranks)
    collectives.match_within_groups(ops, matches)
    offsets = estimate_offsets()
    collectives.drop_impossible(ops, matches, offsets)
    collectives.align_ragged_groups(ops, matches, offsets)
    inferred = unnamed.match_without_groups(ops, matches, cluster, estimate_offsets())
    pairs.match_pairs(ops, matches, cluster, estimate_offsets())
    offsets = estimate_offsets()
    collectives.drop_impossible(ops, matches, offsets)

    groups = {**cluster.groups, **inferred}
    offsets = clocks.from_common_origin(offsets, ops, cluster.tables["breakdown"])
    offset_ns = offsets["offset_ns"].reindex(ops["rank"]).to_numpy()
    ops = ops.assign(
        group=pd.array(matches.group, dtype="str"),
        collective=pd.Series(matches.collective, dtype="Int64").mask(matches.collective == UNMATCHED),
        aligned_start_ns=ops["start_ns"] - offset_ns,
        aligned_end_ns=ops["end_ns"] - offset_ns,
    )
    nobody_missing = not cluster.missing_ranks and ops["rank"].nunique() == len(ranks)
    ops = _with_waits(ops, matches, groups, nobody_missing=nobody_missing)
    tables = {**cluster.tables, "comm_ops": ops, "clocks": offsets.reset_index()}
    return replace(cluster, groups=groups, tables=tables)


def analyse(cluster: Cluster) -> Result:
    ops, offsets = cluster.tables["comm_ops"], cluster.tables["clocks"]
    saved = ops.assign(role=ops["group"].map(cluster.roles).astype("str"))[SAVED].assign(
        start_us=ops["aligned_start_ns"] / 1e3,
        end_us=ops["aligned_end_ns"] / 1e3,
        transfer_us=ops["transfer_ns"].astype(float) / 1e3,
        waited_us=ops["waited_ns"].astype(float) / 1e3,
    )
    relative_us = (offsets["offset_ns"] - offsets["offset_ns"].head(1).sum()) / 1e3
    return Result(
        tables={"comm_ops": saved, "clocks": offsets[["rank", "clock"]].assign(offset_us=relative_us)}
    )


def _with_waits(
    ops: pd.DataFrame, matches: Matches, groups: dict[str, ClusterGroup], *, nobody_missing: bool
) -> pd.DataFrame:
    """Members leave together, so the shortest duration is the transfer and the rest of each is waiting."""
    ops = ops.assign(duration_ns=(ops["end_ns"] - ops["start_ns"]).astype("Int64"))
    members = ops.groupby("collective")
    present = members["rank"].transform("size").fillna(0).to_numpy()
    sizes = {group.id: group.size for group in groups.values() if group.complete or nobody_missing}
    complete = matches.is_pair | (present >= ops["group"].map(sizes).astype(float).to_numpy())
    # One member alone of a larger group has been matched with nothing.
    matched = (present > 1) | complete
    # The members of an all_to_all_v move different amounts, so none of them shows the transfer.
    transfer_ns = members["duration_ns"].transform("min").where(matched & ~ops["kind"].isin(UNEVEN_EXITS))
    last = members["aligned_start_ns"].idxmax()
    first_seen = (
        ops["aligned_start_ns"].groupby(ops["collective"].where(matched)).min().sort_values(kind="stable")
    )
    numbers = pd.Series(np.arange(len(first_seen)), first_seen.index)
    return ops.drop(columns="duration_ns").assign(
        collective=ops["collective"].map(numbers).astype("Int64"),
        complete=complete,
        transfer_ns=transfer_ns,
        waited_ns=ops["duration_ns"] - transfer_ns,
        is_last=ops.index.isin(last) & complete & (present > 1),
    )
