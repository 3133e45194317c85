"""What was read, what was not, and what the absent pages need."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from reportgen.model.capture import Origin
from reportgen.model.run import Run
from reportgen.model.source import JobOrigin
from reportgen.model.tables import results
from reportgen.report.coverage import gaps, partial_ranks
from reportgen.report.page import Absent, Page

MOST_FILES = 12
CONTENTS = {
    results.BREAKDOWN: "steps",
    results.OPERATORS: "kernels",
    results.GROUP_TIMES: "communication",
    results.MEMORY: "memory",
}
"""What a rank's rows in each table show it to have."""


def page(run: Run, absent: Sequence[Absent]) -> Page:
    holders = {what: set(run[table]["rank"].unique()) for table, what in CONTENTS.items() if table in run}
    partial = set(partial_ranks(run))
    ranks = pd.DataFrame(
        {
            "rank": origin.rank,
            "state": "partial" if origin.rank in partial else None,
            "host": origin.host,
            "device": origin.device,
            "lacks": ", ".join(what for what in holders if origin.rank not in holders[what]) or None,
            "level": origin.level,
            **_described(origin),
        }
        for origin in run.inputs
    )
    settings = defaultdict(list)
    for origin in run.inputs:
        device = {"device": origin.device_name} if origin.device_name else {}
        for setting in (device | origin.versions | origin.tuning).items():
            settings[setting].append(origin.rank)
    unused = [*run.skipped, *(notice for origin in run.inputs for notice in origin.unused)]
    skipped = pd.DataFrame([(each.path, each.message) for each in unused], columns=["path", "message"])
    warnings = pd.DataFrame(
        [(", ".join((each.path, *each.also[:MOST_FILES])), each.message) for each in run.warnings],
        columns=["path", "message"],
    ).replace({"path": {".": "the job"}})
    return Page(
        "inputs",
        "Inputs",
        context={
            "absent": absent,
            "gaps": gaps(run),
            "held": list(holders),
            "settings": dict(list(settings.items())[:100]),
            "skipped": len(skipped),
            "lacking": {what: lack for what, held in holders.items() if (lack := set(run.info.ranks) - held)},
        },
        data={
            "ranks": ranks.astype({"device": "Int64"} if run.inputs else {}),
            "others": pd.DataFrame(map(_described, run.job_inputs)),
            "skipped": skipped,
            "warnings": warnings,
        },
    )


def _described(origin: Origin | JobOrigin) -> dict[str, str]:
    format_ = f"Simulated {origin.format}" if origin.simulated else origin.format
    return {"format": format_, "path": origin.path, "files": _file_names(origin.files)}


def _file_names(files: Sequence[str]) -> str:
    names = ", ".join(file.rpartition("/")[2] for file in files[:MOST_FILES])
    return f"{names}, … ({len(files):,} in all)" if len(files) > MOST_FILES else names
