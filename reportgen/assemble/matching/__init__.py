"""Which ops on different ranks are one collective, how long each member waits, and how the clocks differ."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reportgen.assemble.matching import clocks, collectives, pairs, unnamed
from reportgen.assemble.matching.ops import UNMATCHED, Matches
from reportgen.model.collectives import UNEVEN_EXITS
from reportgen.model.job import Job, JobGroup
from reportgen.model.tables import assembled, digested


def with_matched_ops(job: Job) -> Job:
    """The job with its clocks, and with each op's collective, wait and transfer."""
    ops = job[digested.OPS].sort_values(["rank", "start_ns", "op"], ignore_index=True)
    ops = pairs.with_pipeline_groups(ops, job)
    ranks, matches = list(job.origins), Matches.none(ops)
    estimate_offsets = clocks.estimator(ops, matches, ranks)
    collectives.match_within_groups(ops, matches)
    offsets = estimate_offsets()
    collectives.drop_impossible(ops, matches, offsets)
    collectives.align_ragged_groups(ops, matches, offsets)
    inferred = unnamed.match_without_groups(ops, matches, job, estimate_offsets())
    pairs.match_pairs(ops, matches, job, estimate_offsets())
    offsets = estimate_offsets()
    collectives.drop_impossible(ops, matches, offsets)

    groups = {**job.groups, **inferred}
    offsets = clocks.from_common_origin(offsets, ops, job[digested.BREAKDOWN])
    offset_ns = offsets["offset_ns"].reindex(ops["rank"]).to_numpy()
    ops = ops.assign(
        group=pd.array(matches.group, dtype="str"),
        collective=pd.Series(matches.collective, dtype="Int64").mask(matches.collective == UNMATCHED),
        aligned_start_ns=ops["start_ns"] - offset_ns,
        aligned_end_ns=ops["end_ns"] - offset_ns,
    )
    ops["bytes"] = _whole_sizes(ops, groups)
    nobody_missing = not job.missing_ranks and ops["rank"].nunique() == len(ranks)
    ops = _with_waits(ops, matches, groups, nobody_missing=nobody_missing)
    unchanged = {table: rows for table, rows in job.tables.items() if table is not digested.OPS}
    tables = unchanged | {assembled.OPS: ops, assembled.CLOCKS: offsets.reset_index()}
    return replace(job, groups=groups, tables=tables)


def _whole_sizes(ops: pd.DataFrame, groups: dict[str, JobGroup]) -> "pd.Series[int]":
    """An all-gather's message is its group's size times the shard. With an unknown group, so is its size."""
    if not ops["is_shard"].any():
        return ops["bytes"]
    sizes = {group.id: group.size for group in groups.values()}
    shared = set(sizes.values()) - {1}
    members = ops["group"].map(sizes).astype("Int64")
    members = members.fillna(shared.pop()) if len(shared) == 1 else members
    return ops["bytes"].mask(ops["is_shard"], ops["bytes"] * members)


def _with_waits(
    ops: pd.DataFrame, matches: Matches, groups: dict[str, JobGroup], *, nobody_missing: bool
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
