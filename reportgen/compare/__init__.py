"""What changed from a baseline to a run. The result is that run, holding all that it needs of the other."""

from statistics import fmean

import msgspec
import pandas as pd

from reportgen.compare import batch, context, explain, operators, times
from reportgen.compare.delivery import delivery
from reportgen.compare.pair import comparable_steps, pair_up
from reportgen.messages import sentences
from reportgen.model import kinds
from reportgen.model.change import Change, judge
from reportgen.model.run import Comparison, Finding, PhaseChange, Run, grade
from reportgen.model.settings import Thresholds
from reportgen.model.tables import results
from reportgen.model.tables.table import by_name

TABLES = (results.COMPARISON_WATERFALL, results.COMPARISON_RANKS, results.COMPARISON_OPERATORS)


def compare(base: Run, run: Run, thresholds: Thresholds) -> Run:
    """Both runs must have a step time."""
    base, run = _alone(base), _alone(run)
    judged = [
        (judge(old.info.step_times_us, new.info.step_times_us), old, new)
        for old, new in comparable_steps(base, run)
    ]
    # The phase that slowed most leads, so the gate fails if it would for any phase.
    (change, old, new), *others = sorted(judged, key=lambda each: -_slowdown(each[0]))
    other_phases = tuple(_phase_change(*each) for each in others)
    pair = pair_up(old, new)
    waterfall, ranks, calls = times.waterfall(pair), times.by_rank(pair), operators.by_rank(pair)
    cause = explain.cause_of(pair, change, waterfall, ranks, calls)
    batch_changes = batch.changes(old, new)
    comparison = Comparison(
        **msgspec.structs.asdict(change),
        title=explain.headline(pair, change),
        detail=cause.text,
        significance=sentences(explain.significance(change), *map(explain.other_phase, other_phases)),
        ranks=cause.ranks,
        baseline=old.info,
        caveats=(
            *batch.caveats(batch_changes),
            *context.unshared_phases(base, run),
            *context.caveats(pair),
            *context.unprofiled_in_baseline(run, base),
        ),
        settings=(*batch_changes, *context.changed_settings(pair)),
        new_findings=(
            *context.findings_on_added_ranks(run, base),
            *context.findings_only_in(run, base, by_rank=pair.ranks_match),
        ),
        gone_findings=context.findings_only_in(base, run, by_rank=pair.ranks_match),
        other_phases=other_phases,
        baseline_warnings=context.baseline_warnings(base),
        delivery=delivery(base, run),
    )
    tables = dict(zip(TABLES, (waterfall, ranks, operators.changes(calls, pair)), strict=True))
    regressions = []
    if change.verdict == "slower":
        change_us = change.judged_change * pair.old.step_us
        severity = grade(change_us, pair.old.step_us, thresholds)
        regression = Finding(
            kind=kinds.REGRESSION,
            severity="high" if severity == "high" else "medium",
            ranks=cause.ranks,
            cause=cause.kind,
            at_stake_us=change_us,
            gain_type="cost",
            title=comparison.title,
            detail=comparison.detail,
            evidence=(comparison.significance,),
            link="#compare",
        )
        regressions.append(regression)
    return _with_comparison(run, comparison, regressions, by_name(tables))


def with_comparison_of(earlier: Run, run: Run) -> Run:
    """A run that has no comparison, with the one that an earlier build of the same steps holds."""
    if not earlier.comparison:
        return run
    regressions = [finding for finding in earlier.findings if finding.kind == kinds.REGRESSION]
    tables = {table.name: earlier[table] for table in TABLES if table in earlier}
    return _with_comparison(run, earlier.comparison, regressions, tables)


def _with_comparison(
    run: Run, comparison: Comparison, regressions: list[Finding], tables: dict[str, pd.DataFrame]
) -> Run:
    return msgspec.structs.replace(
        run,
        comparison=comparison,
        findings=(*regressions, *run.findings),
        warnings=(*run.warnings, *comparison.baseline_warnings),
        tables=run.tables | tables,
    )


def _slowdown(change: Change) -> float:
    return change.judged_change if change.verdict == "slower" else 0


def _phase_change(change: Change, old: Run, new: Run) -> PhaseChange:
    return PhaseChange(
        **msgspec.structs.asdict(change),
        phase=str(new.info.phase),
        old_us=fmean(old.info.step_times_us),
        new_us=fmean(new.info.step_times_us),
    )


def _alone(run: Run) -> Run:
    """The run with no trace of an earlier comparison."""
    borrowed = run.comparison.baseline_warnings if run.comparison else ()
    return msgspec.structs.replace(
        run,
        comparison=msgspec.UNSET,
        findings=tuple(finding for finding in run.findings if finding.kind != kinds.REGRESSION),
        warnings=tuple(warning for warning in run.warnings if warning not in borrowed),
        tables={name: rows for name, rows in run.tables.items() if results.ALL.get(name) not in TABLES},
    )
