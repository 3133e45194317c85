"""Groups whose transfers take longer than like ones elsewhere, and the link that makes them so."""

from collections import defaultdict
from dataclasses import replace
from urllib.parse import urlencode

import pandas as pd

from reportgen import units
from reportgen.analysis.diagnosis.case import Answer, Case, State
from reportgen.analysis.diagnosis.replay import Scenario
from reportgen.arrays import median_of_others, numbered
from reportgen.model import kinds
from reportgen.model.capture import P2P_KINDS
from reportgen.model.collectives import UNEVEN_EXITS
from reportgen.model.job import Job
from reportgen.model.links import usual_transit_us
from reportgen.model.names import name_ranks
from reportgen.model.run import Finding
from reportgen.model.tables import assembled, digested

SLOW_BELOW = 0.8
"""A transfer or link is slow below this share of the usual speed."""
NOTHING_ALIKE = "no two groups move the same data, and there is no link matrix"
MOST_CULPRITS = 8
PARTY = ["group", "low", "high"]
"""Those who communicate: a group, or within a pipeline group the two ends of a send."""

Link = tuple[object, ...]
"""A source and a destination rank; or -1, -1 and a party, where the matrix shows no slow link."""


def ask(case: Case, state: State) -> Answer:
    base, ops = state.scenario, case.replay.ops
    has_matrix = case.job[assembled.LINKS]["bytes"].any()
    if (
        not has_matrix
        and ops["group"][ops["complete"]].nunique() < 2
        and not ops["kind"].isin(P2P_KINDS).any()
    ):
        return Answer(not_checkable=NOTHING_ALIKE)
    collectives, cells = _collectives(case), _slow_cells(case.job)
    if not has_matrix and collectives["usual_us"].isna().all():
        return Answer(not_checkable=NOTHING_ALIKE)
    culprits = _culprits(collectives, cells)[:MOST_CULPRITS]

    def mended(slow: pd.DataFrame) -> Scenario:
        excess = ops["collective"].map(slow["transfer_us"] - slow["usual_us"]).to_numpy(float, na_value=0)
        return replace(base, transfer=(base.transfer - excess.clip(min=0)).clip(min=0))

    at_stake = [_excess_us(slow) / case.step_count for _, slow in culprits]
    worth = case.worth(base, (mended(slow) for _, slow in culprits), at_stake)
    findings = (
        _finding(case, slow, cells[(cells["src"] == link[0]) & (cells["dst"] == link[1])], worth_us)
        for (link, slow), worth_us in zip(culprits, worth, strict=True)
        if case.matters(worth_us)
    )
    return Answer(tuple(findings))


def _collectives(case: Case) -> pd.DataFrame:
    """Each complete collective, with the `usual_us` of like ones in other parties."""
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
    likeness = each.assign(**{column: each[column].mask(sized) for column in ("role", "stage", "ordinal")})
    likeness["kind"] = likeness["kind"].mask(likeness["kind"].isin(P2P_KINDS) & sized, "send")
    each["like"] = numbered(
        likeness, ["kind", "bytes", "members", "hosts", "remote", "role", "stage", "ordinal"]
    )
    medians = each.groupby(["like", *PARTY], as_index=False)[["transfer_us"]].median()
    medians["usual_us"] = median_of_others(medians["transfer_us"], medians["like"])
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
    # With no like group to compare with, a transfer is taken to go at the pace of its slowest link.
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


def _finding(case: Case, slow: pd.DataFrame, cells: pd.DataFrame, worth_us: float) -> Finding:
    first = slow.iloc[0]
    group = case.job.groups[first["group"]]
    role = f"{group.role} " if group.role else ""
    ranks = (int(first["low"]), int(first["high"])) if first["members"] == 2 else group.ranks
    title = f"Transfers are slow in the {role}group of {name_ranks(ranks)}."
    lines = []
    if len(cells):
        cell = cells.iloc[0]
        ranks = (int(cell["src"]), int(cell["dst"]))
        title = f"The {cell['transport']} link from rank {ranks[0]} to rank {ranks[1]} is slow."
        speed, usual = (cell["bytes"] / cell[time] / 1e3 for time in ("transit_us", "usual_us"))
        lines.append(f"It carries {speed:.3g} GB/s, against {usual:.3g} GB/s on like links.")
    hosts = sorted({origin.host for rank in ranks if (origin := case.job.origins.get(rank)) and origin.host})
    if 0 < len(hosts) <= 2:
        lines.append(f"It lies {'within' if len(hosts) == 1 else 'between'} {' and '.join(hosts)}.")
    took, usually = (
        units.duration(slow[time].sum() / case.step_count) for time in ("transfer_us", "usual_us")
    )
    return case.finding(
        worth_us,
        kind=kinds.SLOW_LINK.name,
        ranks=tuple(sorted(ranks)),
        title=title,
        detail=f"The {role}transfers that use it take {took} a step, where {usually} is usual. "
        + case.outcome("At the usual speed", worth_us),
        evidence=tuple(lines),
        remedy="Check the ports, cables and switch between these devices for errors or a lowered rate, and for "
        "other traffic. Run a bandwidth test on this path.",
        link=f"#communication?{urlencode({'role': group.role or '', 'rank': ranks[0]})}&show=links",
    )
