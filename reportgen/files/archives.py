"""The members of a zip or tar file, in one form."""

import lzma
import os
import posixpath
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from reportgen.messages import say

SUFFIX = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)
LONGEST_HEADER_BYTES = 1 << 16
END_OF_TAR = "end of file header"


class Member(NamedTuple):
    name: str
    size: int = 0
    open: Callable[[], IO[bytes] | None] | None = None  # of a file
    link: str | None = None  # where it leads, from the member's folder


def is_archive(path: Path) -> bool:
    return bool(SUFFIX.search(path.name))


def stem_of(archive: Path) -> str:
    return SUFFIX.sub("", archive.name).strip(".") or "archive"


def members_of(archive: Path) -> Generator[Member, None, None]:
    """In the order they are stored. Raises one of DAMAGE where the list breaks off."""
    with archive.open("rb") as file:
        yield from _zip_members(file) if file.peek(2).startswith(b"PK") else _tar_members(file)


def _zip_members(file: IO[bytes]) -> Iterator[Member]:
    try:
        archive = zipfile.ZipFile(file)
    except NotImplementedError as error:
        raise zipfile.BadZipFile(error) from error
    for entry in archive.infolist():
        name = entry.filename.replace("\\", "/")  # as Windows PowerShell writes them
        if name.endswith("/"):
            yield Member(name)
        elif stat.S_ISLNK(entry.external_attr >> 16):
            yield Member(name, link=_open_zipped(archive, entry).read(LONGEST_HEADER_BYTES).decode())
        else:
            yield Member(name, entry.file_size, partial(_open_zipped, archive, entry))
    if len(archive.infolist()) < _stated_count(file):
        raise zipfile.BadZipFile(say("its list of members breaks off"))


def _stated_count(file: IO[bytes]) -> int:
    """zipfile does not check this, and ends a damaged list in silence."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - LONGEST_HEADER_BYTES))
    end_record = file.read().rpartition(b"PK\5\6")[2]
    return int.from_bytes(end_record[6:8], "little")


def _open_zipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(entry)
    except RuntimeError as error:
        raise zipfile.BadZipFile(say("it has a password, or an unusual compression")) from error


def _tar_members(file: IO[bytes]) -> Iterator[Member]:
    try:
        archive = tarfile.open(fileobj=file, tarinfo=_CheckedHeader)  # noqa: SIM115 (the caller closes the file)
    except tarfile.ReadError as error:
        raise tarfile.ReadError(say("it does not begin like a zip or tar file")) from error
    for entry in archive:
        if entry.issym():
            yield Member(entry.name, link=entry.linkname)
        elif entry.islnk():
            yield Member(entry.name, link=posixpath.relpath(f"/{entry.linkname}", f"/{entry.name}/.."))
        else:
            yield Member(
                entry.name, entry.size, partial(archive.extractfile, entry) if entry.isfile() else None
            )
    archive.fileobj.read(1 << 20)  # the checksum lies behind the padding, and is checked when it is reached


class _CheckedHeader(tarfile.TarInfo):
    """tarfile takes a damaged header for the archive's end, and reads an extended one whole, however long."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except (tarfile.HeaderError, RecursionError) as error:
            if str(error) == END_OF_TAR:
                raise
            raise tarfile.ReadError(say("a member's header is cut off or damaged")) from error

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.size < 0 or (self.size > LONGEST_HEADER_BYTES and not self.isfile()):
            raise tarfile.ReadError(say("a member's header has an impossible size"))
        return super()._proc_member(archive)  # type: ignore[misc]  # tarfile's hook for subclasses
