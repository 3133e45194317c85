"""The tree of where device time went, and the operators behind each of its leaves."""

import numpy as np
import pandas as pd

from reportgen.analysis.breakdown import as_saved
from reportgen.analysis.timeline import aligned
from reportgen.arrays import numbered
from reportgen.model.job import Job
from reportgen.model.run import Result
from reportgen.model.tables import assembled, digested, results
from reportgen.model.tree import COMMUNICATION, COMPUTING, FREE, OTHER, TOTAL, TRANSMIT, WAIT

TOP_ROWS = {COMPUTING: "computing_us", COMMUNICATION: "exposed_communication_us", FREE: "free_us"}
SMALLEST_REMAINDER_US = 0.5
KEYS = ["rank", "step", "path"]
ROLL_UP = {"total_us": "sum", "count": "sum", "min_us": "min", "max_us": "max"}


def analyse(job: Job) -> Result:
    inferred = exposed_by_inferred_group(job[digested.UNGROUPED], job[assembled.OPS])
    exposed = pd.concat([job[digested.EXPOSED], inferred]).sort_values(["rank", "step"], ignore_index=True)
    exposed = exposed.assign(role=exposed["group"].map(job.roles).astype("str"))
    kernels = aligned(job, job[digested.OPERATORS])[list(results.OPERATORS.columns)]
    overall = tree(as_saved(job), kernels, exposed)
    return Result(
        tables={
            results.OVERALL: overall,
            results.OPERATORS: kernels,
            results.EXPOSED: exposed.drop(columns="label"),
        }
    )


def tree(breakdown: pd.DataFrame, operators: pd.DataFrame, exposed: pd.DataFrame) -> pd.DataFrame:
    """Top rows from the breakdown; below them, sums of durations, which concurrency can push higher."""
    totals = breakdown.set_index(["rank", "step"])[list(TOP_ROWS.values())].set_axis(list(TOP_ROWS), axis=1)
    totals[TOTAL] = totals.sum(axis=1, skipna=False)
    top = totals.reset_index().melt(["rank", "step"], var_name="path", value_name="total_us")

    categories = _categories(operators)
    is_root = categories["path"] == COMPUTING
    top = top.merge(categories[is_root], on=KEYS, how="left", suffixes=("", "_listed"))
    remainder = top[["rank", "step"]].assign(
        path=f"{COMPUTING}/{OTHER}", total_us=top["total_us"] - top["total_us_listed"]
    )
    rows = [top, categories[~is_root], remainder[remainder["total_us"] > SMALLEST_REMAINDER_US]]
    whole = pd.concat([*rows, _groups(exposed)], ignore_index=True).dropna(subset="total_us")
    return results.OVERALL.table(whole.sort_values(KEYS))


def _categories(operators: pd.DataFrame) -> pd.DataFrame:
    leaves = operators.groupby(KEYS, as_index=False).agg(ROLL_UP)
    ancestry = pd.DataFrame(
        [
            (path, path.rsplit("/", climb)[0])
            for path in leaves["path"].unique()
            for climb in range(path.count("/") + 1)
        ],
        columns=["leaf", "path"],
        dtype="str",
    )
    climbed = leaves.rename(columns={"path": "leaf"}).merge(ancestry, on="leaf")
    return climbed.groupby(KEYS, as_index=False).agg(ROLL_UP)


def _groups(exposed: pd.DataFrame) -> pd.DataFrame:
    labelled = exposed.assign(path=f"{COMMUNICATION}/" + exposed["label"].str.replace("/", "_"))
    sums = labelled.groupby(KEYS, as_index=False)[["exposed_us", "wait_us"]].sum(min_count=1)
    parts = {
        "": sums["exposed_us"],
        f"/{WAIT}": sums["wait_us"],
        f"/{TRANSMIT}": sums["exposed_us"] - sums["wait_us"],
    }
    return pd.concat([sums.assign(path=sums["path"] + part, total_us=time) for part, time in parts.items()])


def exposed_by_inferred_group(ungrouped: pd.DataFrame, ops: pd.DataFrame) -> pd.DataFrame:
    """Exposed time in the groups that matching inferred. What it could not place has a null group."""
    keys = ["rank", "step", "group"]
    spans = ungrouped.merge(ops[["rank", "op", "group"]]).sort_values("from_ns", kind="stable")
    sets = numbered(spans, keys)
    reached = spans["to_ns"].groupby(sets).cummax().groupby(sets).shift(fill_value=0)
    spans["exposed_us"] = (spans["to_ns"] - np.maximum(spans["from_ns"], reached)).clip(lower=0) / 1e3
    return spans.groupby(keys, as_index=False, dropna=False)[["exposed_us"]].sum()
