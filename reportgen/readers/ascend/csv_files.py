"""The kernel, step and memory tables of a text export."""

import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from reportgen.files.columns import translate, with_columns
from reportgen.files.csv_table import Column, read_csv
from reportgen.files.journal import Warn
from reportgen.messages import say_plural
from reportgen.model.capture import UNMARKED_STEP
from reportgen.readers.ascend import counters
from reportgen.readers.ascend.names import core_kinds, known_ids
from reportgen.readers.ascend.ops import Op
from reportgen.readers.ascend.tasks import HELPER
from reportgen.readers.ascend.timeline import Timeline

MEMORY_MB = 2.0**20

KERNEL_COLUMNS = {
    "name": Column("text", ("Name", "Op Name"), required=True),
    "start_ns": Column("instant", ("Start Time(us)", "Task Start Time(us)"), required=True),
    "duration_ns": Column("duration", ("Duration(us)", "Task Duration(us)"), required=True),
    "type": Column("text", ("Type", "OP Type")),
    "core": Column("text", ("Accelerator Core", "Task Type")),
    "step": Column("id", ("Step Id",)),
    "device": Column("id", ("Device_id",)),
    "stream": Column("id", ("Stream ID",)),
    "input_shapes": Column("text", ("Input Shapes",)),
    "input_dtypes": Column("text", ("Input Data Types",)),
    "output_shapes": Column("text", ("Output Shapes",)),
    "mac_time": Column("number", ("mac_time(us)",)),
    "output_dtypes": Column("text", ("Output Data Types",)),
    "blocks": Column("number", ("Block Dim", "Block Num")),
    "aic_total_cycles": Column("number", ("aic_total_cycles",)),
    **{name: Column("duration", (f"{name.replace('aic_total', 'aicore')}(us)",)) for name in counters.TIMES},
}
STEP_COLUMNS = {
    "device": Column("id", ("Device_id",)),
    "step": Column("id", ("Step",)),
    "computing_us": Column("number", ("Computing",), required=True),
    "communication_us": Column("number", ("Communication",)),
    "overlapped_us": Column("number", ("Overlapped",)),
    "exposed_communication_us": Column("number", ("Communication(Not Overlapped)",)),
    "free_us": Column("number", ("Free",)),
    "stage_us": Column("number", ("Stage",)),
    "bubble_us": Column("number", ("Bubble",)),
    "preparing_us": Column("number", ("Preparing",)),
}
MEMORY_COLUMNS = {
    "component": Column("text", ("Component",), required=True),
    "time_ns": Column("instant", ("Timestamp(us)",), required=True, rough=True),
    "allocated": Column("number", ("Total Allocated(MB)",)),
    "reserved": Column("number", ("Total Reserved(MB)",)),
    "allocated_kb": Column("number", ("Total Allocated(KB)",)),
    "reserved_kb": Column("number", ("Total Reserved(KB)",)),
    "device": Column("text", ("Device Type", "Device", "Device_id")),
}
BLOCK_COLUMNS = {
    "operator": Column("text", ("Name",)),
    "kilobytes": Column("number", ("Size(KB)",), required=True),
    "start_ns": Column("instant", ("Allocation Time(us)",), rough=True),
    "end_ns": Column("instant", ("Release Time(us)",), rough=True),
    "device": Column("text", ("Device Type",)),
}
MODULE_COLUMNS = {
    "component": Column("text", ("Component",), required=True),
    "megabytes": Column("number", ("Total Reserved(MB)",)),
    "kilobytes": Column("number", ("Total Reserved(KB)",)),
    "time_ns": Column("instant", ("Timestamp(us)",), required=True, rough=True),
}


