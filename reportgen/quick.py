"""A quick build reads every rank's summary, and then all else of only the ranks that stand out."""

from collections.abc import Callable, Sequence

from reportgen import analysis
from reportgen.assemble import assemble
from reportgen.digest.engines import affordable_workers, plain_bytes
from reportgen.digest.workers import Outcome
from reportgen.model import standouts
from reportgen.model.digest import Digest
from reportgen.model.run import Run
from reportgen.model.settings import Settings
from reportgen.model.source import Source, summary_of
from reportgen.model.tables import digested

LONG_BUILD_S = 60
SOURCE_S, BYTES_PER_S = 0.08, 50e6
"""What one core takes for a rank, and for its files."""

Read = Callable[[Sequence[Source]], list[Outcome]]


def read_quickly(sources: Sequence[Source], read: Read, settings: Settings) -> list[Outcome]:
    """The outcome of each source."""
    summaries = [summary_of(source) for source in sources]
    outcomes = read([summary or source for summary, source in zip(summaries, sources, strict=True)])
    shallow = {place for place, summary in enumerate(summaries) if summary}

    def read_in_depth(is_wanted: Callable[[int], bool]) -> None:
        places = sorted(filter(is_wanted, shallow))
        shallow.difference_update(places)
        for place, outcome in zip(places, read([sources[place] for place in places]), strict=True):
            outcomes[place] = outcome

    def triage() -> Run:
        digests = [each for outcome in outcomes for each in outcome if isinstance(each, Digest)]
        return analysis.triage(assemble(digests, settings))

    read_in_depth(lambda place: not all(map(_stands_for_its_rank, outcomes[place])))
    if not shallow:
        return outcomes
    first = triage()
    labels = _standouts(first)
    read_in_depth(lambda place: not labels or sources[place].label in labels)
    # A replay of ranks of unequal depth is less exact, so it may not overrule the summaries by itself.
    accused = standouts.stragglers(first)
    if shallow and (accused or standouts.extremes(first)) and accused != standouts.stragglers(triage()):
        read_in_depth(lambda _: True)
    return outcomes


def _stands_for_its_rank(summary: object) -> bool:
    """A summary that is damaged or incomplete would hide a culprit, or invent one."""
    return (
        isinstance(summary, Digest)
        and not summary.warnings
        and digested.OPS in summary
        and "summary" in summary.column(digested.CONTENTS, "content")
    )


def _standouts(run: Run) -> set[str]:
    """The labels of their sources; none if the summaries allow no diagnosis."""
    ranks = {*standouts.culprits(run), *standouts.healthy_peers(run).values(), *standouts.stage_ranks(run)}
    # Only kernels tell a straggler from uneven work, and show the barriers that even out own times.
    ranks.update(standouts.stragglers(run), standouts.extremes(run))
    # A rank that was joined from several windows lists their labels as its files.
    return {label for origin in run.inputs if origin.rank in ranks for label in (origin.path, *origin.files)}


def is_advisable(sources: Sequence[Source], settings: Settings) -> bool:
    """Whether reading these would take long, and a quick build could pass over most of it."""
    workers = settings.jobs or affordable_workers(sources)
    if settings.quick or settings.scheduler or len(sources) <= workers:
        return False
    seconds = sum(SOURCE_S + plain_bytes(each) / BYTES_PER_S for each in sources if summary_of(each))
    return seconds / workers > LONG_BUILD_S
