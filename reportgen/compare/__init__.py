"""What changed from a baseline to a run. The result is that run, holding all that it needs of the other."""

import msgspec

from reportgen.compare import context, explain, operators, times
from reportgen.compare.pair import pair_up, with_like_steps
from reportgen.model import kinds
from reportgen.model.change import judge
from reportgen.model.run import Comparison, Finding, Run, grade, kind_of
from reportgen.model.settings import Thresholds
from reportgen.model.tables import results
from reportgen.model.tables.table import by_name

TABLES = (results.COMPARISON_WATERFALL, results.COMPARISON_RANKS, results.COMPARISON_OPERATORS)


def compare(base: Run, run: Run, thresholds: Thresholds) -> Run:
    """Both runs must have a step time."""
    base, run = with_like_steps(_alone(base), run), _alone(run)
    pair = pair_up(base, run)
    change = judge(base.info.step_times_us, run.info.step_times_us)
    waterfall, ranks, calls = times.waterfall(pair), times.by_rank(pair), operators.by_rank(pair)
    cause = explain.cause_of(pair, change, waterfall, ranks, calls)
    comparison = Comparison(
        **msgspec.structs.asdict(change),
        title=explain.headline(pair, change),
        detail=cause.text,
        significance=explain.significance(change),
        ranks=cause.ranks,
        baseline=base.info,
        caveats=context.caveats(pair),
        settings=context.changed_settings(pair),
        new_findings=context.findings_only_in(run, base, by_rank=pair.ranks_match),
        gone_findings=context.findings_only_in(base, run, by_rank=pair.ranks_match),
    )
    tables = dict(zip(TABLES, (waterfall, ranks, operators.changes(calls, pair)), strict=True))
    findings = run.findings
    if change.verdict == "slower":
        change_us = change.judged_change * pair.old.step_us
        severity = grade(change_us, pair.old.step_us, thresholds)
        regression = Finding(
            kind=kinds.REGRESSION.name,
            severity="high" if severity == "high" else "medium",
            ranks=cause.ranks,
            cause=cause.kind,
            at_stake_us=change_us,
            title=comparison.title,
            detail=comparison.detail,
            evidence=(comparison.significance,),
            link="#compare",
        )
        findings = (regression, *findings)
    return msgspec.structs.replace(
        run, comparison=comparison, findings=findings, tables=run.tables | by_name(tables)
    )


def _alone(run: Run) -> Run:
    """The run with no trace of an earlier comparison."""
    return msgspec.structs.replace(
        run,
        comparison=msgspec.UNSET,
        findings=tuple(finding for finding in run.findings if kind_of(finding) is not kinds.REGRESSION),
        tables={name: rows for name, rows in run.tables.items() if results.ALL.get(name) not in TABLES},
    )
