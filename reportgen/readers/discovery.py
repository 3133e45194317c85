"""One walk over the input, which offers every folder to every format's finder."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from reportgen.errors import ReportgenError, cause_of
from reportgen.files.archives import is_archive
from reportgen.files.unpacking import MOST_FOLDERS_DEEP, Unpacker, reason_to_leave
from reportgen.messages import Message, say
from reportgen.model.capture import Notice
from reportgen.model.names import readable
from reportgen.model.source import Source
from reportgen.readers import leftovers

REPORT_FILES = frozenset({"index.html", "summary.json"})


@dataclass(frozen=True)
class Discovery:
    sources: tuple[Source, ...]
    warnings: tuple[Notice, ...]
    skipped: tuple[Notice, ...]  # profiles and archives that are not read, and why
    unrelated: tuple[Notice, ...]  # all other files


@dataclass(eq=False)
class Folder:
    """A folder of the input, listed once however many finders look at it."""

    path: Path
    prefix: str  # its path relative to the input, which is empty for the input itself
    taken: set[Path]  # the files that sources already hold, shared by the whole walk
    chosen: tuple[str, ...] = ()  # if the user named files rather than this folder, their names
    error: Message | None = field(default=None, init=False)

    @property
    def label(self) -> str:
        return self.prefix or readable(self.path.name)

    def label_of(self, name: str) -> str:
        return readable(f"{self.prefix}/{name}" if self.prefix else name)

    @property
    def files(self) -> list[Path]:
        """Its files that no source holds yet."""
        return [path for path in self._listing[0] if path not in self.taken]

    @property
    def folders(self) -> dict[str, "Folder"]:
        return self._listing[1]

    @property
    def is_report(self) -> bool:
        return "tables" in self.folders and REPORT_FILES.issubset(path.name for path in self._listing[0])

    def open_archives(self, unpacker: Unpacker) -> list[Notice]:
        """Adds the archives that hold profiles to its folders, and says why the others were left."""
        left = []
        for archive in filter(is_archive, self.files):
            label = self.label_of(archive.name)
            self.taken.add(archive)
            if reason := reason_to_leave(archive):
                left.append(Notice(label, reason))
            else:
                self.folders[archive.name] = Folder(unpacker.unpack(archive, label), label, self.taken)
        return left

    @cached_property
    def _listing(self) -> tuple[list[Path], dict[str, "Folder"]]:
        if self.chosen:
            return [self.path / name for name in self.chosen], {}
        try:
            with os.scandir(self.path) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            self.error = cause_of(error)
            return [], {}
        files, folders = [], {}
        for entry in entries:
            # macOS leaves a ._ twin of every file in the archives that it makes.
            if entry.name.startswith("._") or entry.name == "__MACOSX":
                continue
            path = self.path / entry.name
            if not entry.is_symlink() or os.path.exists(path):  # noqa: PTH110 (never raises, unlike Path's)
                if entry.is_dir():
                    folders[entry.name] = Folder(path, self.label_of(entry.name), self.taken)
                elif entry.is_file():
                    files.append(path)
            else:
                self.error = say("the link {name} leads nowhere", name=readable(entry.name))
        return files, folders


@dataclass(frozen=True)
class Found:
    """What a finder made of one folder."""

    sources: Sequence[Source] = ()
    stand_ins: Sequence[Source] = ()  # summaries, wanted only if this finder has no source anywhere
    warnings: Sequence[Notice] = ()
    skipped: Sequence[Notice] = ()
    covered: Sequence[Folder] = ()  # subfolders that this finder need not be offered; other finders still are


Finder = Callable[[Folder], Found]


def search(paths: Sequence[Path], finders: Sequence[Finder], unpacker: Unpacker | None = None) -> Discovery:
    """Walks the paths in sorted order. A file goes to the first source that lists it."""
    found: dict[Finder, list[Found]] = {finder: [] for finder in finders}
    warnings: list[Notice] = []
    skipped: list[Notice] = []
    walked = []
    for folder, interested in _walk(_roots(paths), found):
        if folder.is_report:
            skipped.append(Notice(folder.label, say("holds an earlier report")))
            continue
        walked.append(folder)
        if folder.error:
            warnings.append(
                Notice(folder.label, say("cannot be listed in full: {cause}", cause=folder.error))
            )
        if unpacker:
            skipped += folder.open_archives(unpacker)
        for finder in interested:
            result = finder(folder)
            found[finder].append(result)
            for source in (*result.sources, *result.stand_ins):
                folder.taken.update(source.files)

    sources: list[Source] = []
    for results in found.values():
        own = [source for result in results for source in result.sources]
        stand_ins = [source for result in results for source in result.stand_ins]
        sources += own or stand_ins
        warnings += [notice for result in results for notice in result.warnings]
        skipped += [notice for result in results for notice in result.skipped]
        if own:
            reason = say("is a summary that may be stale; the ranks' own captures were read instead")
            skipped += [Notice(source.label, reason) for source in stand_ins]
    mentioned = {notice.path for notice in (*warnings, *skipped)}
    left = {
        folder: [each for each in folder.files if folder.label_of(each.name) not in mentioned]
        for folder in walked
    }
    foreign, unrelated = leftovers.described(
        [folder.label_of(each.name) for each in files] for folder, files in left.items()
    )
    return Discovery(tuple(sources), tuple(warnings), (*skipped, *foreign), tuple(unrelated))


def _walk(roots: list[Folder], found: dict[Finder, list[Found]]) -> Iterator[tuple[Folder, list[Finder]]]:
    """Each folder once, parents first, with the finders that have not covered it from above."""
    seen: set[tuple[int, int, tuple[str, ...]]] = set()
    pending = [(root, list(found)) for root in reversed(roots)]
    while pending:
        folder, finders = pending.pop()
        if folder.prefix.count("/") >= MOST_FOLDERS_DEEP:
            raise ReportgenError(
                f"{folder.prefix[:60]}…: has folders more than {MOST_FOLDERS_DEEP} deep, which is past the limit. "
                "Name the folder that holds the captures"
            )
        try:
            status = folder.path.stat()
        except OSError as error:
            folder.error = cause_of(error)
            yield folder, []
            continue
        identity = (status.st_dev, status.st_ino, folder.chosen)
        if status.st_ino and identity in seen:
            continue
        seen.add(identity)
        yield folder, finders
        if not folder.is_report:
            covered = {finder: set(found[finder][-1].covered) for finder in finders}
            for child in reversed(folder.folders.values()):
                pending.append((child, [finder for finder in finders if child not in covered[finder]]))


def _roots(paths: Sequence[Path]) -> list[Folder]:
    """The folders to start from. Files named from one folder are offered together."""
    folders: set[Path] = set()
    files: dict[Path, set[str]] = {}
    for path in paths:
        try:
            path.stat()
        except OSError as error:
            raise ReportgenError(f"{path}: {error.strerror}") from error
        if path.is_dir():
            folders.add(path.resolve())
        else:
            files.setdefault(path.parent.resolve(), set()).add(path.name)
    chosen = {path: tuple(sorted(names)) for path, names in files.items()} | dict.fromkeys(folders, ())
    outermost = sorted(path for path in chosen if folders.isdisjoint(path.parents))
    taken: set[Path] = set()
    return [
        Folder(path, readable(prefix), taken, chosen[path]) for path, prefix in _prefixes(outermost).items()
    ]


def _prefixes(roots: list[Path]) -> dict[Path, str]:
    """As little of the end of each path as tells it from the others."""
    depth = 0
    while True:
        prefixes = {root: "/".join(root.parts[1:][-depth:]) if depth else "" for root in roots}
        deepest = max((len(root.parts) for root in roots), default=0)
        if depth >= deepest or max(Counter(prefixes.values()).values()) == 1:
            return prefixes
        depth += 1
