"""What discovery hands to a worker."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from reportgen.model.capture import Capture


class Source(Protocol):
    """Files that are read together. A source is small and can be pickled; only `read` is costly."""

    @property
    def label(self) -> str:
        """Its path relative to the input, for messages."""

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that `read` may open."""

    def read(self) -> Iterator[Capture]:
        """Its captures, each with warnings for what was lost. Raises ReportgenError if all of it is."""
