"""Idle time that the diagnosis found to be a wait at a hidden barrier is saved under that cause.

Read alone, a rank's capture puts such a wait down to whatever its host was in meanwhile, such as Python.
"""

import pandas as pd
from msgspec import structs

from reportgen.model.run import Run
from reportgen.model.tables import results

BARRIER = "barrier"
KEYS = ["rank", "step"]


def with_barrier_waits(run: Run) -> Run:
    own = run[results.OWN_TIME]
    if results.IDLE not in run or not (own["barrier_us"] > 0).any():
        return run
    waits = _waits(run[results.IDLE], own)
    changes = {
        results.IDLE: _split,
        results.IDLE_PLACES: _split,
        results.IDLE_GAPS: _renamed,
        results.IDLE_SPANS: _renamed,
    }
    changed = {table.name: change(run[table], waits) for table, change in changes.items() if table in run}
    return structs.replace(run, tables={**run.tables, **changed})


def _waits(idle: pd.DataFrame, own: pd.DataFrame) -> "pd.Series[float]":
    """Each wait by rank, step and the cause that hides it: the one that most exceeds the last arrival's."""
    own = own.dropna(subset="barrier_us")
    last = own.loc[own.groupby("step")["barrier_us"].idxmin(), KEYS]
    usual_us = idle.merge(last).set_index(["step", "cause"])["idle_us"].rename("usual_us")
    rows = idle.merge(own.loc[own["barrier_us"] > 0, [*KEYS, "barrier_us"]])
    excess_us = rows["idle_us"] - rows.join(usual_us, on=["step", "cause"])["usual_us"].fillna(0)
    rows = rows.loc[excess_us.groupby([rows[key] for key in KEYS]).idxmax()].set_index([*KEYS, "cause"])
    return rows["barrier_us"].clip(upper=rows["idle_us"]).rename("wait_us")


def _split(table: pd.DataFrame, waits: "pd.Series[float]") -> pd.DataFrame:
    """Moves each wait out of the row that holds most of it, into a row of its own."""
    wait_us = table.join(waits, on=[*KEYS, "cause"])["wait_us"]
    largest = table.sort_values("idle_us", kind="stable").drop_duplicates([*KEYS, "cause"], keep="last")
    holds = table.index.isin(largest.index) & (table["idle_us"] > wait_us / 2)
    moved_us = wait_us.clip(upper=table["idle_us"]).where(holds, 0)
    rest = table.assign(idle_us=table["idle_us"] - moved_us)
    parts = [rest[rest["idle_us"] > 0], table.assign(cause=BARRIER, idle_us=moved_us)[holds]]
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def _renamed(spans: pd.DataFrame, waits: "pd.Series[float]") -> pd.DataFrame:
    """Gives the wait to the longest spans of its cause, for as long as it fills most of each."""
    rows = spans.join(waits, on=[*KEYS, "cause"]).assign(length_us=spans["end_us"] - spans["start_us"])
    rows = rows.dropna(subset="wait_us").sort_values("length_us", ascending=False, kind="stable")
    middles_us = rows.groupby(KEYS)["length_us"].cumsum() - rows["length_us"] / 2
    is_wait = spans.index.isin(rows.index[middles_us < rows["wait_us"]])
    return spans.assign(cause=spans["cause"].mask(is_wait, BARRIER))
