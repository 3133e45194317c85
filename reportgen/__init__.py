"""One self-contained HTML report from the profile of a distributed AI job."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reportgen.errors import ReportgenError

if TYPE_CHECKING:
    from reportgen.model.run import Run

__all__ = ["ReportgenError", "build", "list_recordings", "load"]

_Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def build(
    paths: _Paths,
    out: str | PathLike[str] = "report",
    *,
    name: str | None = None,
    tags: Mapping[str, str] | None = None,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
    recording: int | Sequence[int] | None = None,
) -> Run:
    """Writes the report for the captures under `paths` to the folder `out`, and returns its Run.

    `config` names a TOML file of settings, and `recording` picks from `list_recordings`.
    Raises ReportgenError for wrong usage or unreadable input.
    """
    # Imported here so that importing the package, as `reportgen --help` does, loads no pandas.
    from reportgen import pipeline
    from reportgen.cli.config import load_settings
    from reportgen.store.languages import in_english

    settings = load_settings(
        Path(config) if config else None, name=name, tags=tags, jobs=jobs, recording=recording
    )
    return in_english(pipeline.build(_as_list(paths), Path(out), settings, lambda outcomes, _: outcomes))


def list_recordings(paths: _Paths) -> list[dict[str, Any]]:
    """The recordings under `paths`, newest first, as `reportgen list --json` prints them."""
    import msgspec

    from reportgen import pipeline
    from reportgen.model.settings import Settings

    recordings, _ = pipeline.list_recordings(_as_list(paths), Settings(), lambda outcomes, _: outcomes)
    return [msgspec.to_builtins(recording, enc_hook=str) for recording in recordings]


def _as_list(paths: _Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


def load(folder: str | PathLike[str]) -> Run:
    """The Run saved in a report's folder. Its `tables` are pandas DataFrames, by name."""
    from reportgen.store import saved
    from reportgen.store.languages import in_english

    return in_english(saved.load(Path(folder)))
