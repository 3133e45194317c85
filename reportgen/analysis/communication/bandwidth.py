"""How fast the bytes move. A bandwidth is always a sum of bytes over a sum of times."""

from collections.abc import Mapping

import pandas as pd

from reportgen.model.job import Job
from reportgen.model.tables import assembled, digested

KEYS = ["rank", "step", "group", "transport"]
FIRST_910_GB_PER_S = {"HCCS": 18.0, "PCIE": 20.0, "RDMA": 12.5}
LATER_CHIPS_GB_PER_S = {"910B": {"HCCS": 28.0, "RDMA": 25.0}, "910_9": {}, "910C": {}, "950": {}, "310": {}}
LARGE_PACKET_BYTES = {"HCCS": 32e6, "PCIE": 32e6, "SIO": 32e6, "RDMA": 0.5e6}
RING_PASSES = {"all_reduce": 2, "all_gather": 1, "reduce_scatter": 1, "all_to_all": 1, "all_to_all_v": 1}
"""How many times a collective of n members sends (n - 1) / n of its message. The rest send it once, whole."""


def with_ops(job: Job, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """The rows of a digest table, with these columns of the operators that they belong to."""
    keys = ["rank", "step", "op"]
    ops = job[assembled.OPS][[*keys, *columns]].astype({"step": "int64"})
    return table.merge(ops, on=keys, how="left")


def by_transport(job: Job) -> pd.DataFrame:
    moved = with_ops(job, job[digested.TRANSFERS], "group").assign(count=1)
    sums = moved.groupby(KEYS, as_index=False, dropna=False)[["count", "bytes", "transit_ns"]].sum()
    transit_ns = sums.pop("transit_ns")
    return sums.assign(
        transit_us=transit_ns / 1e3,
        bandwidth_gb_per_s=sums["bytes"] / transit_ns.where(transit_ns > 0),
        reference_gb_per_s=sums["transport"].map(_references(job)).astype(float),
    )


def packets(job: Job) -> pd.DataFrame:
    sized = with_ops(job, job[digested.PACKETS], "group")
    sums = sized.groupby([*KEYS, "size_bytes"], as_index=False, dropna=False)[["count", "transit_ns"]].sum()
    transit_ns = sums.pop("transit_ns")
    is_large = sums["size_bytes"] > sums["transport"].map(LARGE_PACKET_BYTES).astype(float)
    return sums.assign(transit_us=transit_ns / 1e3, is_large=is_large)


def bus_bandwidth(job: Job) -> pd.DataFrame:
    """Algorithm and bus bandwidth as NCCL defines them. Where not `complete` they are lower bounds."""
    ops = job[assembled.OPS]
    ops = ops[(ops["bytes"].fillna(0) > 0) & (not job.records.transports)]
    is_shared = ops["transfer_ns"].notna()
    ops = ops.assign(
        count=1,
        transfer_us=ops["transfer_ns"].fillna(ops["end_ns"] - ops["start_ns"]).astype(float) / 1e3,
        complete=ops["complete"] & is_shared,
    )[~(is_shared & ops["collective"].duplicated())]
    keys = ["step", "group", "kind", "bytes", "complete"]
    sums = ops.groupby(keys, as_index=False, dropna=False)[["count", "transfer_us"]].sum()
    sums = sums.astype({"step": "int64", "bytes": "int64"})
    sizes = {group.id: group.size for group in job.groups.values() if group.complete}
    members = sums["group"].map(sizes).astype(float)
    passes = sums["kind"].map(RING_PASSES).astype(float)
    rate = sums["bytes"] * sums["count"] / sums["transfer_us"].where(sums["transfer_us"] > 0) / 1e3
    factor = (passes * (members - 1) / members).where(passes.notna(), 1)
    return sums.assign(algorithm_gb_per_s=rate, bus_gb_per_s=rate * factor)


def _references(job: Job) -> Mapping[str, float]:
    """What a link should reach: as set, else the chip's figures, else those of the first Ascend 910."""
    chip = next((origin.device_name for origin in job.origins.values() if origin.device_name), "")
    known = next(
        (gb_per_s for name, gb_per_s in LATER_CHIPS_GB_PER_S.items() if name in chip.upper()),
        FIRST_910_GB_PER_S,
    )
    given = job.settings.thresholds.reference_gb_per_s
    return {**known, **{str(transport): gb_per_s for transport, gb_per_s in given.items()}}
