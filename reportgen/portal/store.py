"""The portal's folder. One publisher at a time changes it, and every change is one rename."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from filecmp import cmp
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from filelock import FileLock

from reportgen.errors import ReportgenError
from reportgen.messages import ENGLISH, Language
from reportgen.portal import own_files
from reportgen.portal.entry import Entry, is_address
from reportgen.portal.intake import Arrival
from reportgen.store import saved
from reportgen.store.languages import as_saved, from_saved

T = TypeVar("T")
FORMAT = 1
MARKER, LOCK, SCRATCH, ENTRY = "portal.json", ".reportgen-lock", ".reportgen-scratch", "entry.json"


class Marker(msgspec.Struct, omit_defaults=True):
    generator: Literal["reportgen"]
    format: int
    lang: Language = ENGLISH


class Portal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = folder / "mkdocs.yml"
        self.docs = folder / "docs"
        self.runs = folder / "docs" / "runs"
        self.site = folder / "site"
        self.scratch = folder / SCRATCH

    def language(self) -> Language:
        return _read(self.folder / MARKER, Marker, "Restore it").lang

    def set_language(self, language: Language) -> None:
        self.write(self.folder / MARKER, _encoded(Marker("reportgen", FORMAT, language)))

    def ids(self) -> list[str]:
        return sorted(run.name for run in self.runs.glob("*") if run.is_dir() and is_address(run.name))

    def entries(self) -> dict[str, Entry]:
        return {id_: self.entry(id_) for id_ in self.ids()}

    def entry(self, id_: str) -> Entry:
        return _read(self.runs / id_ / ENTRY, Entry, f"Restore it, or drop the run with --remove {id_}")

    def stage(self, arrival: Arrival, place: int) -> Arrival:
        """A copy that outlasts the removal of runs, as an arrival may be the portal's own copy of one."""
        copy = self.scratch / f"arrival-{place}" / "report"
        (copy / "tables").mkdir(parents=True)
        for name in arrival.files:
            shutil.copyfile(arrival.folder / name, copy / name)
        return replace(arrival, folder=copy)

    def twin_of(self, arrival: Arrival) -> str | None:
        """The id under which the portal holds this recording already."""
        if (self.runs / arrival.id).exists():
            return arrival.id
        same_name = (id_ for id_ in self.ids() if id_.rpartition("-")[0] == arrival.id.rpartition("-")[0])
        twins = (id_ for id_ in same_name if self.entry(id_).is_same_recording(arrival.entry))
        # Step times to the nanosecond tell recordings apart. Without them, only the tables can.
        return next(
            (
                id_
                for id_ in twins
                if arrival.entry.step_times_us or _same_tables(self.runs / id_ / "report", arrival.folder)
            ),
            None,
        )

    def add(self, staged: Arrival) -> None:
        (staged.folder.parent / ENTRY).write_bytes(_encoded(staged.entry))
        self.runs.mkdir(parents=True, exist_ok=True)
        staged.folder.parent.rename(self.runs / staged.id)

    def update(self, id_: str, staged: Arrival) -> bool:
        """Keeps the run's address and first date. Says whether there was anything new."""
        report, old = self.runs / id_ / "report", self.entry(id_)
        if all(
            (report / name).is_file() and cmp(report / name, staged.folder / name, shallow=False)
            for name in staged.files
        ):
            return False
        for name in reversed(staged.files):  # the tables before the summary that lists them
            (staged.folder / name).replace(report / name)
        entry = msgspec.structs.replace(staged.entry, published_at=old.published_at)
        self.write(self.runs / id_ / ENTRY, _encoded(entry))
        for name in {*old.tables} - {*entry.tables}:
            (report / "tables" / f"{Path(name).name}.parquet").unlink(missing_ok=True)
        return True

    def remove(self, ids: Sequence[str]) -> None:
        if unknown := sorted({*ids} - {*self.ids()}):
            raise ReportgenError(f"{self.folder}: has no run {unknown[0]}. A run's page gives its id")
        if foreign := [file for id_ in ids for file in own_files.foreign_files(self.runs / id_)]:
            raise ReportgenError(f"{foreign[0]}: is not part of the run. Move it away, then remove the run")
        for id_ in ids:
            (self.runs / id_).rename(self.scratch / f"removed-{id_}")

    def write(self, path: Path, content: bytes, staged: Path | None = None) -> None:
        """Replaces a file as a whole, unless it has this content already."""
        if path.is_file() and path.read_bytes() == content:
            return
        staged = staged or self.scratch / "file"
        staged.write_bytes(content)
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.replace(path)


@contextmanager
def opened(folder: Path, *, create: bool) -> Iterator[Portal]:
    """Waits for other publishers, and clears away what a killed one left."""
    portal = Portal(folder)
    try:
        _check(folder, create)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            shutil.rmtree(portal.scratch, ignore_errors=True)
            portal.scratch.mkdir()
            try:
                if not (folder / MARKER).exists():
                    portal.set_language(ENGLISH)
                yield portal
            finally:
                shutil.rmtree(portal.scratch, ignore_errors=True)
    except OSError as error:
        raise ReportgenError(
            f"{error.filename or folder}: cannot publish: {error.strerror or error}"
        ) from error


def _same_tables(first: Path, second: Path) -> bool:
    ours, theirs = saved.load(first).tables, saved.load(second).tables
    return ours.keys() == theirs.keys() and all(ours[name].equals(theirs[name]) for name in ours)


def _check(folder: Path, create: bool) -> None:
    advice = "Name a portal, or a new or empty folder, with --portal"
    if folder.is_file():
        raise ReportgenError(f"{folder}: is a file. {advice}")
    # Listed before the marker is looked for, as another publisher may be creating the portal just now.
    foreign = sorted({path.name for path in folder.glob("*")} - {LOCK, SCRATCH, ".git"})
    if (folder / MARKER).exists():
        if (found := _read(folder / MARKER, Marker, advice).format) > FORMAT:
            raise ReportgenError(
                f"{folder}: is a portal of format {found}, and this reportgen writes format {FORMAT}. "
                "Upgrade reportgen to publish to it"
            )
    elif foreign:
        raise ReportgenError(f"{folder}: holds {foreign[0]}, and is not a portal. {advice}")
    elif not create:
        raise ReportgenError(f"{folder}: is not a portal yet. Publish a run to it first")


def _read(path: Path, type_: type[T], advice: str) -> T:
    try:
        return from_saved(msgspec.json.decode(path.read_bytes()), type_)
    except (FileNotFoundError, msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ReportgenError(f"{path}: is not as reportgen writes it: {error}. {advice}") from error


def _encoded(value: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(as_saved(value)), indent=1) + b"\n"
