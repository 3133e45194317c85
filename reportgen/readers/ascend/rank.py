"""One rank's files as captures: picks each section's best form, and tells the devices apart."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from reportgen.files.columns import integers, stack, to_frame, with_columns
from reportgen.files.database import logs_of
from reportgen.files.journal import Journal, Reader
from reportgen.messages import Message, say, verbatim
from reportgen.model import capture as model
from reportgen.model.capture import Capture, Notice, Origin
from reportgen.readers.ascend import (
    RECORDS,
    analysis_db,
    comm_json,
    counters,
    csv_files,
    memory_db,
    profiler_db,
    tasks,
)
from reportgen.readers.ascend import ops as communication
from reportgen.readers.ascend.files import Files, format_of
from reportgen.readers.ascend.identity import Identity
from reportgen.readers.ascend.ops import Link, Op
from reportgen.readers.ascend.overlap import summarise_overlap
from reportgen.readers.ascend.timeline import Timeline
from reportgen.readers.ascend.trace import read_trace, with_launches
from reportgen.readers.host_names import framework_of, host_table
from reportgen.readers.serving import with_serving_steps

T = TypeVar("T")


@dataclass(frozen=True)
class RankSource:
    label: str
    folder: Path
    prefix: str  # what messages call `folder`
    by_role: Files
    summary_only: bool = False

    @property
    def files(self) -> tuple[Path, ...]:
        databases = (*self.by_role.database, *self.by_role.analysis)
        return (*self.by_role.paths, *(log for path in databases for log in logs_of(path)))

    def summary(self) -> "RankSource | None":
        files = self.by_role
        has_more = files.kernels or files.trace or files.database
        has_both = files.analysis or (files.steps and files.ops)
        return replace(self, summary_only=True) if has_more and has_both else None

    def read(self) -> Iterator[Capture]:
        files = self.by_role
        journal = Journal(
            self.folder, self.prefix, (*files.database, *files.kernels, *files.trace, *files.ops)
        )
        journal.pass_over(files.superseded, say("a newer export replaces it"))
        identity = self._identity(journal)
        sections = _read_sections(files.summaries if self.summary_only else files, journal, identity)
        if not (sections.timeline or sections.steps or sections.memory or sections.links):
            raise journal.nothing_readable()

        devices = sections.devices() or [identity.only_device]
        origin = Origin(
            path=self.label,
            format=self._format(journal.files),
            platform="ascend",
            world_size=identity.world_size,
            host=identity.host,
            process=identity.process,
            framework=self._framework(sections.timeline, identity),
            level=identity.level,
            captured_at_ns=identity.captured_at_ns,
            simulated=identity.metadata.get("simulated") is True,
            summary_only=self.summary_only,
            versions=identity.versions,
            tuning=identity.tuning,
            files=journal.files,
            unused=journal.unused,
        )
        unknown = [Notice(self.label, message) for message in tasks.unknown_types(sections.timeline.kernels)]
        has_gaps = any(warning.loss == "events" for warning in journal.warnings)
        for device, rank in zip(devices, identity.ranks(devices), strict=True):
            name = None if device is None else identity.device_names.get(device)
            own = structs.replace(origin, rank=rank, device=device, device_name=name)
            warnings = (*journal.warnings, *unknown) if device == devices[0] else ()
            capture = with_serving_steps(sections.capture(own, devices, identity))
            yield replace(capture, warnings=warnings, has_gaps=has_gaps)

    def _identity(self, journal: Journal) -> Identity:
        files, identity = self.by_role, Identity()
        folder_names = (self.folder.name, self.folder.parent.name)
        for name in folder_names:
            identity.read_stamp(name)
        for paths, read in (
            (files.info, identity.read_info),
            (files.metadata, identity.read_metadata),
            (files.database, identity.read_database),
            (files.devices, identity.read_device_file),
        ):
            for path in paths:
                journal.read(path, read)
        for name in folder_names:
            identity.read_host(name)
        return identity

    def _producer(self) -> str:
        names = [self.folder.name, self.folder.parent.name, *(path.name.lower() for path in self.files)]
        if any(name.endswith("_ascend_ms") or "mindspore_profiler" in name for name in names):
            return "MindSpore"
        if not self.by_role.info and any(name.startswith(("msprof", "op_summary")) for name in names[2:]):
            return "msprof"
        return "PyTorch NPU"

    def _framework(self, timeline: Timeline, identity: Identity) -> str | None:
        if self._producer() == "MindSpore":
            return "mindspore"  # MindFormers records Megatron's arguments too, and takes none of its flags
        columns = (table["name"].combine_chunks() for table in (timeline.host_ops, timeline.frames) if table)
        names = (name for each in columns for name in each.dictionary_encode().dictionary.to_pylist() if name)
        return framework_of(names) or ("megatron" if identity.shows_megatron else None)

    def _format(self, used: Sequence[str]) -> Message:
        described = {
            path.name for path in (*self.by_role.info, *self.by_role.metadata, *self.by_role.devices)
        }
        forms = {name.lower().endswith(".db") for name in used if Path(name).name not in described}
        return format_of(verbatim(self._producer()), forms)


@dataclass(frozen=True)
class _Sections:
    timeline: Timeline
    steps: pa.Table | None
    memory: pa.Table | None
    blocks: pa.Table | None
    modules: pa.Table | None
    links: list[Link]

    def devices(self) -> list[int | None]:
        """The devices that did any work, busiest first."""
        events = Counter(op.device for op in self.timeline.ops)
        for table in (self.timeline.kernels, self.steps, self.timeline.overlap):
            if table:
                counts = pc.value_counts(table["device"]).to_pylist()
                events.update({count["values"]: count["counts"] for count in counts})
        del events[None]
        if not events and self.memory:
            return list(self.memory["device"].unique().drop_null().to_pylist()[:1])
        return [device for device, _ in events.most_common()]

    def capture(self, origin: Origin, devices: list[int | None], identity: Identity) -> Capture:
        """One device's share. What names no device goes to the busiest, so that it counts once."""
        timeline, device, busiest = self.timeline, origin.device, devices[0]

        def own(table: pa.Table | None) -> pa.Table | None:
            if not table or len(devices) == 1:
                return table
            return table.filter(pc.equal(table["device"].fill_null(busiest), device))

        rows = [
            row
            for row, op in enumerate(timeline.ops)
            if (busiest if op.device is None else op.device) == device
        ]
        rows.sort(key=lambda row: timeline.ops[row].start_ns)
        ops = [timeline.ops[row] for row in rows]
        kernels, steps, memory = own(timeline.kernels), own(self.steps), own(self.memory)
        if not (steps or kernels) and (lanes := own(timeline.overlap)):
            steps = summarise_overlap(lanes, timeline.step_marks)
        if memory and device is not None and len(memory["device"].unique()) > 1:
            memory = memory.filter(pc.equal(memory["device"].fill_null(device), device))
        return Capture(
            records=RECORDS,
            origin=structs.replace(origin, **counters.cores_and_clock(kernels)),
            groups=communication.with_lane_names(identity.groups, ops),
            hints=identity.hints,
            kernels=to_frame(model.KERNELS, _in_order(kernels, "start_ns")),
            comm_ops=communication.ops_table(ops),
            comm_tasks=to_frame(model.COMM_TASKS, _renumber(own(timeline.tasks), timeline.ops, rows)),
            transfers=communication.transfers_table(ops),
            packets=communication.packets_table(ops),
            links=communication.links_table(self.links if device == busiest else []),
            copies=to_frame(model.COPIES, own(timeline.copies)),
            host_ops=host_table(timeline.host_ops),
            frames=host_table(timeline.frames),
            handovers=to_frame(model.HANDOVERS, timeline.handovers),
            autograd_links=to_frame(model.AUTOGRAD_LINKS, timeline.autograd_links),
            passes=to_frame(model.PASSES, timeline.passes if device == busiest else None),
            step_marks=to_frame(model.STEP_MARKS, _in_order(timeline.step_marks, "start_ns")),
            step_summary=to_frame(model.STEP_SUMMARY, _in_order(steps, "step")),
            blocks=to_frame(model.BLOCKS, own(self.blocks)),
            outside_memory=_outside_memory(self.modules),
            memory=to_frame(model.MEMORY, _in_order(memory, "time_ns")),
        )


