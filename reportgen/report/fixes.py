"""What each fix would win, as the verdict draws it and the pages of evidence list it."""

import pandas as pd

from reportgen.model import kinds
from reportgen.model.names import name_ranks
from reportgen.model.run import Run, kind_of
from reportgen.model.tables import results

MOST_FIXES = 8


def fixes_of(run: Run, page: str = "") -> pd.DataFrame:
    """The fixes of all findings, or of those that link to one page."""
    rows: list[tuple[object, ...]] = []
    linked = [each for each in run.findings if each.saving_us and each.link.startswith(f"#{page}")]
    for finding in linked[:MOST_FIXES]:
        kind = kind_of(finding)
        name = str(finding.fix or kind.fix or finding.title).replace(
            "{ranks}", str(name_ranks(finding.ranks, 12))
        )
        rows.append((name[:1].upper() + name[1:], finding.saving_us, kind.nature == "bound", finding.link))
        if kind is kinds.STAGE_IMBALANCE:
            others = run[results.ALTERNATIVES][["fix", "saving_us"]]
            rows += [(*other, False, finding.link) for other in others.itertuples(index=False)]
    table = pd.DataFrame(rows, columns=["fix", "saving_us", "is_bound", "link"])
    now_us = run.info.step_time_us or 0
    return table.assign(
        now_us=now_us,
        after_us=(now_us - table["saving_us"]).clip(lower=0),
        basis=table["is_bound"].map({True: "at most", False: "an estimate"}),
    )
