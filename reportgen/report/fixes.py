"""What each fix would save, as the verdict draws it and the pages of evidence list it."""

import pandas as pd

from reportgen.messages import capitalized, say, verbatim
from reportgen.model import kinds
from reportgen.model.run import Run
from reportgen.model.tables import results

MOST_FIXES = 8
ALTERNATIVES = {kinds.STAGES_REBALANCED: say("Rebalance the stages")}
BASES = {"estimate": say("estimate"), "bound": say("upper bound"), "cost": say("whole cost")}


def fixes_of(run: Run, page: str = "") -> pd.DataFrame:
    """The fixes of all findings, or of those that link to one page."""
    rows: list[tuple[object, ...]] = []
    linked = [each for each in run.findings if each.saving_us and each.link.startswith(f"#{page}")]
    for finding in linked[:MOST_FIXES]:
        name = capitalized(verbatim(finding.fix or finding.title))
        rows.append((name, finding.saving_us, finding.gain_type or "estimate", finding.link))
        if finding.kind == kinds.STAGE_IMBALANCE:
            others = run[results.ALTERNATIVES][["fix", "saving_us"]].itertuples(index=False)
            rows += [
                (ALTERNATIVES.get(fix, verbatim(fix)), us, "estimate", finding.link) for fix, us in others
            ]
    table = pd.DataFrame(rows, columns=["fix", "saving_us", "gain_type", "link"])
    gain_types, now_us = table.pop("gain_type"), run.info.step_time_us or 0
    return table.assign(
        is_bound=gain_types == "bound",
        now_us=now_us,
        after_us=(now_us - table["saving_us"]).clip(lower=0),
        basis=gain_types.map(BASES),
    )