def _read_sections(files: Files, journal: Journal, identity: Identity) -> _Sections:
    def table(
        paths: Sequence[Path], reader: Reader[pa.Table]
    ) -> tuple[Sequence[Path], Callable[[], pa.Table]]:
        return paths, lambda: stack([journal.read(path, reader) for path in paths])

    def items(paths: Sequence[Path], reader: Reader[list[T]]) -> tuple[Sequence[Path], Callable[[], list[T]]]:
        return paths, lambda: [item for path in paths for item in journal.read(path, reader) or ()]

    # The database comes first because it is exact, and far quicker to read than a trace.
    timeline = journal.first(
        (files.database, lambda: journal.read(files.database[0], profiler_db.read_timeline)),
        ((*files.kernels, *files.trace), lambda: _read_text_timeline(files, journal)),
    )
    steps = journal.first(
        table(files.steps, csv_files.read_steps), table(files.analysis, analysis_db.read_steps)
    )
    memory = journal.first(
        table(files.memory, csv_files.read_memory), table(files.database, memory_db.read_memory)
    )
    blocks = modules = None
    if memory:
        blocks = journal.first(
            table(files.blocks, csv_files.read_blocks), table(files.database, memory_db.read_blocks)
        )
        modules = journal.first(
            table(files.modules, csv_files.read_module_memory),
            table(files.database, memory_db.read_module_memory),
        )
    journal.pass_over((*files.blocks, *files.modules), say("is of no use without memory_record.csv"))
    records = journal.first(items(files.ops, comm_json.read_ops), items(files.analysis, analysis_db.read_ops))
    links = journal.first(
        items(files.links, comm_json.read_links), items(files.analysis, analysis_db.read_links)
    )

    timeline = timeline or Timeline()
    timeline.ops = communication.join_ops(timeline.ops, records or [])
    tasks.settle_communication(timeline)
    communication.name_groups(timeline.ops, (group.id for group in identity.groups))
    links = communication.correct_kinds(links or [], ((op.group, op.name) for op in timeline.ops))
    return _Sections(timeline, steps, memory, blocks, modules, links)


