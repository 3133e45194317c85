"""Simulated inputs that belong to no one rank."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from reportgen.errors import ReportgenError

EXTRAS: Mapping[str, Callable[[Path, int], None]] = {}
"""Each writes its files, for a seed, into a folder that it makes."""


def write_extras(names: Iterable[str], folder: Path, seed: int) -> None:
    for name in dict.fromkeys(names):
        try:
            EXTRAS[name](folder / name, seed)
        except OSError as error:
            raise ReportgenError(f"Cannot write to {folder}: {error.strerror}.") from error
