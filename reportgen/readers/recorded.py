"""The file of facts that `reportgen record` saves beside each rank's trace."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import dirname, join

from msgspec import structs

from reportgen.errors import ReportgenError, cause_of
from reportgen.files.json_file import read_json
from reportgen.messages import say
from reportgen.model.capture import Capture, Notice
from reportgen.model.recorded import Count, Recorded
from reportgen.model.source import JobData, Source
from reportgen.readers.discovery import Finder, Folder, Found

TRACE_NAME = re.compile(r"(rank\d+-[0-9a-f]{8})(\.pt\.trace\.json(\.gz)?|_\d+_ascend_pt)")


class Facts(Recorded, frozen=True, kw_only=True):
    """The file also holds what some traces state, and others lack."""

    rank: Count | None = None
    world_size: Count | None = None
    framework: str | None = None
    device_name: str | None = None
    memory_bytes: Count | None = None
    versions: dict[str, str] = {}
    tuning: dict[str, str] = {}


@dataclass(frozen=True)
class RecordedSource:
    trace: Source
    facts: Path

    @property
    def label(self) -> str:
        return self.trace.label

    @property
    def files(self) -> tuple[Path, ...]:
        return (*self.trace.files, self.facts)

    def read(self) -> Iterator[Capture | JobData]:
        for each in self.trace.read():
            yield self._completed(each) if isinstance(each, Capture) else each

    def _completed(self, capture: Capture) -> Capture:
        try:
            return _with_facts(capture, read_json(self.facts, Facts))
        except (ReportgenError, OSError) as error:
            message = say("cannot be read: {cause}", cause=cause_of(error))
            notice = Notice(join(dirname(self.label), self.facts.name), message)
            return replace(capture, warnings=(*capture.warnings, notice))


def with_recorded_facts(finder: Finder) -> Finder:
    def find(folder: Folder) -> Found:
        found = finder(folder)
        return replace(found, sources=[_with_its_file(source, folder.path) for source in found.sources])

    return find


def _with_its_file(source: Source, folder: Path) -> Source:
    """A Kineto trace is a file, and that of torch_npu a folder."""
    for trace in (*source.files[:1], folder):
        if named := TRACE_NAME.fullmatch(trace.name):
            facts = trace.with_name(f"facts.{named[1]}.json")
            if os.path.isfile(facts):  # noqa: PTH113 (never raises, unlike Path's)
                return RecordedSource(source, facts)
    return source


def _with_facts(capture: Capture, facts: Facts) -> Capture:
    """What the trace states stays, except the framework, which a trace only hints at."""
    origin = capture.origin
    origin = structs.replace(
        origin,
        rank=facts.rank if origin.rank is None else origin.rank,
        world_size=origin.world_size or facts.world_size or None,
        device_name=origin.device_name or facts.device_name,
        memory_bytes=origin.memory_bytes or facts.memory_bytes or None,
        framework=facts.framework or origin.framework,
        versions=facts.versions | origin.versions,
        tuning=facts.tuning | origin.tuning,
        recorded=Recorded(**{name: getattr(facts, name) for name in Recorded.__struct_fields__}),
    )
    return replace(capture, origin=origin)
