"""Traffic between pairs of devices, with positions in a group translated to global ranks."""

from dataclasses import replace

import pandas as pd

from reportgen.messages import say_plural
from reportgen.model.capture import Notice
from reportgen.model.job import Job
from reportgen.model.schema import Schema
from reportgen.model.tables import assembled, digested

SEATS = Schema(group="str", position="int64", rank="int64")
SEAT = ["group", "position"]


def with_links_by_rank(job: Job) -> Job:
    """The job with its links by global rank. An end whose rank is unknown is null, and has its position."""
    links = job[digested.LINKS]
    positional = links[links["positional"]]
    listed, observed = _listed_seats(job, set(positional["group"].unique())), _observed_seats(positional)
    seats = pd.concat([listed, observed]).drop_duplicates(SEAT)
    ends = {}
    for end in ("src", "dst"):
        seated = links[["group", end]].set_axis(SEAT, axis=1).merge(seats, on=SEAT, how="left")
        ends[end] = (
            seated["rank"].set_axis(links.index).where(links["positional"], links[end]).astype("Int64")
        )
        ends[f"{end}_position"] = links[end].astype("Int64").where(ends[end].isna())
    keys = ["step", "group", "src", "dst", "transport", "src_position", "dst_position"]
    sums = links.assign(**ends).groupby(keys, as_index=False, dropna=False)[["bytes", "transit_ns"]].sum()
    sums["transit_us"] = sums["transit_ns"] / 1e3
    tables = {**job.tables, assembled.LINKS: sums[[*keys[:5], "bytes", "transit_us", *keys[5:]]]}
    return replace(job, tables=tables, warnings=job.warnings + _conflicts(job, listed, observed))


def _listed_seats(job: Job, wanted: set[str]) -> pd.DataFrame:
    """Members sit in order of rank, where all are known. A group as large as the job holds every rank."""
    stated_world = max(origin.world_size or 0 for origin in job.origins.values())
    rows = [
        (group.id, position, rank)
        for group in job.groups.values()
        if group.id in wanted
        and (group.size == stated_world or (group.complete and group.size == len(group.ranks)))
        for position, rank in enumerate(range(stated_world) if group.size == stated_world else group.ranks)
    ]
    return SEATS.table(pd.DataFrame(rows, columns=list(SEATS.dtypes)))


def _observed_seats(links: pd.DataFrame) -> pd.DataFrame:
    """A rank records the copies that it ran, so their source is its position. One to itself is surest."""
    surest_first = links.sort_values("src", key=lambda src: src != links["dst"], kind="stable")
    own = surest_first.drop_duplicates(["group", "rank"])
    return SEATS.table({"group": own["group"], "position": own["src"], "rank": own["rank"]})


def _conflicts(job: Job, listed: pd.DataFrame, observed: pd.DataFrame) -> tuple[Notice, ...]:
    both = observed.merge(listed, on=SEAT, suffixes=("", "_listed"))
    wrong = both[both["rank"] != both["rank_listed"]]
    if wrong.empty:
        return ()
    first = wrong.iloc[0]
    message = say_plural(
        "its link matrix puts rank {rank} at position {position} of group {group}, but the list of members, "
        "which was followed, has rank {listed} ({count:,} such conflict)",
        "its link matrix puts rank {rank} at position {position} of group {group}, but the list of members, "
        "which was followed, has rank {listed} ({count:,} such conflicts)",
        len(wrong),
        rank=int(first["rank"]),
        position=int(first["position"]),
        group=str(first["group"]),
        listed=int(first["rank_listed"]),
    )
    return (Notice(job.origins[first["rank"]].path, message),)
