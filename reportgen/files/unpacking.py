"""Unpacks archives into a scratch folder, within limits. Nothing is written outside it."""

import errno
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from reportgen.errors import ReportgenError, cause_of
from reportgen.files.archives import DAMAGE, Member, is_archive, members_of, stem_of
from reportgen.messages import Message, Written, clauses, say, say_plural, verbatim
from reportgen.model.capture import Notice
from reportgen.model.names import readable

MOST_MEMBERS = 200_000
MOST_BYTES = 10**12
MOST_GROWTH, GROWTH_COUNTS_FROM_BYTES = 200, 256 * 10**6  # traces shrink 15 to 30 times, and zeros 1,000
MOST_ARCHIVES_DEEP = 3
MOST_FOLDERS_DEEP = 100
GLANCE_MEMBERS, GLANCE_BYTES = 1000, 256 * 10**6
PROFILE = re.compile(
    r"_ascend_(pt|ms)|ASCEND_PROFILER_OUTPUT|PROF_\d|cluster_analysis|(trace|rank)[^/]*\.json"
)
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Unpacker:
    """The limits hold for all the archives of a build together."""

    def __init__(self) -> None:
        self.warnings: list[Notice] = []
        self._scratch: Path | None = None
        self._archives: dict[Path, Path] = {}  # by the folder that each was unpacked into
        self._members = self._bytes = self._packed_bytes = 0

    def opened(self, path: Path) -> Path:
        """A path that the user named, or what is in it if it is an archive."""
        if not (is_archive(path) and path.is_file()):
            return path
        folder = self.unpack(path, readable(path.name))
        inside = [entry for entry in folder.iterdir() if entry.name != "__MACOSX" and entry.name[0] != "."]
        is_wrapper = len(inside) == 1 and (inside[0].is_dir() or is_archive(inside[0]))
        return self.opened(inside[0]) if is_wrapper else folder

    def unpack(self, archive: Path, label: str) -> Path:
        """The folder that holds what could be read of the archive."""
        depth = self._depth(archive)
        if depth >= MOST_ARCHIVES_DEEP:
            raise _past_limit(label, f"lies inside {depth} other archives")
        self._packed_bytes += 0 if depth else archive.stat().st_size
        self._scratch = self._scratch or Path(mkdtemp(prefix="reportgen-")).resolve()
        folder = self._scratch / str(len(self._archives)) / stem_of(archive)
        folder.mkdir(parents=True)
        self._archives[folder] = archive
        self.warnings += [Notice(label, loss, loss="section") for loss in self._fill(folder, archive, label)]
        return folder

    def holds(self, path: Path) -> bool:
        return self._scratch is not None and path.is_relative_to(self._scratch)

    def as_named(self, message: str) -> str:
        """The message, with each scratch folder called by its archive's name."""
        for folder, archive in reversed(self._archives.items()):
            message = message.replace(str(folder), str(archive))
        return message

    def clear(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _depth(self, path: Path) -> int:
        outer = next((self._archives[folder] for folder in path.parents if folder in self._archives), None)
        return 1 + self._depth(outer) if outer else 0

    def _fill(self, folder: Path, archive: Path, label: str) -> Iterator[Message]:
        """Yields what was lost. Links are made last, so that no file is written through one."""
        links, lost = [], []
        try:
            for member in members_of(archive):
                self._count(member, label, folder)
                if member.link is not None:
                    links.append(member)
                elif member.open and (cause := _write(member, folder, label)):
                    lost.append((member, cause))
        except DAMAGE as error:
            rest = (
                say("only the files before the damage were read")
                if any(folder.iterdir())
                else say("copy it again")
            )
            yield clauses(say("is cut off or damaged ({cause})", cause=_cause(error)), rest)
        lost += [(link, cause) for link in links if (cause := _link(link, folder))]
        if lost:
            member, cause = lost[0]
            yield say_plural(
                "lost all or part of {count:,} member, first {name} ({cause})",
                "lost all or part of {count:,} members, first {name} ({cause})",
                len(lost),
                name=readable(member.name[:200]),
                cause=cause,
            )

    def _count(self, member: Member, label: str, folder: Path) -> None:
        self._members += 1
        self._bytes += member.size
        if self._members > MOST_MEMBERS:
            raise _past_limit(label, f"has more than {MOST_MEMBERS:,} members")
        if member.name.count("/") > MOST_FOLDERS_DEEP:
            raise _past_limit(label, f"has folders more than {MOST_FOLDERS_DEEP} deep")
        if self._bytes > MOST_BYTES:
            raise _past_limit(label, f"unpacks to more than {MOST_BYTES / 1e12:g} TB")
        if self._bytes > max(MOST_GROWTH * self._packed_bytes, GROWTH_COUNTS_FROM_BYTES):
            raise _past_limit(label, f"unpacks to more than {MOST_GROWTH} times its size")
        if member.size > 1 << 20 and member.size > shutil.disk_usage(folder).free:
            raise _no_room(label)


@contextmanager
def unpacking() -> Iterator[Unpacker]:
    unpacker = Unpacker()
    try:
        yield unpacker
    except ReportgenError as error:
        raise ReportgenError(unpacker.as_named(str(error))) from error
    finally:
        unpacker.clear()


def reason_to_leave(archive: Path) -> Message | None:
    """Why an archive that merely lies in the input is not opened: it may be a data set, or a checkpoint."""
    with suppress(*DAMAGE), closing(members_of(archive)) as members:
        passed_bytes = 0
        for member in islice(members, GLANCE_MEMBERS):
            if member.open and PROFILE.search(f"{archive.name}/{member.name}"):
                copies = (_within(archive.parent / part, member.name) for part in ("", stem_of(archive)))
                return (
                    say("is an archive of the files beside it")
                    if any(c and c.exists() for c in copies)
                    else None
                )
            if (passed_bytes := passed_bytes + member.size) > GLANCE_BYTES:
                break
        return say("is an archive that does not begin with a profile. To have it read, name it as a PATH")
    return None  # unpacking it will say what is wrong


def _within(folder: Path, name: str) -> Path | None:
    """Where a member goes. Like tar, this takes an absolute name as relative."""
    path = folder.joinpath(*posixpath.normpath(name.lstrip("/")).split("/"))
    return path if path.is_relative_to(folder) and ".." not in path.relative_to(folder).parts else None


def _write(member: Member, folder: Path, label: str) -> Message | None:
    """Gives the cause if the member is lost, whole or in part."""
    target = _within(folder, member.name)
    if target is None:
        return say("its path leads out of the archive")
    try:
        if member.open and (source := member.open()):
            target.parent.mkdir(parents=True, exist_ok=True)
            with source, target.open("wb") as file:
                shutil.copyfileobj(source, file)
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            raise _no_room(label) from error
        return _cause(error)
    return None


def _link(member: Member, folder: Path) -> Message | None:
    leads_to = posixpath.join(posixpath.dirname(member.name), member.link or "")
    link, target = _within(folder, member.name), _within(folder, leads_to)
    if link is None or target is None or posixpath.isabs(member.link or ""):
        return say("it is a link that leads out of the archive; pack it with tar -h")
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    except DAMAGE as error:
        return _cause(error)
    return None


def _cause(error: Exception) -> Message:
    if isinstance(error, EOFError):
        return say("it ends too soon")
    cause = cause_of(error)
    # A library may quote a member's name, which can be long and need not be text.
    return verbatim(readable(cause.template[:200])) if isinstance(cause, Written) else cause


def _past_limit(label: str, excess: str) -> ReportgenError:
    return ReportgenError(f"{label}: {excess}, which is past the limit. If you trust it, unpack it yourself")


def _no_room(label: str) -> ReportgenError:
    return ReportgenError(f"{label}: no room to unpack it in {gettempdir()}. Set TMPDIR to a larger disk")
