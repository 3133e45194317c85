"""Time by role, by group and by member: wait against transfer, and who arrives last."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from reportgen import units
from reportgen.layout import GROUP_MEANINGS
from reportgen.messages import Message, say, sentences, verbatim
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report import charts
from reportgen.report.charts import alt
from reportgen.report.page import Section
from reportgen.report.pages.communication.section import NO_NAME, UNKNOWN, named, per_step
from reportgen.report.scope import ALL, CHART_RANKS, Steps
from reportgen.report.words import COMMUNICATION_PARTS

MEMBER_BUDGET = 12_000
TIMES = ["elapsed_us", *COMMUNICATION_PARTS]
RECORDED = ["recorded_transit_us", "recorded_wait_us", "recorded_sync_us", "recorded_idle_us"]
ACROSS_STAGES = ("pp", "embd", "mp")
NOTABLE_SHARE = 0.1
"""Of the role's time. The summary mentions no smaller part, and names no rank whose lead in delay is smaller."""


def section(run: Run, steps: Steps) -> Section:
    if results.GROUP_TIMES not in run:
        return Section()
    times = named(run, run[results.GROUP_TIMES])
    divided_us = times["transfer_us"].fillna(0) + times["waited_us"].fillna(0)
    undivided_us = (times["elapsed_us"] - divided_us).round(3)
    times["unmatched_us"] = undivided_us.where(undivided_us > 0)
    members = _members(run, steps, times)
    roles, groups = _summed(members, ["role"]), _summed(members, ["role", "group"])
    held = _costliest_groups(groups)
    return Section(
        context={
            "held_groups": len(held),
            "all_groups": groups["group"].nunique(),
            "chart_ranks": CHART_RANKS,
            "meanings": {role: GROUP_MEANINGS[role] for role in roles["role"] if role in GROUP_MEANINGS},
        },
        data={
            "summary": _summary(roles),
            "roles": roles,
            "groups": _described(run, groups[groups["group"].isin(held)]),
            "members": _with_ratios(members[members["group"].isin(held)]),
        },
        charts={"roles": _role_bars(), "members": _member_bars()},
    )


def _members(run: Run, steps: Steps, times: pd.DataFrame) -> pd.DataFrame:
    """Each rank's sums by group. Its mean is over its own steps, which can be fewer than the job's."""
    sums = ["count", *TIMES, "last_count", "delay_us", *RECORDED]
    members = per_step(steps, times, ["role", "group", "rank"], sums)
    own_steps = (
        (times if run[results.BREAKDOWN].empty else run[results.BREAKDOWN]).groupby("rank")["step"].nunique()
    )
    scale = (len(steps.captured) / members["rank"].map(own_steps)).where(members["step"] == ALL).fillna(1)
    return members.assign(**members[sums].mul(scale, axis=0))


