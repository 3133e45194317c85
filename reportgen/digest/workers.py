"""Reads and reduces sources, in parallel. Raw events never leave the worker."""

from collections.abc import Callable, Iterable, Sequence

from reportgen.digest.cache import Cache
from reportgen.digest.engines import engine_for
from reportgen.digest.reduction import reduce
from reportgen.errors import ReportgenError
from reportgen.model.capture import Notice
from reportgen.model.digest import Digest
from reportgen.model.settings import Settings
from reportgen.model.source import JobData, Source

Outcome = list[Digest | JobData | Notice]
Progress = Callable[[Iterable[Outcome], int], Iterable[Outcome]]
"""Passes on the outcomes, given their number, and may show how many have come."""


def digest_all(sources: Sequence[Source], settings: Settings, cache: Cache, progress: Progress) -> Outcome:
    """The outcomes of all sources, in their order."""
    entries = [cache.entry_of(source) for source in sources]
    outcomes: list[Outcome] = [[*cache.read(entry)] if entry else [] for entry in entries]
    unread = [place for place, outcome in enumerate(outcomes) if not outcome]
    wanted = [sources[place] for place in unread]
    with engine_for(wanted, settings) as mapper:
        for outcome, place in zip(progress(mapper(digest, wanted), len(wanted)), unread, strict=True):
            outcomes[place], entry = outcome, entries[place]
            digests = [each for each in outcome if isinstance(each, Digest)]
            # A failure may pass, and a file that changed while it was read may have been read by halves.
            if entry and len(digests) == len(outcome) and cache.entry_of(sources[place]) == entry:
                cache.write(entry, digests)
    if any(entries):
        cache.trim()
    return [each for outcome in outcomes for each in outcome]


def digest(source: Source) -> Outcome:
    """The source's digests, then why the rest of it was lost, if it was. One bad rank costs only itself."""
    outcome: Outcome = []
    try:
        for each in source.read():
            outcome.append(each if isinstance(each, JobData) else reduce(each))
    except MemoryError:
        raise  # the machine is at fault, not the source
    except ReportgenError as error:
        outcome.append(Notice(source.label, str(error).removeprefix(f"{source.label}: ")))
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        outcome.append(Notice(source.label, f"could not be read ({reason})"))
    return outcome
