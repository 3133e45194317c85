"""What differs around the times: settings, findings, and what each capture recorded."""

from reportgen.compare.pair import Pair, Side
from reportgen.model import kinds
from reportgen.model.capture import Notice
from reportgen.model.names import name_ranks
from reportgen.model.run import ChangedSetting, Finding, Run, kind_of, phases_of, within_headline
from reportgen.model.tables import results


def changed_settings(pair: Pair) -> tuple[ChangedSetting, ...]:
    old, new = _settings(pair.old.run), _settings(pair.new.run)
    return tuple(
        ChangedSetting(name, old.get(name), new.get(name))
        for name in old | new
        if old.get(name) != new.get(name)
    )


def findings_only_in(run: Run, other: Run, *, by_rank: bool) -> tuple[Finding, ...]:
    """The findings that matter in one run, and that the other was checked for and is free of."""

    def identity(finding: Finding) -> tuple[object, ...]:
        is_located = by_rank and kind_of(finding).is_located and kind_of(finding) is not kinds.UNEVEN_WORK
        return finding.kind, finding.cause, finding.ranks if is_located else ()

    known = {identity(finding) for finding in other.findings if finding.severity != "note"}
    blind = {check.kind for check in other.checks if check.outcome == "not-checkable"}
    unseen = set(run.info.ranks) - set(within_headline(other)[results.BREAKDOWN]["rank"].unique())

    def was_looked_for(finding: Finding) -> bool:
        return finding.kind not in blind and unseen.isdisjoint(finding.ranks)

    return tuple(
        finding
        for finding in run.findings
        if finding.severity != "note" and was_looked_for(finding) and identity(finding) not in known
    )


def baseline_warnings(base: Run) -> tuple[Notice, ...]:
    """Each has its path in its text, since a file of that name in the new run may well be whole."""

    def reworded(warning: Notice) -> str:
        if warning.path == ".":
            return f"In the baseline: {warning.message}"
        if warning.also:
            return f"In the baseline, {warning.path} and {len(warning.also):,} more: {warning.message}"
        return f"In the baseline, {warning.path}: {warning.message}"

    return tuple(Notice(".", reworded(warning)) for warning in base.warnings)


def unshared_phases(base: Run, run: Run) -> list[str]:
    old, new = set(phases_of(base).values()), set(phases_of(run).values())
    return [
        *(f"Only the baseline has {phase} steps, so they are not judged." for phase in sorted(old - new)),
        *(f"Only this run has {phase} steps, so they are not judged." for phase in sorted(new - old)),
    ]


def caveats(pair: Pair) -> tuple[str, ...]:
    old, new = pair.old.run.info, pair.new.run.info
    said = []
    if not pair.operators_match:
        what = "platforms" if old.platform != new.platform else "world sizes"
        said.append(f"The {what} differ, so the runs are compared by category and role only.")
    elif not pair.ranks_match:
        said.append("The layouts or the captured ranks differ, so the runs are not compared rank by rank.")
    elif lone := set(old.ranks) ^ set(new.ranks):
        said.append(f"Only one run holds {name_ranks(list(lone))}. The parts cover the ranks that both hold.")
    if old.simulated != new.simulated:
        said.append(f"Only {'the baseline' if old.simulated else 'this run'} is simulated.")
    sides = {"the baseline": pair.old, "this run": pair.new}
    by_host_op = {}
    for name, side in sides.items():
        operators = side.rows(results.OPERATORS)
        if len(operators):
            by_host_op[name] = bool(operators["by_host_op"].any())
        if unlisted := set(side.breakdown["rank"].unique()) - set(operators["rank"].unique()):
            said.append(f"In {name}, there is no kernel list for {name_ranks(list(unlisted))}. {_loss(side)}")
    if len(set(by_host_op.values())) > 1:
        said.append(
            f"Only {max(by_host_op, key=by_host_op.__getitem__)} has host operators to classify kernels by, "
            "so time can move between compute categories with no real change."
        )
    return tuple(said)


def _loss(side: Side) -> str:
    if side.rows(results.OPERATORS).empty:
        return "Computing is compared as a whole."
    return "Their computing counts as Other, and their operators are not compared."


def _settings(run: Run) -> dict[str, str]:
    info, layout = run.info, run.layout.layout()
    facts = {
        "Platform": info.platform,
        "World size": str(info.world_size),
        "Layout": layout.describe() if layout else None,
        "Rank order": run.layout.algorithm,
        "Devices": ", ".join(info.devices),
        "Profiler level": ", ".join(sorted({origin.level for origin in run.inputs if origin.level})),
    }
    versions = {f"{name} version": version for name, version in info.versions.items()}
    return {name: value for name, value in facts.items() if value} | versions | info.tuning
