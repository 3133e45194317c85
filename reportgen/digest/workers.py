"""Reads and reduces sources, in parallel. Raw events never leave the worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from reportgen.digest.cache import Cache
from reportgen.digest.engines import engine_for
from reportgen.digest.reduction import reduce
from reportgen.digest.shelf import Shelf
from reportgen.errors import ReportgenError
from reportgen.messages import say, verbatim
from reportgen.model.capture import Capture, Notice
from reportgen.model.digest import Digest
from reportgen.model.settings import USUAL_NAMES, KernelNames, Settings
from reportgen.model.source import JobData, Source

Outcome = list[Digest | JobData | Notice]
Progress = Callable[[Iterable[Outcome], Sequence[Source]], Iterable[Outcome]]
"""Passes on the outcomes of these sources, and may show how many have come."""


def digest_all(
    sources: Sequence[Source], settings: Settings, cache: Cache, shelf: Shelf, progress: Progress
) -> list[Outcome]:
    """The outcome of each source. Their tiles are on the shelf."""

    def lightened(outcome: Iterable[Digest | JobData | Notice]) -> Outcome:
        return [shelf.without_tiles(each) if isinstance(each, Digest) else each for each in outcome]

    entries = [cache.entry_of(source) for source in sources]
    outcomes = [lightened(cache.read(entry)) if entry else [] for entry in entries]
    unread = [place for place, outcome in enumerate(outcomes) if not outcome]
    wanted = [sources[place] for place in unread]
    work = partial(digest, names=settings.kernel_names)
    with engine_for(wanted, settings) as mapper:
        for outcome, place in zip(progress(mapper(work, wanted), wanted), unread, strict=True):
            outcomes[place], entry = lightened(outcome), entries[place]
            digests = [each for each in outcome if isinstance(each, Digest)]
            # A failure may pass, and a file that changed while it was read may have been read by halves.
            if entry and len(digests) == len(outcome) and cache.entry_of(sources[place]) == entry:
                cache.write(entry, digests)
    if any(entries):
        cache.trim()
    return outcomes


def digest(source: Source, names: KernelNames = USUAL_NAMES) -> Outcome:
    """The source's digests, then why the rest of it was lost, if it was. Our own faults are raised."""
    return [reduce(each, names) if isinstance(each, Capture) else each for each in _read(source)]


def _read(source: Source) -> Iterator[Capture | JobData | Notice]:
    """One bad rank costs only itself."""
    try:
        yield from source.read()
    except MemoryError:
        raise  # the machine is at fault, not the source
    except ReportgenError as error:
        yield Notice(source.label, error.message, loss="section")
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        yield Notice(source.label, say("could not be read ({cause})", cause=verbatim(reason)), loss="section")
