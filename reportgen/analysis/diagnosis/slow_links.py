"""Groups whose transfers take longer than comparable ones elsewhere, and the link that makes them so."""

from collections import defaultdict
from dataclasses import replace
from urllib.parse import urlencode

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Case
from reportgen.analysis.diagnosis.cluster.culprits import with_link_action
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.analysis.rules import Detected, Detection, Need, NotCheckable, rule
from reportgen.arrays import median_of_others, numbered
from reportgen.messages import say
from reportgen.model.capture import P2P_KINDS
from reportgen.model.collectives import UNEVEN_EXITS
from reportgen.model.job import Job
from reportgen.model.links import usual_transit_us
from reportgen.model.names import name_ranks
from reportgen.model.tables import assembled, digested

SLOW_BELOW = 0.8
"""A transfer or link is slow below this share of the usual speed."""
NOTHING_COMPARABLE = say("no two process groups move the same data, and there is no link matrix")
MOST_CULPRITS = 8
PARTY = ["group", "low", "high"]
"""Those who communicate: a group, or within a pipeline group the two ends of a send."""

Link = tuple[object, ...]
"""A source and a destination rank; or -1, -1 and a party, where the matrix shows no slow link."""


def _may_compare(case: Case) -> bool:
    ops = case.replay.ops
    return (
        _has_matrix(case)
        or ops["group"][ops["complete"]].nunique() > 1
        or bool(ops["kind"].isin(P2P_KINDS).any())
    )


def _has_matrix(case: Case) -> bool:
    return bool(case.job[assembled.LINKS]["bytes"].any())


@rule("slow-link", say("links"), needs=[Need(_may_compare, NOTHING_COMPARABLE)], is_located=True)
def slow_links(case: Case) -> Detected:
    collectives, cells = _collectives(case), _slow_cells(case.job)
    if not _has_matrix(case) and collectives["usual_us"].isna().all():
        yield NotCheckable(NOTHING_COMPARABLE)
        return
    for link, slow in _culprits(collectives, cells)[:MOST_CULPRITS]:
        yield _detection(case, slow, cells[(cells["src"] == link[0]) & (cells["dst"] == link[1])])


def _at_usual_speed(case: Case, slow: pd.DataFrame) -> Scenario:
    base, collective = case.scenario, case.replay.ops["collective"]
    excess = collective.map(slow["transfer_us"] - slow["usual_us"]).to_numpy(float, na_value=0)
    return replace(base, transfer=(base.transfer - excess.clip(min=0)).clip(min=0))


def _collectives(case: Case) -> pd.DataFrame:
    """Each complete collective, with the `usual_us` of comparable ones in other parties."""
    ops = case.replay.ops
    ops = ops.assign(
        transfer_us=(ops["end_ns"] - ops["start_ns"]).groupby(ops["meeting"]).transform("min") / 1e3
    )
    ops = ops[ops["complete"] & ops["group"].notna() & ~ops["kind"].isin(UNEVEN_EXITS)]
    transfers = case.job[digested.TRANSFERS]
    moved = transfers[transfers["transport"].isin(("SDMA", "RDMA"))]
    moved = moved.assign(moved=moved["bytes"], remote=moved["transport"] == "RDMA")
    moved = moved.groupby(["rank", "op"], as_index=False).agg({"moved": "sum", "remote": "any"})
    ops = ops.merge(moved, "left", ["rank", "op"])
    hosts = {rank: origin.host for rank, origin in case.job.origins.items()}
    ops = ops.assign(host=pd.factorize(ops["rank"].map(hosts))[0], remote=ops["remote"].eq(True))
    each = (
        ops.assign(bytes=ops["bytes"].astype(float).fillna(ops["moved"]))
        .groupby("collective")
        .agg(
            **{
                column: (column, "first")
                for column in ("group", "kind", "role", "stage", "ordinal", "transfer_us")
            },
            low=("rank", "min"),
            high=("rank", "max"),
            members=("rank", "size"),
            hosts=("host", "nunique"),
            bytes=("bytes", "max"),
            remote=("remote", "any"),
        )
    )
    each = each[each["members"] > 1]
    # Where the size is unknown, only the same op of the same program is known to move the same.
    sized = each["bytes"].notna()
    traits = each.assign(**{column: each[column].mask(sized) for column in ("role", "stage", "ordinal")})
    traits["kind"] = traits["kind"].mask(traits["kind"].isin(P2P_KINDS) & sized, "send")
    each["class"] = numbered(
        traits, ["kind", "bytes", "members", "hosts", "remote", "role", "stage", "ordinal"]
    )
    medians = each.groupby(["class", *PARTY], as_index=False)[["transfer_us"]].median()
    medians["usual_us"] = median_of_others(medians["transfer_us"], medians["class"])
    return each.reset_index().merge(medians.drop(columns="transfer_us")).set_index("collective")


