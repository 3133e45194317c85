"""Checks a saved run before the portal takes it in."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from reportgen.errors import ReportgenError
from reportgen.portal.entry import Entry, address
from reportgen.store import saved
from reportgen.store.folder import is_report


@dataclass(frozen=True)
class Arrival:
    id: str
    entry: Entry
    folder: Path
    files: list[str]  # relative to the folder


def examine(path: Path) -> Arrival:
    try:
        folder = saved.saved_run_at(path)
        if folder is None:
            cause = "is not a saved run" if path.exists() else "does not exist"
            raise ReportgenError(f"{path}: {cause}. Name a folder that `reportgen build` wrote")
        _refuse_links(folder)
        entry = Entry.of(saved.load(folder), datetime.now(UTC))
        _require_report(folder / "index.html")
        data = [saved.SUMMARY, *(f"tables/{name}.parquet" for name in entry.tables)]
        content = b"".join(_digest(folder / name) for name in data)
    except OSError as error:
        raise ReportgenError(f"{error.filename or path}: cannot be read: {error.strerror}") from error
    return Arrival(address(entry.name, content), entry, folder, ["index.html", *data])


def _refuse_links(folder: Path) -> None:
    """A link could put any file of this machine on the web."""
    tables = folder / "tables"
    for path in (folder / "index.html", folder / saved.SUMMARY, tables, *tables.glob("*.parquet")):
        if path.is_symlink():
            raise ReportgenError(f"{path}: is a symbolic link. Only a run's own files are published")


def _require_report(page: Path) -> None:
    if not is_report(page):
        raise ReportgenError(
            f"{page}: is missing, or is not a report. Render it again with `reportgen build RUN -o OUT`"
        )


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
