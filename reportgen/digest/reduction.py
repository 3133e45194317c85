"""From a rank's raw events to its digest."""

from collections.abc import Callable

from reportgen.digest import (
    breakdown,
    communication,
    contents,
    expert_time,
    exposed,
    host,
    memory,
    operators,
    passes,
    progress,
    repeats,
    spans,
)
from reportgen.digest.backlog import without_backlog
from reportgen.digest.host import times
from reportgen.digest.host.events import Host
from reportgen.digest.op_context import op_context
from reportgen.digest.program import program_tables
from reportgen.digest.steps import SteppedCapture, assign_steps
from reportgen.digest.tiles import tiles_of
from reportgen.digest.waiting_kernels import with_waiting_kernels_as_ops
from reportgen.model.capture import Capture
from reportgen.model.digest import Digest, DigestGroup, pack
from reportgen.model.schema import Columns
from reportgen.model.settings import USUAL_NAMES, KernelNames
from reportgen.model.tables import digested
from reportgen.model.tables.table import Table

REDUCTIONS: dict[Table, Callable[[SteppedCapture], Columns]] = {
    digested.EVENTS: contents.events,
    digested.DEVICES: contents.devices,
    digested.CONTENTS: contents.contents,
    digested.MEMORY: memory.curve,
    digested.OUTSIDE_MEMORY: memory.outside,
    digested.MEMORY_FLOORS: memory.floors,
    digested.OPS: communication.ops,
    digested.LINKS: communication.links,
    digested.TRANSFERS: communication.transfers,
    digested.PACKETS: communication.packets,
    digested.COPIES: communication.copies,
    digested.BESIDE_MATMUL: communication.beside_matmul,
    digested.EXPOSED: exposed.exposed_by_group,
    digested.UNGROUPED: exposed.ungrouped_ops,
    digested.PROGRESS: progress.progress,
    digested.PAUSES: progress.pauses,
    digested.HOST_TIMES: times.host_times,
    digested.COMPUTE_SPANS: spans.compute_spans,
    digested.PASSES: passes.passes_of,
    digested.REPEATS: repeats.repeats,
    digested.SERVING_STEPS: host.serving_steps,
    digested.EXPERT_TIME: expert_time.expert_time,
}


def reduce(capture: Capture, names: KernelNames = USUAL_NAMES) -> Digest:
    stepped = without_backlog(with_waiting_kernels_as_ops(assign_steps(capture), names.communication))
    by_step = breakdown.breakdown(stepped)  # first, as it may find that kernels were lost
    tables = {digested.BREAKDOWN: by_step} | {table: each(stepped) for table, each in REDUCTIONS.items()}
    if len(stepped.kernels) or len(stepped.waiting_kernels) or stepped.only_copies:
        events, steps = Host.of(stepped), host.bounds_of(by_step)
        classified = operators.classify(stepped, events, names)
        tables |= {**classified.tables, **host.host_tables(stepped, events, steps)}
        tables[digested.OP_CONTEXT] = op_context(stepped, events, classified)
        tables |= program_tables(stepped, events, steps, classified, names.settings)
        tables[digested.TILES], tiles = tiles_of(stepped, steps, classified)
    else:
        tiles = {}
        tables[digested.PEAK_MEMORY] = memory.at_the_peak(stepped, None)
    return Digest(
        origin=capture.origin,
        groups=tuple(map(DigestGroup.of, capture.groups)),
        hints=capture.hints,
        warnings=(*capture.warnings, *stepped.remarks),
        records=capture.records,
        packed=pack(tables),
        tiles=tiles,
    )