def read_kernels(path: Path, warn: Warn) -> Timeline:
    """`kernel_details.csv` or `op_summary.csv`, whose rows are both kernels and communication ops."""
    rows = read_csv(path, KERNEL_COLUMNS, warn)
    rows = with_columns(
        rows,
        end_ns=pc.add(rows["start_ns"], rows["duration_ns"]),
        step=known_ids(rows["step"]),
        device=known_ids(rows["device"]),
    )
    forward = pc.greater_equal(rows["end_ns"], rows["start_ns"])
    if backward := len(rows) - (pc.sum(forward).as_py() or 0):
        warn(
            say_plural(
                "lost {count:,} row with a negative duration",
                "lost {count:,} rows with a negative duration",
                backward,
            )
        )
        rows = rows.filter(forward)
    on_link = pc.is_in(pc.ascii_upper(rows["core"]), pa.array(["HCCL", "COMMUNICATION"], pa.string()))
    communicates = pc.or_(on_link, pc.starts_with(pc.ascii_lower(rows["name"]), "hcom_"))
    communicates = pc.and_not_kleene(
        communicates, pc.match_substring_regex(rows["name"], HELPER.pattern, ignore_case=True)
    )
    listed = rows.select(["name", "start_ns", "end_ns", "device", "step"]).filter(communicates)
    distinct = dict.fromkeys(zip(*listed.to_pydict().values(), strict=True))
    ops = [Op(name, start, end, device=device, step=step) for name, start, end, device, step in distinct]
    rows = with_columns(
        rows,
        task_type=rows["core"],
        core=core_kinds(rows["mac_time"], rows["aic_total_cycles"], rows["core"]),
    )
    return Timeline(kernels=counters.with_pipe_times(rows.filter(pc.invert(communicates))), ops=ops)


def read_steps(path: Path, warn: Warn) -> pa.Table:
    rows = read_csv(path, STEP_COLUMNS, warn)
    if 0 < (unnumbered := rows["step"].null_count) < len(rows):
        warn(
            say_plural(
                "lost {count:,} row with no Step, as a row of totals would be",
                "lost {count:,} rows with no Step, as a row of totals would be",
                unnumbered,
            )
        )
        rows = rows.filter(rows["step"].is_valid())
    return each_once(with_step_numbers(rows), ("device", "step"), warn)


def each_once(rows: pa.Table, keys: Sequence[str], warn: Warn) -> pa.Table:
    """The first row of each step."""
    firsts: dict[tuple[object, ...], int] = {}
    for row, key in enumerate(zip(*rows.select(keys).to_pydict().values(), strict=True)):
        firsts.setdefault(key, row)
    if len(firsts) == len(rows):
        return rows
    warn(
        say_plural(
            "lost {count:,} row for a step that an earlier row already gives",
            "lost {count:,} rows for a step that an earlier row already gives",
            len(rows) - len(firsts),
        )
    )
    return rows.take(list(firsts.values()))


def with_step_numbers(rows: pa.Table) -> pa.Table:
    return with_columns(rows, step=known_ids(rows["step"]).fill_null(UNMARKED_STEP))


def read_memory(path: Path, warn: Warn) -> pa.Table:
    rows = read_csv(path, MEMORY_COLUMNS, warn)

    def in_bytes(name: str) -> pa.Array:
        return pc.coalesce(pc.multiply(rows[name], MEMORY_MB), pc.multiply(rows[f"{name}_kb"], 1024.0))

    return pa.table(
        {
            "component": rows["component"],
            "time_ns": rows["time_ns"],
            "allocated_bytes": in_bytes("allocated"),
            "reserved_bytes": in_bytes("reserved"),
            "device": translate(rows["device"], _device_number, pa.int64()),
        }
    )


def read_blocks(path: Path, warn: Warn) -> pa.Table:
    rows = read_csv(path, BLOCK_COLUMNS, warn)
    sizes = pc.round(pc.multiply(rows["kilobytes"], 1024.0)).cast(pa.int64(), safe=False)
    rows = with_columns(rows, bytes=sizes, device=translate(rows["device"], _device_number, pa.int64()))
    return rows.filter(rows["start_ns"].is_valid())


def read_module_memory(path: Path, warn: Warn) -> pa.Table:
    rows = read_csv(path, MODULE_COLUMNS, warn)
    sizes = pc.coalesce(pc.multiply(rows["megabytes"], MEMORY_MB), pc.multiply(rows["kilobytes"], 1024.0))
    return pa.table({"component": rows["component"], "bytes": sizes.cast(pa.int64(), safe=False)})


def _device_number(device: str) -> int | None:
    number = re.fullmatch(r"(?:.*:)?(\d{1,9})(?:[.,]0*)?", device)
    return int(number[1]) if number else None
