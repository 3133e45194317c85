"""What was read, what was not, and what the absent pages need."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from reportgen.messages import Message, listed, say, say_as
from reportgen.model.capture import Notice, Origin
from reportgen.model.run import Run
from reportgen.model.source import JobOrigin
from reportgen.model.tables import results
from reportgen.report.coverage import depth, gaps, partial_ranks
from reportgen.report.page import Absent, Page

MOST_FILES = 12
CONTENTS = {
    results.BREAKDOWN: say_as("data that a capture holds", "steps"),
    results.OPERATORS: say_as("data that a capture holds", "kernels"),
    results.GROUP_TIMES: say_as("data that a capture holds", "communication"),
    results.MEMORY: say_as("data that a capture holds", "memory"),
}
"""What a rank's rows in each table show it to have."""


def page(run: Run, absent: Sequence[Absent]) -> Page:
    holders = {what: set(run[table]["rank"].unique()) for table, what in CONTENTS.items() if table in run}
    in_depth = {origin.rank for origin in run.inputs if not origin.summary_only}
    lacking = {what: lack for what, held in holders.items() if (lack := in_depth - held)}
    partial = set(partial_ranks(run))
    ranks = pd.DataFrame(
        {
            "rank": origin.rank,
            "state": _state(origin, origin.rank in partial),
            "host": origin.host,
            "device": origin.device,
            "lacks": listed(what for what in lacking if origin.rank in lacking[what]) or None,
            "level": origin.level,
            **_described(origin),
        }
        for origin in run.inputs
    )
    settings = defaultdict(list)
    for origin in run.inputs:
        device = [(say("device"), origin.device_name)] if origin.device_name else []
        for setting in (*device, *(origin.versions | origin.tuning).items()):
            settings[setting].append(origin.rank)
    unused = [*run.skipped, *(notice for origin in run.inputs for notice in origin.unused)]
    skipped = pd.DataFrame([(each.path, each.message) for each in unused], columns=["path", "message"])
    warnings = pd.DataFrame(
        [(_where(each), each.message) for each in run.warnings], columns=["path", "message"]
    )
    return Page(
        "inputs",
        say("Inputs"),
        context={
            "absent": absent,
            "gaps": gaps(run),
            "depth": depth(run),
            "held": list(holders),
            "settings": dict(list(settings.items())[:100]),
            "skipped": len(skipped),
            "lacking": lacking,
        },
        data={
            "ranks": ranks.astype({"device": "Int64"} if run.inputs else {}),
            "others": pd.DataFrame(map(_described, run.job_inputs)),
            "skipped": skipped,
            "warnings": warnings,
        },
    )


def _state(origin: Origin, is_partial: bool) -> Message | None:
    if is_partial:
        return say("partial")
    return say("summary only") if origin.summary_only else None


def _where(warning: Notice) -> Message | str:
    paths = ", ".join((warning.path, *warning.also[:MOST_FILES]))
    return say("the job") if paths == "." else paths


def _described(origin: Origin | JobOrigin) -> dict[str, Message | str]:
    format_ = say("Simulated {format}", format=origin.format) if origin.simulated else origin.format
    return {"format": format_, "path": origin.path, "files": _file_names(origin.files)}


def _file_names(files: Sequence[str]) -> Message | str:
    names = ", ".join(file.rpartition("/")[2] for file in files[:MOST_FILES])
    if len(files) <= MOST_FILES:
        return names
    return say("{some}, … ({count:,} in all)", some=names, count=len(files))