def _read_text_timeline(files: Files, journal: Journal) -> Timeline:
    """The trace, with the kernel file's fuller rows in place of its kernels."""
    timeline = read_trace(files.trace, journal) if files.trace else Timeline()
    listed = [part for path in files.kernels if (part := journal.read(path, csv_files.read_kernels))]
    kernels = stack([part.kernels for part in listed])
    kernels = _with_unlisted(kernels, timeline.kernels) if kernels else timeline.kernels
    timeline.kernels = with_launches(kernels, timeline.launches) if kernels else None
    timeline.ops = communication.join_ops(timeline.ops, [op for part in listed for op in part.ops])
    if not timeline and files.trace and journal.has_read(files.trace[0]):
        journal.warn(files.trace[0], timeline.lack)
    return timeline


def _with_unlisted(listed: pa.Table, traced: pa.Table | None) -> pa.Table:
    """An exporter that does not know a type of task leaves it out of the kernel file."""
    if not traced or not (unknown := tasks.of_unknown_type(traced)):
        return listed
    unlisted = unknown.filter(pc.invert(pc.is_in(unknown["start_ns"], listed["start_ns"])))
    return stack([listed, with_columns(unlisted, name=unlisted["name"].cast(pa.string()))])


def _outside_memory(modules: pa.Table | None) -> pd.DataFrame:
    """The component APP is the framework's own allocator."""
    if not modules:
        return model.OUTSIDE_MEMORY.empty()
    most = (
        modules.drop_null()
        .group_by("component")
        .aggregate([("bytes", "max")])
        .rename_columns(["component", "bytes"])
    )
    return to_frame(
        model.OUTSIDE_MEMORY, most.filter((pc.field("component") != "APP") & (pc.field("bytes") > 0))
    )


def _in_order(table: pa.Table | None, column: str) -> pa.Table | None:
    if not table or np.all(np.diff(integers(table[column])) >= 0):
        return table
    return table.sort_by(column)


def _renumber(pieces: pa.Table | None, ops: list[Op], rows: list[int]) -> pa.Table | None:
    """Points the tasks at the capture's rows of ops, and gives them their ops' groups."""
    if not pieces:
        return None
    groups = pa.array([op.group for op in ops], pa.string()).take(pieces["sibling"])
    op = pc.index_in(pieces["op"], pa.array(rows, pa.int64())).cast(pa.int64())
    return _in_order(with_columns(pieces, op=op, group=pc.coalesce(groups, pieces["group"])), "start_ns")
