"""What changed from a baseline to a run. The result is that run, holding all that it needs of the other."""

import msgspec

from reportgen.analysis.compare import context, explain, operators, times
from reportgen.analysis.compare.pair import pair_up
from reportgen.model.change import judge
from reportgen.model.run import Comparison, Finding, Run, grade
from reportgen.model.settings import Thresholds

REGRESSION = "regression"
TABLE_PREFIX = "comparison_"


def compare(base: Run, run: Run, thresholds: Thresholds) -> Run:
    """Both runs must have a step time."""
    base, run = _alone(base), _alone(run)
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
    tables = {"waterfall": waterfall, "ranks": ranks, "operators": operators.changes(calls, pair)}
    findings = run.findings
    if change.verdict == "slower":
        severity = grade(pair.change_us, pair.old.step_us, thresholds)
        regression = Finding(
            kind=REGRESSION,
            severity="high" if severity == "high" else "medium",
            ranks=cause.ranks,
            cause=cause.kind,
            at_stake_us=pair.change_us,
            title=comparison.title,
            detail=comparison.detail,
            evidence=(comparison.significance,),
            link="#compare",
        )
        findings = (regression, *findings)
    added = {TABLE_PREFIX + name: table for name, table in tables.items() if len(table)}
    return msgspec.structs.replace(run, comparison=comparison, findings=findings, tables=run.tables | added)


def _alone(run: Run) -> Run:
    """The run with no trace of an earlier comparison."""
    return msgspec.structs.replace(
        run,
        comparison=msgspec.UNSET,
        findings=tuple(finding for finding in run.findings if finding.kind != REGRESSION),
        tables={name: table for name, table in run.tables.items() if not name.startswith(TABLE_PREFIX)},
    )
