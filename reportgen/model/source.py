"""What discovery hands to a worker."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from msgspec import Struct

from reportgen.messages import Message
from reportgen.model.capture import Capture, Notice


class JobOrigin(Struct, frozen=True, kw_only=True):
    """What some JobData was read from."""

    path: str  # relative to the input
    format: Message  # for people: "MindIE expert load"
    files: tuple[str, ...] = ()  # those read, relative to `path`
    simulated: bool = False


@dataclass(frozen=True, kw_only=True)
class JobData:
    """Input that belongs to no one rank, and is small enough to reach the main process whole."""

    origin: JobOrigin
    warnings: tuple[Notice, ...] = ()


class Source(Protocol):
    """Files that are read together. A source is small and can be pickled; only `read` is costly."""

    @property
    def label(self) -> str:
        """Its path relative to the input, for messages."""

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that `read` may open."""

    def read(self) -> Iterator[Capture | JobData]:
        """Its captures, each with warnings for what was lost. Raises ReportgenError if all of it is."""


@runtime_checkable
class Summarised(Protocol):
    """A source of a format in which the profiler may have summed up each rank by itself."""

    def summary(self) -> Source | None:
        """The source that reads only the step summary and the communication, if both are there."""


def summary_of(source: Source) -> Source | None:
    return source.summary() if isinstance(source, Summarised) else None
