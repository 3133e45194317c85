"""What each fix would save, as the verdict draws it and the pages of evidence list it."""

from collections.abc import Iterator

import pandas as pd

from reportgen.messages import Message, capitalized, say, verbatim
from reportgen.model import kinds
from reportgen.model.run import GainType, Run
from reportgen.model.tables import results
from reportgen.report.plan import NEGLIGIBLE_SHARE, place_of

MOST_FIXES = 8
ALTERNATIVES = {kinds.STAGES_REBALANCED: say("Rebalance the stages")}
BASES = {"estimate": say("estimate"), "bound": say("upper bound"), "cost": say("whole cost")}

Fix = tuple[Message, float, GainType, str]


def fixes_of(run: Run) -> pd.DataFrame:
    """The plan's changes and then the findings' other fixes, each priced alone."""
    rows = [*_of_the_plan(run), *_of_the_findings(run)]
    table = pd.DataFrame(rows, columns=["fix", "saving_us", "gain_type", "link"])
    gain_types, now_us = table.pop("gain_type"), run.info.step_time_us or 0
    return table.assign(
        is_bound=gain_types == "bound",
        now_us=now_us,
        after_us=(now_us - table["saving_us"]).clip(lower=0),
        basis=gain_types.map(BASES),
    )


def _of_the_plan(run: Run) -> Iterator[Fix]:
    """A later change that saves time only on top of the earlier ones is left out."""
    now_us = run.info.step_time_us or 0
    steps_us = run[results.PLAN_SUBSETS].set_index("ticked")["step_time_us"]
    for place, planned in enumerate(run.plan):
        saving_us = now_us - steps_us.get(1 << place, now_us) if place else planned.saving_us
        if place == 0 or saving_us > NEGLIGIBLE_SHARE * now_us:
            yield planned.title, saving_us, planned.gain_type, planned.link


def _of_the_findings(run: Run) -> Iterator[Fix]:
    """Where the plan addresses a finding, its change stands for the estimate, but not for a cost or a bound."""
    priced = [each for each in run.findings if each.saving_us]
    for finding in priced[:MOST_FIXES]:
        gain_type, is_planned = finding.gain_type or "estimate", bool(place_of(finding, run))
        if is_planned and gain_type == "estimate":
            continue
        name = capitalized(verbatim(finding.fix or finding.title))
        yield name, finding.worth_us, gain_type, finding.link
        if finding.kind == kinds.STAGE_IMBALANCE and not is_planned:
            for fix, saving_us in run[results.ALTERNATIVES][["fix", "saving_us"]].itertuples(index=False):
                yield ALTERNATIVES.get(fix, verbatim(fix)), saving_us, "estimate", finding.link