def _slow_cells(job: Job) -> pd.DataFrame:
    """Cells of the link matrix that are slow beside those of the same transport and about the same size."""
    links = job[assembled.LINKS]
    links = links.assign(usual_us=usual_transit_us(links)).dropna(subset=["src", "dst", "usual_us"])
    cells = links.groupby(["group", "src", "dst", "transport"], as_index=False)[
        ["bytes", "transit_us", "usual_us"]
    ].sum()
    cells["share"] = cells["usual_us"] / cells["transit_us"]
    return cells[cells["share"] < SLOW_BELOW].sort_values("share")


def _culprits(collectives: pd.DataFrame, cells: pd.DataFrame) -> list[tuple[Link, pd.DataFrame]]:
    """Slow collectives with their usual times, gathered by the slow link they use or else by party."""
    crossed = collectives.reset_index().merge(cells[["group", "src", "dst", "share"]], on="group")
    inside = crossed[["src", "dst"]].ge(crossed["low"], axis=0) & crossed[["src", "dst"]].le(
        crossed["high"], axis=0
    )
    crossed = (
        crossed[inside.all(axis=1)].sort_values("share").drop_duplicates("collective").set_index("collective")
    )
    collectives = collectives.join(crossed[["src", "dst", "share"]])
    # With no comparable group to compare with, a transfer is taken to go at the pace of its slowest link.
    collectives["usual_us"] = collectives["usual_us"].fillna(
        collectives["transfer_us"] * collectives["share"]
    )
    compared = collectives.dropna(subset="usual_us")
    sums = compared.groupby(PARTY)[["usual_us", "transfer_us"]].transform("sum")
    found: dict[Link, list[pd.DataFrame]] = defaultdict(list)
    for party, slow in compared[sums["usual_us"] < SLOW_BELOW * sums["transfer_us"]].groupby(PARTY):
        link = slow[["src", "dst"]].dropna()
        found[tuple(link.iloc[0].astype(int)) if len(link) else (-1, -1, *party)].append(slow)
    return sorted(
        ((link, pd.concat(parts)) for link, parts in found.items()), key=lambda c: -_excess_us(c[1])
    )


def _excess_us(slow: pd.DataFrame) -> float:
    return float((slow["transfer_us"] - slow["usual_us"]).clip(lower=0).sum())


def _detection(case: Case, slow: pd.DataFrame, cells: pd.DataFrame) -> Detection:
    first = slow.iloc[0]
    group = case.job.groups[first["group"]]
    ranks = (int(first["low"]), int(first["high"])) if first["members"] == 2 else group.ranks
    times = {
        name: units.duration(slow[column].sum() / case.step_count)
        for name, column in (("time", "transfer_us"), ("usual", "usual_us"))
    }
    if group.role:
        title = say(
            "Transfers are slow in the {role} group of {ranks}.", role=group.role, ranks=name_ranks(ranks)
        )
        detail = say(
            "The {role} transfers that use it take {time} per step, where {usual} is usual.",
            role=group.role,
            **times,
        )
    else:
        title = say("Transfers are slow in the process group of {ranks}.", ranks=name_ranks(ranks))
        detail = say("The transfers that use it take {time} per step, where {usual} is usual.", **times)
    lines = []
    if len(cells):
        cell = cells.iloc[0]
        ranks = (int(cell["src"]), int(cell["dst"]))
        title = say(
            "The {transport} link from rank {src} to rank {dst} is slow.",
            transport=cell["transport"],
            src=ranks[0],
            dst=ranks[1],
        )
        speed, usual = (float(cell["bytes"] / cell[time] / 1e3) for time in ("transit_us", "usual_us"))
        lines.append(
            say(
                "Its bandwidth is {speed:.3g} GB/s, against {usual:.3g} GB/s on comparable links.",
                speed=speed,
                usual=usual,
            )
        )
    hosts = sorted({origin.host for rank in ranks if (origin := case.job.origins.get(rank)) and origin.host})
    if len(hosts) == 1:
        lines.append(say("It lies within {host}.", host=hosts[0]))
    elif len(hosts) == 2:
        lines.append(say("It lies between {host} and {other}.", host=hosts[0], other=hosts[1]))
    fixed = _at_usual_speed(case, slow)
    seen = Detection(
        worth_us=_excess_us(slow) / case.step_count,
        change=fixed,
        ranks=sorted(ranks),
        title=title,
        detail=detail,
        evidence=lines,
        remedy=say(
            "Check the ports, cables and switch between these devices for errors or a lowered rate, and for "
            "other traffic. Run a bandwidth test on this path."
        ),
        fix=say("Fix the link ({ranks})", ranks=name_ranks(ranks, 12)),
        link=f"#communication?{urlencode({'role': group.role or '', 'rank': ranks[0]})}&show=links",
    )
    return with_link_action(case, seen, fixed)
