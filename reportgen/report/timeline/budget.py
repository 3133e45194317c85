"""Spends the page's budget on whole tiles, the most telling first."""

import math
from collections.abc import Callable, Iterator

import pandas as pd
from msgspec import structs

from reportgen.model import standouts
from reportgen.model.run import Run, within_headline
from reportgen.model.tables import results
from reportgen.report.scope import ranks_within
from reportgen.report.timeline.detail import detail_of
from reportgen.report.timeline.lanes import HELD_LANES, steps_by_interest

TILES_PER_MB, FEWEST_TILES = 64, 512
"""Each tile brings a lane and entries of menus with it, so their number is limited too, however small they are."""
TAG_BYTES = 80
FIRST_GAPS = 12
"""The rows that the Host page shows at first."""


def with_tiles(run: Run, fetch: Callable[[int], bytes], budget_mb: float) -> Run:
    """Fetches the data of the run's tiles by their keys, as far as the budget goes."""
    if results.TILES not in run:
        return run
    tiles = run[results.TILES]
    data: list[bytes | None] = [None] * len(tiles)
    keys, sizes = tiles["key"].tolist(), embedded_bytes(tiles).tolist()
    room_bytes, room_tiles = budget_mb * 1e6, max(FEWEST_TILES, TILES_PER_MB * budget_mb)
    for row in _most_wanted_first(run):
        if sizes[row] <= room_bytes and room_tiles >= 1:
            data[row], room_bytes, room_tiles = fetch(keys[row]), room_bytes - sizes[row], room_tiles - 1
    tiles = tiles.drop(columns="key").assign(data=pd.Series(data, tiles.index, object))
    tables = {results.TILES.name: tiles, results.DETAIL.name: detail_of(tiles)}
    return structs.replace(
        run, tables=run.tables | {name: rows for name, rows in tables.items() if len(rows)}
    )


def embedded_bytes(tiles: pd.DataFrame) -> "pd.Series[int]":
    return 4 * ((tiles["size_bytes"] + 2) // 3) + TAG_BYTES


def budget_for_all(tiles: pd.DataFrame) -> int:
    by_count = len(tiles) / TILES_PER_MB if len(tiles) > FEWEST_TILES else 0
    return math.ceil(max(embedded_bytes(tiles).sum() / 1e6, by_count))


def _most_wanted_first(run: Run) -> list[int]:
    """The rows of the table of tiles."""
    tiles = run[results.TILES]
    steps = steps_by_interest(run, tiles["step"].unique().tolist())
    ranks = tiles["rank"].unique().tolist()
    order = pd.DataFrame(
        {
            "is_set_aside": tiles["step"].isin(run.info.set_aside_steps),
            "is_unusual": ~tiles["rank"].isin(ranks_within(run, HELD_LANES, ranks)),
            "step": pd.Index(steps).get_indexer(pd.Index(tiles["step"])),
            "is_listed_late": ~tiles["rank"].isin(ranks_within(run, 8, ranks)),
        }
    )
    rest = order.sort_values(list(order.columns), kind="stable").index.tolist()
    rows = {cell: row for row, cell in enumerate(zip(tiles["rank"], tiles["step"], strict=True))}
    wanted = [rows[cell] for cell in _wanted(within_headline(run), tiles["step"][rest[0]]) if cell in rows]
    return list(dict.fromkeys([*wanted, *rest]))


def _wanted(run: Run, slowest: int) -> Iterator[tuple[int, int]]:
    """Ranks and steps: the targets of links, a healthy peer of each culprit, and a rank of each stage."""
    instances = [finding.instance for finding in run.findings if finding.instance]
    yield from ((each.rank, each.step) for each in instances)
    yield from ((rank, slowest) for rank in standouts.culprits(run))
    gaps, chains = run[results.IDLE_GAPS], run[results.CHAINS]
    gaps = gaps.assign(length_us=gaps["end_us"] - gaps["start_us"]).nlargest(FIRST_GAPS, "length_us")
    for rows in (gaps, chains.nlargest(1, "gain_us")):
        yield from zip(rows["rank"].tolist(), rows["step"].tolist(), strict=True)
    steps = {each.rank: each.step for each in reversed(instances)}
    yield from ((peer, steps.get(rank, slowest)) for rank, peer in standouts.healthy_peers(run).items())
    yield from ((rank, slowest) for rank in standouts.stage_ranks(run))
