"""Reads and reduces sources, in parallel. Raw events never leave the worker."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from reportgen import analysis
from reportgen.errors import ReportgenError
from reportgen.model.capture import Notice
from reportgen.model.cluster import Digest
from reportgen.model.source import JobData, Source

Outcome = list[Digest | JobData | Notice]
Progress = Callable[[Iterable[Outcome], int], Iterable[Outcome]]
"""Passes on the outcomes, given their number, and may show how many have come."""


def digest_all(sources: Sequence[Source], jobs: int | None, progress: Progress) -> Outcome:
    workers = min(jobs or os.cpu_count() or 1, len(sources))
    if workers <= 1:
        return [each for outcome in progress(map(digest, sources), len(sources)) for each in outcome]
    pool = ProcessPoolExecutor(workers)
    try:
        return [each for outcome in progress(pool.map(digest, sources), len(sources)) for each in outcome]
    except BrokenProcessPool as error:
        raise ReportgenError("a worker was killed, probably for lack of memory. Try fewer --jobs") from error
    finally:
        pool.shutdown(cancel_futures=True)


def digest(source: Source) -> Outcome:
    """The source's digests, then why the rest of it was lost, if it was. One bad rank costs only itself."""
    outcome: Outcome = []
    try:
        for each in source.read():
            outcome.append(each if isinstance(each, JobData) else analysis.reduce(each))
    except ReportgenError as error:
        outcome.append(Notice(source.label, str(error).removeprefix(f"{source.label}: ")))
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        outcome.append(Notice(source.label, f"could not be read ({reason})"))
    return outcome
