"""The longest collectives, each with its members lined up on one clock."""

from __future__ import annotations

import numpy as np
import pandas as pd

from reportgen.messages import say
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Section
from reportgen.report.pages.communication.section import named
from reportgen.report.scope import Steps
from reportgen.report.words import COMMUNICATION_PARTS

PER_ROLE = 10
MOST_MEMBERS = 24


def section(run: Run, steps: Steps) -> Section:
    if results.COMM_OPS not in run:
        return Section()
    ops = named(run, run[results.COMM_OPS])
    is_matched = ops["collective"].notna()
    context = {
        "operators": len(ops),
        "matched": int(is_matched.sum()),
        "incomplete": int((is_matched & ~ops["complete"]).sum()),
        "per_role": PER_ROLE,
        "most_members": MOST_MEMBERS,
    }
    # An operator that matched nothing stands alone, under a number that no collective has.
    ops["collective"] = np.where(is_matched, ops["collective"].fillna(0), -1 - np.arange(len(ops)))
    ops["longest_us"] = ops["end_us"] - ops["start_us"]
    each = ops.sort_values("longest_us", ascending=False, kind="stable").drop_duplicates("collective")
    each = each.assign(in_step=each["step"])
    longest = steps.with_mean(
        each.groupby(["step", "role"]).head(PER_ROLE), each.groupby("role").head(PER_ROLE)
    )
    members = ops[ops["collective"].isin(longest["collective"])]
    blamed = members[members["is_last"] & members["complete"]].set_index("collective")["rank"]
    longest = longest[
        ["step", "in_step", "role", "collective", "name", "kind", "bytes", "longest_us", "transfer_us"]
    ].assign(
        rate_gb_per_s=longest["bytes"].astype(float)
        / longest["transfer_us"].fillna(longest["longest_us"])
        / 1e3,
        waited_us=longest["waited_us"],
        members=longest["collective"].map(members["collective"].value_counts()),
        last=longest["collective"].map(blamed).astype("Int64"),
    )
    return Section(context, {"collectives": longest, "lined_up": _lined_up(members)}, {"lined_up": _lanes()})


def _lined_up(members: pd.DataFrame) -> pd.DataFrame:
    """The first and last members to arrive, each as a bar of waiting and a bar of transfer."""
    starts = members.groupby("collective")["start_us"]
    origin_us = starts.transform("min")
    members = members.assign(start_us=members["start_us"] - origin_us, end_us=members["end_us"] - origin_us)
    half = MOST_MEMBERS // 2
    members = members[(starts.rank("first") <= half) | (starts.rank("first", ascending=False) <= half)]
    joined_us = members["start_us"] + members["waited_us"]
    bars = pd.concat(
        [
            members.assign(column="waited_us", end_us=joined_us)[members["waited_us"] > 0],
            members.assign(column="transfer_us", start_us=joined_us)[joined_us.notna()],
            members.assign(column="unmatched_us")[joined_us.isna()],
        ]
    )
    return bars[["collective", "rank", "column", "start_us", "end_us"]].assign(
        part=bars["column"].map({column: part.label for column, part in COMMUNICATION_PARTS.items()}),
        time_us=bars["end_us"] - bars["start_us"],
    )


@charts.spec
def _lanes() -> alt.Chart:
    return (
        charts.chart()
        .mark_bar(strokeWidth=1.5)
        .encode(
            y=alt.Y("rank:O", axis=charts.rank_axis(), scale=alt.Scale(paddingInner=0.3)),
            x=alt.X("start_us:Q", axis=charts.axis("_us", say("Time since the first member arrived"))),
            x2="end_us:Q",
            color=charts.colour_by("column", COMMUNICATION_PARTS),
            stroke=charts.outline_by("column", COMMUNICATION_PARTS),
            tooltip=charts.tooltips(
                rank=say("Rank"), part=say("Part"), start_us=say("Start"), time_us=say("Time")
            ),
        )
        .properties(height=alt.Step(20))
    )
