"""What differs around the times: settings, findings, and what each capture recorded."""

from reportgen.compare.pair import Pair, Side
from reportgen.messages import Message, say, sentences, verbatim
from reportgen.model import kinds
from reportgen.model.capture import Notice
from reportgen.model.names import name_ranks
from reportgen.model.run import ChangedSetting, Finding, Run, phases_of, within_headline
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
        is_located = by_rank and finding.is_located
        return finding.kind, finding.cause, finding.ranks if is_located else ()

    known = {identity(finding) for finding in _serious(other)}
    blind, unseen = _unchecked_kinds(other), _ranks_only_in(run, other)

    def was_looked_for(finding: Finding) -> bool:
        return finding.kind not in blind and unseen.isdisjoint(finding.ranks)

    return tuple(
        finding for finding in _serious(run) if was_looked_for(finding) and identity(finding) not in known
    )


def findings_on_added_ranks(run: Run, base: Run) -> tuple[Finding, ...]:
    """The new findings that name a rank which the baseline does not hold."""
    added, blind = _ranks_only_in(run, base), _unchecked_kinds(base)
    known = {(finding.kind, finding.cause) for finding in _serious(base)}

    def is_new(finding: Finding) -> bool:
        # Another slow rank is another fault. A known finding of any other kind has only spread to more ranks.
        if finding.kind != kinds.SLOW_RANK and (finding.kind, finding.cause) in known:
            return False
        return finding.kind not in blind or added.issuperset(finding.ranks)

    return tuple(each for each in _serious(run) if added.intersection(each.ranks) and is_new(each))


def unprofiled_in_baseline(run: Run, base: Run) -> list[Message]:
    """A rank that the baseline's job had, but did not profile, may have had the same fault."""
    named = {rank for finding in findings_on_added_ranks(run, base) for rank in finding.ranks}
    if not (ranks := [rank for rank in named & _ranks_only_in(run, base) if rank < base.info.world_size]):
        return []
    return [
        say("The baseline does not hold {ranks}, so a finding there may not be new.", ranks=name_ranks(ranks))
    ]


def _serious(run: Run) -> list[Finding]:
    return [finding for finding in run.findings if finding.severity != "note"]


def _unchecked_kinds(run: Run) -> set[str]:
    return {check.kind for check in run.checks if check.outcome == "not-checkable"}


def _ranks_only_in(run: Run, other: Run) -> set[int]:
    return set(run.info.ranks) - set(within_headline(other)[results.BREAKDOWN]["rank"].unique())


def baseline_warnings(base: Run) -> tuple[Notice, ...]:
    """Each has its path in its text, since a file of that name in the new run may well be whole."""

    def reworded(warning: Notice) -> Message:
        if warning.path == ".":
            return say("In the baseline: {warning}", warning=warning.message)
        if warning.also:
            return say(
                "In the baseline, {path} and {count:,} more: {warning}",
                path=warning.path,
                count=len(warning.also),
                warning=warning.message,
            )
        return say("In the baseline, {path}: {warning}", path=warning.path, warning=warning.message)

    return tuple(Notice(".", reworded(warning)) for warning in base.warnings)


def unshared_phases(base: Run, run: Run) -> list[Message]:
    old, new = set(phases_of(base).values()), set(phases_of(run).values())
    return [
        *(
            say("Only the baseline has {phase} steps, so they are not judged.", phase=phase)
            for phase in sorted(old - new)
        ),
        *(
            say("Only this run has {phase} steps, so they are not judged.", phase=phase)
            for phase in sorted(new - old)
        ),
    ]


def caveats(pair: Pair) -> tuple[Message, ...]:
    said = (
        _unmatched(pair),
        _simulated(pair),
        _no_kernel_list(pair.old, say("the baseline")),
        _no_kernel_list(pair.new, say("this run")),
        _classified_differently(pair),
    )
    return tuple(filter(None, said))


def _unmatched(pair: Pair) -> Message | None:
    old, new = pair.old.run.info, pair.new.run.info
    if old.platform != new.platform:
        return say("The platforms differ, so the runs are compared by category and role only.")
    if not pair.operators_match:
        return say("The world sizes differ, so the runs are compared by category and role only.")
    if not pair.ranks_match:
        return say("The layouts or the profiled ranks differ, so the runs are not compared rank by rank.")
    if lone := set(old.ranks) ^ set(new.ranks):
        return say(
            "Only one run holds {ranks}. The breakdown covers the ranks that both hold.",
            ranks=name_ranks(list(lone)),
        )
    return None


def _simulated(pair: Pair) -> Message | None:
    old, new = pair.old.run.info.simulated, pair.new.run.info.simulated
    if old == new:
        return None
    return say("Only the baseline is simulated.") if old else say("Only this run is simulated.")


def _no_kernel_list(side: Side, name: Message) -> Message | None:
    if not (unlisted := side.unlisted_ranks):
        return None
    return sentences(
        say("In {run}, there is no kernel list for {ranks}.", run=name, ranks=name_ranks(list(unlisted))),
        say("Compute time is compared as a whole."),
    )


def _classified_differently(pair: Pair) -> Message | None:
    old, new = (side.rows(results.OPERATORS)["by_host_op"] for side in (pair.old, pair.new))
    if old.empty or new.empty or old.any() == new.any():
        return None
    return say(
        "Only {run} has host operators to classify kernels by, "
        "so time can move between compute categories with no real change.",
        run=say("the baseline") if old.any() else say("this run"),
    )


def _settings(run: Run) -> dict[Message, str]:
    info, layout = run.info, run.layout.layout()
    facts = {
        say("Platform"): info.platform,
        say("World size"): str(info.world_size),
        say("Layout"): layout.describe() if layout else None,
        say("Rank order"): run.layout.algorithm,
        say("Devices"): ", ".join(info.devices),
        say("Profiler level"): ", ".join(sorted({origin.level for origin in run.inputs if origin.level})),
    }
    versions = {say("{name} version", name=name): version for name, version in info.versions.items()}
    tuning = {verbatim(name): value for name, value in info.tuning.items()}
    return {name: value for name, value in facts.items() if value} | versions | tuning
