"""The step traces of one capture's devices, each from the best form that has rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from reportgen.errors import ReportgenError
from reportgen.files.journal import Journal
from reportgen.messages import Message, clauses, say
from reportgen.model.capture import Notice
from reportgen.model.source import JobOrigin
from reportgen.model.step_trace import Clock, StepTrace
from reportgen.readers.step_trace import exports, markers, records
from reportgen.readers.step_trace.device import Info, export_clock, read_info, tick_clock
from reportgen.readers.step_trace.dropped import Dropped
from reportgen.readers.step_trace.rows import Iteration, Rows


@dataclass(frozen=True)
class Device:
    """A device's files, by form."""

    number: int | None
    slices: tuple[Path, ...] = ()
    databases: tuple[Path, ...] = ()
    tables: tuple[Path, ...] = ()
    timelines: tuple[Path, ...] = ()
    descriptions: dict[str, Path] = field(default_factory=dict)

    @property
    def traces(self) -> tuple[Path, ...]:
        return (*self.slices, *self.databases, *self.tables, *self.timelines)


@dataclass(frozen=True)
class StepTraceSource:
    label: str
    folder: Path
    prefix: str
    devices: tuple[Device, ...]
    tables: tuple[Path, ...]  # exported for all its devices together

    @property
    def files(self) -> tuple[Path, ...]:
        own = (path for device in self.devices for path in (*device.traces, *device.descriptions.values()))
        return (*own, *self.tables)

    def read(self) -> Iterator[StepTrace]:
        journal = Journal(self.folder, self.prefix)
        exported: dict[int | None, list[Iteration]] = defaultdict(list)
        for path in self.tables:
            for number, rows in (journal.read(path, exports.read_table) or {}).items():
                exported[self._device_of(path) if number is None else number] += rows
        devices = {number: Device(number) for number in exported}
        devices |= {device.number: device for device in self.devices}
        unsaid = journal.warnings
        failures: list[Notice] = []
        for device in devices.values():
            own = Journal(self.folder, self.prefix)
            if trace := _read_device(self.label, device, exported.get(device.number, []), own):
                origin = structs.replace(trace.origin, files=(*trace.origin.files, *journal.files))
                yield replace(trace, origin=origin, warnings=(*unsaid, *trace.warnings))
                unsaid = ()
            else:
                failures += own.warnings
        if failures := [*unsaid, *failures]:
            raise ReportgenError(
                clauses(*(say("{file} {fault}", file=each.path, fault=each.message) for each in failures))
            )

    def _device_of(self, table: Path) -> int | None:
        """A table with no device column is the only device's, or names it first among its numbers."""
        if len(self.devices) == 1:
            return self.devices[0].number
        numbers = [int(part) for part in table.stem.split("_") if part.isdigit() and len(part) < 4]
        return numbers[0] if numbers else None


def _read_device(label: str, device: Device, exported: list[Iteration], journal: Journal) -> StepTrace | None:
    info = read_info(device.descriptions, journal)
    rows, format_ = _from_markers(device, info, journal)
    if rows:
        clock = tick_clock(device.descriptions, info, journal)
        _warn_of_clock(clock, rows.iterations[0].start, (*device.slices, *device.databases)[0], journal)
    else:
        unfinished = {Dropped.UNFINISHED, Dropped.STRAY} & set(+rows.dropped)
        rows, format_ = _from_exports(device, exported, journal)
        if not rows:
            if unfinished:
                journal.warn(device.traces[0], say("has graph markers, but no whole iteration"))
            return None
        clock = export_clock(device.descriptions, rows.iterations[0].start, journal)
    iterations, spans = rows.tables()
    return StepTrace(
        origin=JobOrigin(
            path=label,
            format=format_,
            files=journal.files,
            simulated=info.simulated,
        ),
        warnings=journal.warnings,
        host=info.hostname,
        device=device.number,
        clock=clock,
        iterations=iterations,
        spans=spans,
        dropped={cause.value: count for cause, count in (+rows.dropped).items()},
    )


def _from_markers(device: Device, info: Info, journal: Journal) -> tuple[Rows, Message]:
    found, others = records.read_slices(device.slices, str(info.platform_version), journal)
    format_ = say("Ascend step trace (raw)")
    for path in device.databases:
        if not len(found) and (decoded := journal.read(path, records.read_database)) is not None:
            found, others, format_ = decoded, 0, say("Ascend step trace (database)")
    rows = markers.assemble(found, marks_pair_up=info.marks_pair_up) if len(found) else Rows()
    rows.dropped[Dropped.OTHER_KIND] = others
    return rows, format_


def _from_exports(device: Device, exported: list[Iteration], journal: Journal) -> tuple[Rows, Message]:
    tables = [journal.read(path, exports.read_table) or {} for path in device.tables]
    own = [row for table in tables for rows in table.values() for row in rows]
    if rows := exports.merged([*exported, *own]):
        return rows, say("Ascend step trace (CSV)")
    timelines = [journal.read(path, exports.read_timeline) or [] for path in device.timelines]
    return exports.merged(row for timeline in timelines for row in timeline), say(
        "Ascend step trace (timeline)"
    )


def _warn_of_clock(clock: Clock, start: int, path: Path, journal: Journal) -> None:
    if clock.ticks_per_us is None:
        journal.warn(
            path, say("has no info.json with an hwts_frequency beside it, so its times stay in ticks")
        )
    elif clock.wall_us(start) is None:
        journal.warn(
            path,
            say(
                "has no date without a valid start_info, dev_start.log and host_start.log; "
                "times count from its first iteration"
            ),
        )
