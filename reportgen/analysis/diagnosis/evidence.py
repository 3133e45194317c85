"""The kernels and host ops in which some ranks differ from others."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from reportgen import units
from reportgen.messages import Message, say, sentences, verbatim
from reportgen.model.job import Job
from reportgen.model.tables import digested

MOST_LINES = 4
LEAST_SHARE_OF_LARGEST = 0.05
"""Beside the largest difference, one below this share of it explains nothing."""
LONGEST_NAME = 70
PARTICULARS = r"(CompiledFxGraph )\w+|\b0x[0-9a-fA-F]{6,}\b|\b[0-9a-f]{16,}\b|\b[a-z][a-z2-7]{50,51}\b"
"""Inductor's graph hashes, addresses, and other hashes in hexadecimal or base 32."""


def slower_kernels(job: Job, ranks: Collection[int], others: Collection[int], whom: Message) -> list[Message]:
    operators = job[digested.OPERATORS]
    operators = operators[operators["rank"].isin([*ranks, *others])]
    named = comparable(operators["type"]).fillna(comparable(operators["name"]))
    shapes = comparable(operators["input_shapes"].str.rstrip(";")).str.replace(",", "×")
    shapes = (
        (" (" + shapes.str.strip(";").str.replace(";+", ", ", regex=True) + ")").replace(" ()", "").fillna("")
    )
    # Against a rank that recorded no shapes, every kernel with shapes would seem to run on one side only.
    all_have_shapes = operators.groupby("rank")["input_shapes"].count().all()
    times = _differences(
        operators.assign(name=named + shapes if all_have_shapes else named), job, ranks, others
    )
    return [_sentence(verbatim(name), each, whom) for name, each in times.head(MOST_LINES).iterrows()]


def slower_host_ops(
    job: Job, ranks: Collection[int], others: Collection[int], whom: Message
) -> list[Message]:
    """One line for each nest of host ops, under the name of the outermost that differs."""
    table = job[digested.HOST_TIMES]
    table = table[table["rank"].isin([*ranks, *others])]
    table = table.assign(name=comparable(table["name"]), within=comparable(table["within"]))
    times = _differences(table, job, ranks, others)
    around = table[table["rank"].isin(ranks)].dropna(subset="within").set_index("name")["within"].to_dict()
    nests: dict[str, list[str]] = {}
    for name in sorted(times.index, key=lambda name: len(_outwards(name, around))):
        outermost = [each for each in _outwards(name, around) if each in times.index][-1]
        nests.setdefault(outermost, []).append(name)
    lines = []
    for outermost in [name for name in times.index if name in nests][:MOST_LINES]:
        *_, inner = (
            name for name in nests[outermost] if times["excess"][name] > times["excess"][outermost] / 2
        )
        line = _sentence(say("{name} (on the host)", name=outermost), times.loc[outermost], whom)
        where = say("Most of the difference is in {name}.", name=inner) if inner != outermost else None
        lines.append(sentences(line, where))
    return lines


def _outwards(name: str, around: Mapping[Any, str]) -> list[str]:
    """The name, then those of the ops around it."""
    names = [name]
    while (outer := around.get(names[-1])) and outer not in names:
        names.append(outer)
    return names


def comparable(names: "pd.Series[str]") -> "pd.Series[str]":
    """Short names, without the hashes and addresses that differ from rank to rank."""
    return names.str.replace(PARTICULARS, r"\1…", regex=True).str.replace(
        rf"(?s)^(.{{{LONGEST_NAME}}}).+", r"\1…", regex=True
    )


def _differences(
    table: pd.DataFrame, job: Job, ranks: Collection[int], others: Collection[int]
) -> pd.DataFrame:
    """The names whose time on `ranks` most exceeds the median of `others`, among ranks that list any."""
    totals = table.groupby(["rank", "name"])["total_us"].sum().unstack(fill_value=0) / len(job.steps)
    times = pd.DataFrame(
        {"here": totals[totals.index.isin(ranks)].mean(), "there": totals[totals.index.isin(others)].median()}
    )
    times["excess"] = times["here"] - times["there"]
    is_telling = times["excess"] > max(LEAST_SHARE_OF_LARGEST * times["excess"].max(), 0)
    return times[is_telling].sort_values("excess", ascending=False, kind="stable")


def _sentence(name: Message, times: "pd.Series[float]", whom: Message) -> Message:
    here, there = units.duration(times["here"]), units.duration(times["there"])
    if times["there"]:
        return say(
            "{name} takes {time} per step, against {usual} on {others}.",
            name=name,
            time=here,
            usual=there,
            others=whom,
        )
    return say(
        "{name} takes {time} per step, and does not run on {others}.", name=name, time=here, others=whom
    )
