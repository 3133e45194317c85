"""One self-contained HTML report from the profile of a distributed AI job."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from reportgen.errors import ReportgenError

if TYPE_CHECKING:
    from reportgen.model.run import Run

__all__ = ["ReportgenError", "build", "load"]


def build(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]],
    out: str | PathLike[str] = "report",
    *,
    name: str | None = None,
    tags: Mapping[str, str] | None = None,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> Run:
    """Writes the report for the captures under `paths` to the folder `out`, and returns its Run.

    `config` names a TOML file of settings. Raises ReportgenError for wrong usage or unreadable input.
    """
    # Imported here so that importing the package, as `reportgen --help` does, loads no pandas.
    from reportgen import pipeline
    from reportgen.cli.config import load_settings

    settings = load_settings(Path(config) if config else None, name=name, tags=tags, jobs=jobs)
    inputs = [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
    return pipeline.build(inputs, Path(out), settings, lambda outcomes, _: outcomes)


def load(folder: str | PathLike[str]) -> Run:
    """The Run saved in a report's folder. Its `tables` are pandas DataFrames, by name."""
    from reportgen.store import saved

    return saved.load(Path(folder))
