"""The account that a source keeps while it reads: files used, files passed over, and losses."""

import os
import posixpath
import sqlite3
from collections.abc import Callable, Collection, Sequence, Sized
from pathlib import Path
from typing import TypeVar

import msgspec
import pyarrow as pa

from reportgen.errors import ReportgenError, cause_of
from reportgen.messages import Message, clauses, say
from reportgen.model.capture import Loss, Notice
from reportgen.model.names import readable

T = TypeVar("T")
Section = TypeVar("Section", bound=Sized)
Warn = Callable[[Message], None]
Reader = Callable[[Path, Warn], T]

DAMAGE = (
    ReportgenError,
    OSError,
    ValueError,
    OverflowError,
    RecursionError,
    sqlite3.Error,
    pa.ArrowException,
    msgspec.MsgspecError,
)


class Assumption(Message):
    """A reader's warning that tells of no loss. Every other one does."""

    def __init__(self, message: Message) -> None:
        super().__init__(message.template, message.values, message.plural, message.context)


class Journal:
    def __init__(self, folder: Path, prefix: str, event_files: Collection[Path] = ()) -> None:
        """`prefix` is what messages call `folder`. Damage costs events in `event_files`, and elsewhere a section."""
        self._folder, self._prefix, self._event_files = folder, prefix, event_files
        self._used: dict[Path, None] = {}
        self._passed_over: dict[Path, Message] = {}
        self._warnings: list[Notice] = []
        self._remedies: dict[Notice, Message] = {}

    def read(self, path: Path, reader: Reader[T]) -> T | None:
        """What the reader makes of the file, or None and a warning if the file is beyond use."""
        try:
            result = reader(path, lambda message: self.warn(path, message))
        except DAMAGE as error:
            if isinstance(error, MemoryError):  # Arrow's own, which says nothing of the file
                raise
            self.warn(path, say("cannot be read: {cause}", cause=cause_of(error)))
            return None
        self._used[path] = None
        return result

    def first(self, *twins: tuple[Sequence[Path], Callable[[], Section | None]]) -> Section | None:
        """The first of several forms of the same data that reads without loss, else the fullest."""
        present = [(paths, read) for paths, read in twins if paths]
        partial: list[Section] = []
        earlier = len(self._warnings)
        for position, (paths, read) in enumerate(present):
            losses = len(self._warnings)
            section = read()
            if section is None or not len(section):
                continue
            if len(self._warnings) > losses:
                partial.append(section)
                continue
            self._remedies |= dict.fromkeys(
                self._warnings[earlier:], say("{file} was read instead", file=paths[0].name)
            )
            for others, _ in present[position + 1 :]:
                self.pass_over(others, say("the same data was read from {file}", file=paths[0].name))
            return section
        return max(partial, key=len, default=None)

    def has_read(self, path: Path) -> bool:
        return path in self._used

    def warn(self, path: Path, message: Message) -> None:
        loss: Loss = "events" if path in self._event_files else "section"
        self._warnings.append(
            Notice(self._label(path), message, loss=None if isinstance(message, Assumption) else loss)
        )

    def pass_over(self, paths: Sequence[Path], reason: Message) -> None:
        for path in paths:
            self._passed_over.setdefault(path, reason)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Where another file gave the same data in full, nothing was lost."""
        return tuple(
            Notice(each.path, clauses(each.message, self._remedies[each])) if each in self._remedies else each
            for each in dict.fromkeys(self._warnings)
        )

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(sorted(self._relative(path) for path in self._used))

    @property
    def unused(self) -> tuple[Notice, ...]:
        passed_over = self._passed_over.items()
        return tuple(Notice(self._label(path), why) for path, why in passed_over if path not in self._used)

    def nothing_readable(self) -> ReportgenError:
        causes = [
            say("{file} {fault}", file=posixpath.basename(each.path), fault=each.message)
            for each in self.warnings
        ]
        return ReportgenError(clauses(*causes) or say("its files hold no steps, kernels or communication"))

    def _relative(self, path: Path) -> str:
        return readable(os.path.relpath(path, self._folder).replace(os.sep, "/"))

    def _label(self, path: Path) -> str:
        return posixpath.normpath(posixpath.join(self._prefix, self._relative(path)))