def _summed(members: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The average member's times and the member who delays the others most, costliest first."""
    keys = ["step", *keys]
    sums = ["count", "last_count", *TIMES]
    ranks = members.groupby([*keys, "rank"], as_index=False)[[*sums, "delay_us"]].sum(min_count=1)
    grouped = ranks.groupby(keys)
    rows = grouped[sums].sum(min_count=1).div(grouped.size(), axis=0)
    late = ranks[ranks["delay_us"] > 0].sort_values("delay_us", kind="stable")
    late["lead_us"] = late.groupby(keys)["delay_us"].diff().fillna(late["delay_us"])
    last = late.drop_duplicates(keys, keep="last").set_index(keys)
    rows = rows.assign(
        captured=grouped.size(),
        longest_us=grouped["elapsed_us"].max(),
        waited_share=rows["waited_us"] / rows["elapsed_us"],
        last=last["rank"].astype("Int64"),
        delay_us=last["delay_us"],
        lead_us=last["lead_us"],
    )
    return rows.reset_index().sort_values("elapsed_us", ascending=False, kind="stable")


def _costliest_groups(groups: pd.DataFrame) -> list[str]:
    """As many groups as the budget holds, with an equal share of it for each role."""
    groups = groups.sort_values("longest_us", ascending=False, kind="stable").drop_duplicates("group")
    before = groups.groupby("role")["captured"].cumsum() - groups["captured"]
    groups = groups.loc[before.sort_values(kind="stable").index]
    fits = groups["captured"].cumsum() <= MEMBER_BUDGET
    return list(groups["group"][fits | ~groups["role"].duplicated()].tolist())


def _described(run: Run, groups: pd.DataFrame) -> pd.DataFrame:
    known = run[results.GROUPS]
    known = known.set_index("group")
    ranks = (
        known["ranks"]
        .astype("str")
        .str.replace(",", ", ")
        .str.replace(r"^(.{18,}?), .+", r"\1, …", regex=True)
    )
    members = {
        group: verbatim(text) if is_complete else say("{ranks} and perhaps others", ranks=text)
        for group, text, is_complete in zip(known.index, ranks, known["complete"], strict=True)
        if pd.notna(text)
    }
    roles = dict(zip(groups["group"], groups["role"], strict=True))
    titles = {group: _title(role, members.get(group)) for group, role in roles.items()}
    return groups.assign(
        ranks=groups["group"].map({group: members.get(group, NO_NAME[UNKNOWN]) for group in roles}),
        title=groups["group"].map(titles),
        size=groups["group"].map(known["size"]),
    )


def _title(role: str, ranks: Message | None) -> Message:
    name = NO_NAME.get(role, role)
    if ranks is None:
        return say("the {role} group", role=name)
    return say("the {role} group of ranks {ranks}", role=name, ranks=ranks)


def _with_ratios(members: pd.DataFrame) -> pd.DataFrame:
    transit, wait, sync = (members[column] for column in RECORDED[:3])
    elapsed = members.groupby(["step", "group"])["elapsed_us"]
    from_an_end = pd.concat([elapsed.rank("first"), elapsed.rank("first", ascending=False)], axis=1).min(
        axis=1
    )
    return members.assign(
        recorded_wait_share=wait / (wait + transit),
        recorded_sync_share=sync / (sync + transit),
        charted=from_an_end <= CHART_RANKS // 2,
    )


def _summary(roles: pd.DataFrame) -> pd.DataFrame:
    costliest = roles.groupby("step").head(3).to_dict("records")
    return pd.DataFrame([{"step": role["step"], "text": _account(role)} for role in costliest])


def _account(role: Mapping[Hashable, Any]) -> Message:
    name, time = NO_NAME.get(role["role"], role["role"]), units.duration(role["elapsed_us"])
    if pd.isna(role["waited_share"]):
        return say(
            "In {role} groups the average member spends {time}; wait and transfer cannot be told apart.",
            role=name,
            time=time,
        )
    said = [
        say(
            "In {role} groups the average member spends {time}, {share} of it waiting.",
            role=name,
            time=time,
            share=units.percent(role["waited_share"]),
        )
    ]
    notable_us = NOTABLE_SHARE * role["elapsed_us"]
    if role["unmatched_us"] > notable_us:
        unsplit = units.duration(role["unmatched_us"])
        said.append(say("{time} cannot be split into wait and transfer.", time=unsplit))
    if pd.isna(role["last_count"]):
        said.append(say("Some members were not profiled, so what is drawn as transfer may be more waiting."))
    if role["lead_us"] > notable_us:
        delay = units.duration(role["delay_us"])
        said.append(say("Rank {rank} keeps others waiting longest: {time}.", rank=role["last"], time=delay))
    if role["role"] in ACROSS_STAGES:
        said.append(say("These waits cross stages, so they include the pipeline bubble and stage imbalance."))
    return sentences(*said)


@charts.spec
def _role_bars() -> alt.Chart:
    return (
        charts.stacked_parts(charts.chart(), COMMUNICATION_PARTS)
        .encode(
            y=alt.Y("role_name:N", sort=None, axis=alt.Axis(title=None, ticks=False)),
            x=alt.X("time_us:Q", axis=charts.axis("time_us", say("Time per step, on the average member"))),
            tooltip=charts.tooltips(
                role_name=say("Role"), part=say("Part"), time_us=say("Time"), elapsed_us=say("Total")
            ),
        )
        .properties(height=alt.Step(26))
    )


@charts.spec
def _member_bars() -> alt.Chart:
    return (
        charts.stacked_parts(charts.chart(), COMMUNICATION_PARTS)
        .transform_filter("datum.charted")
        .encode(
            x=alt.X("rank:O", axis=charts.rank_axis(), scale=alt.Scale(paddingOuter=0.5, paddingInner=0.3)),
            y=alt.Y("time_us:Q", axis=charts.axis("time_us", say("Time per step"))),
            tooltip=charts.tooltips(
                rank=say("Rank"), part=say("Part"), time_us=say("Time"), delay_us=say("Kept others waiting")
            ),
        )
        .properties(height=180)
    )
