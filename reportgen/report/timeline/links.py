"""Links that open the timeline on one instance, selected. There is none where the page lacks the instance's tile."""

import pandas as pd

from reportgen.model.run import Finding, Run
from reportgen.model.tables import results

CELL = ["rank", "step"]
EXAMPLE = list(results.EXAMPLE)


def held_tiles(run: Run) -> pd.DataFrame:
    return run[results.TILES].dropna(subset="data")


def link_to_finding(finding: Finding, run: Run) -> str | None:
    if not (instance := finding.instance):
        return None
    if instance.collective is not None:
        return (
            f"#timeline?rank={instance.rank}&step={instance.step}&collective={instance.collective}"
            "&lanes=members&show=selection"
        )
    tiles = held_tiles(run)
    is_held = ((tiles["rank"] == instance.rank) & (tiles["step"] == instance.step)).any()
    return _link(instance.rank, instance.step, instance.start_us, instance.end_us) if is_held else None


def links_to_spans(run: Run, rows: pd.DataFrame) -> "pd.Series[str]":
    """For each row with a rank, a step, a start and an end."""
    held = rows[_is_held(run, rows)]
    links = [_link(*row) for row in held[[*CELL, "start_us", "end_us"]].itertuples(index=False)]
    return pd.Series(links, held.index, "str").reindex(rows.index)


def links_to_examples(run: Run, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """For each value of the keys among operators or chains, the `link` to the example of its costliest row."""
    if EXAMPLE[0] not in rows:  # of an earlier release
        return rows[keys].head(0).assign(link=pd.Series(dtype="str"))
    best = (
        rows[_is_held(run, rows)]
        .sort_values("total_us", ascending=False, kind="stable")
        .drop_duplicates(keys)
    )
    links = [_link(*row) for row in best[[*CELL, *EXAMPLE]].itertuples(index=False)]
    return best[keys].assign(link=pd.Series(links, best.index, "str"))


def _is_held(run: Run, rows: pd.DataFrame) -> "pd.Series[bool]":
    tiles = pd.MultiIndex.from_frame(held_tiles(run)[CELL])
    return pd.Series(pd.MultiIndex.from_frame(rows[CELL]).isin(tiles), rows.index)


def _link(rank: int, step: int, start_us: float, end_us: float) -> str:
    return f"#timeline?rank={rank}&step={step}&range={start_us:.3f},{end_us:.3f}&show=selection"
