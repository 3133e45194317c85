"""What each fix would win, as the verdict draws it and the pages of evidence list it."""

import pandas as pd

from reportgen.model.names import name_ranks
from reportgen.model.run import UPPER_BOUND_KINDS, Finding, Run

MOST_FIXES = 8
NAMES = {
    "slow-step": "No slow step",
    "stage-imbalance": "Heavy stage's excess gone",
    "uneven-work": "Work spread evenly",
    "slow-link": "Link mended",
    "host-bound": "No shared idle time",
    "exposed-communication": "Transfers hidden",
    "pipeline-bubble": "No pipeline bubble",
}


def fixes_of(run: Run, page: str = "") -> pd.DataFrame:
    """The fixes of all findings, or of those that link to one page."""
    rows: list[tuple[object, ...]] = []
    for finding in [each for each in run.findings if each.saving_us and each.link.startswith(f"#{page}")][
        :MOST_FIXES
    ]:
        rows.append((_name(finding), finding.saving_us, finding.kind in UPPER_BOUND_KINDS, finding.link))
        if finding.kind == "stage-imbalance" and "alternatives" in run.tables:
            others = run.tables["alternatives"][["fix", "saving_us"]]
            rows += [(*other, False, finding.link) for other in others.itertuples(index=False)]
    table = pd.DataFrame(rows, columns=["fix", "saving_us", "is_bound", "link"])
    now_us = run.info.step_time_us or 0
    return table.assign(
        now_us=now_us,
        after_us=(now_us - table["saving_us"]).clip(lower=0),
        basis=table["is_bound"].map({True: "at most", False: "an estimate"}),
    )


def _name(finding: Finding) -> str:
    ranks = name_ranks(finding.ranks, 12)
    if finding.kind == "slow-rank":
        return f"{ranks.capitalize()} mended"
    return NAMES[finding.kind] + (f" ({ranks})" if finding.kind == "slow-link" else "")
