"""Where sources are read: in this process, in a pool of processes, or on a Dask cluster."""

import gc
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

import psutil

from reportgen.errors import MEMORY_ADVICE, ReportgenError
from reportgen.model.settings import Settings
from reportgen.model.source import Source
from reportgen.version import code_version

Mapper = Callable[[Callable[[Source], Any], Sequence[Source]], Iterator[Any]]
"""Like the built-in `map`."""

IDLE_WORKER_BYTES = 250 << 20
MEMORY_PER_FILE_BYTE = 0.5
GZIP_RATIO = 20
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
CONNECT_WITHIN_S = 5
WORKERS_WITHIN_S = 120
RARE_COLLECTIONS = 100_000
"""Readers make millions of short-lived objects and no cycles, and searching them for cycles takes a tenth longer."""


def engine_for(sources: Sequence[Source], settings: Settings) -> AbstractContextManager[Mapper]:
    if settings.scheduler and sources:
        return _cluster(settings.scheduler)
    workers = min(settings.jobs or affordable_workers(sources), len(sources))
    return _pool(workers) if workers > 1 else nullcontext(map)


def affordable_workers(sources: Sequence[Source]) -> int:
    """One for each core, as far as the memory at hand can hold the largest sources at once."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    room, workers = available_bytes(), 0
    for need in sorted(map(_memory_needed, sources), reverse=True)[:cores]:
        room -= need
        workers += room >= 0
    return max(workers, 1)


def available_bytes() -> int:
    limits = [psutil.virtual_memory().available]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text(encoding="ascii")))
    return int(min(limits))


def _memory_needed(source: Source) -> int:
    return IDLE_WORKER_BYTES + int(MEMORY_PER_FILE_BYTE * plain_bytes(source))


def plain_bytes(source: Source) -> int:
    """About how large its files are, once unpacked."""
    size = 0
    for file in source.files:
        with suppress(OSError):
            size += file.stat().st_size * (GZIP_RATIO if file.suffix == ".gz" else 1)
    return size


@contextmanager
def _pool(workers: int) -> Iterator[Mapper]:
    others = _children()
    pool = ProcessPoolExecutor(workers, initializer=_prepare_worker)

    def mapper(work: Callable[[Source], Any], sources: Sequence[Source]) -> Iterator[Any]:
        # The pool's own `map` cancels what is left, and Python 3.11 then fails to clean up a broken pool.
        futures = deque(pool.submit(_interruptible, work, source) for source in sources)
        while futures:
            yield futures.popleft().result()

    try:
        yield mapper
    except BrokenProcessPool as error:
        raise ReportgenError(f"a worker was killed, probably for lack of memory. {MEMORY_ADVICE}") from error
    except BaseException:
        for pid in _children() - others:
            with suppress(OSError):
                os.kill(pid, signal.SIGINT)
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _children() -> set[int]:
    return {child.pid for child in multiprocessing.active_children() if child.pid}


def _prepare_worker() -> None:
    gc.set_threshold(RARE_COLLECTIONS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A killed main process cannot stop its workers, which would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _interruptible(work: Callable[[Source], Any], source: Source) -> Any:
    """SIGINT ends a worker at once while it reads. While it sends its result, that would hang the pool."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return work(source)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _cluster(address: str) -> Iterator[Mapper]:
    try:
        import distributed
    except ImportError as error:
        raise ReportgenError(
            '--scheduler needs Dask. In a clone of reportgen: pip install ".[dask]"'
        ) from error
    try:
        client = distributed.Client(address, timeout=CONNECT_WITHIN_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ReportgenError(f"no Dask scheduler answers at {address}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKERS_WITHIN_S)
            executor = client.get_executor(pure=False)
            yield lambda work, sources: executor.map(partial(_checked, work, code_version()), sources)
        except TimeoutError as error:
            raise ReportgenError(f"the Dask scheduler at {address} has no workers") from error
        except distributed.KilledWorker as error:
            raise ReportgenError("one source killed several Dask workers. Give them more memory") from error
        except distributed.CancelledError as error:
            raise ReportgenError(f"the Dask scheduler at {address} went away") from error


def _checked(work: Callable[[Source], Any], version: str, source: Source) -> Any:
    """Runs on a Dask worker. What is wrong with the worker must stop the build, not cost a rank."""
    if version != code_version():
        raise ReportgenError(
            "a Dask worker runs another version of reportgen. Install the same one everywhere"
        )
    if unseen := [file for file in source.files if not file.exists()]:
        raise ReportgenError(f"a Dask worker cannot see {unseen[0]}. All need the input under the same path")
    return work(source)
