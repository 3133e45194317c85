"""Digests of earlier builds, so that another layout, step range or baseline reads no trace again."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

import msgspec
from platformdirs import user_cache_path

from reportgen.messages import Message, packed, unpacked, verbatim
from reportgen.model.digest import Digest
from reportgen.model.settings import KernelNames, Settings
from reportgen.model.source import Source
from reportgen.version import code_version

CHECKSUM_BYTES = 32
SUFFIX = ".digest"


@dataclass(frozen=True)
class Cache:
    """A failure to read or write an entry only ever costs time."""

    folder: Path
    limit_bytes: int
    names: KernelNames
    takes: Callable[[Path], bool]  # whether digests of this file are kept

    @classmethod
    def for_build(
        cls, paths: Sequence[Path], settings: Settings, is_temporary: Callable[[Path], bool]
    ) -> Self:
        folder = user_cache_path("reportgen").resolve()
        is_on = settings.cache and not any(folder.is_relative_to(path.resolve()) for path in paths)
        return cls(
            folder,
            settings.cache_limit_mb << 20,
            settings.kernel_names,
            lambda file: is_on and not is_temporary(file),
        )

    def entry_of(self, source: Source) -> Path | None:
        """Where the source's digests are kept while its files stay as they are."""
        if not all(map(self.takes, source.files)):
            return None
        try:
            stats = [(str(file), file.stat()) for file in source.files]
        except OSError:
            return None
        states = [(name, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in stats]
        key = repr((code_version(), self.names, source, states)).encode(errors="backslashreplace")
        return self.folder / f"{hashlib.sha256(key).hexdigest()}{SUFFIX}"

    def read(self, entry: Path) -> list[Digest]:
        with suppress(OSError, msgspec.MsgspecError):
            data = entry.read_bytes()
            if _checksum(entry, data[CHECKSUM_BYTES:]) == data[:CHECKSUM_BYTES]:
                os.utime(entry)
                return msgspec.msgpack.decode(data[CHECKSUM_BYTES:], type=list[Digest], dec_hook=_message)
        return []

    def write(self, entry: Path, digests: list[Digest]) -> None:
        with suppress(OSError, UnicodeError, OverflowError):
            data = msgspec.msgpack.encode(digests, enc_hook=packed)
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=self.folder, suffix=SUFFIX, delete=False) as file:
                file.write(_checksum(entry, data) + data)
            Path(file.name).replace(entry)

    def trim(self) -> None:
        """Removes the least recently used entries that exceed the limit."""
        with suppress(OSError):
            entries = [(file.stat(), file) for file in self.folder.glob(f"*{SUFFIX}")]
            room = self.limit_bytes
            for status, file in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
                if (room := room - status.st_size) < 0:
                    file.unlink(missing_ok=True)


def _message(_: type, data: object) -> Message:
    return verbatim(unpacked(data))


def _checksum(entry: Path, data: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + data).digest()
