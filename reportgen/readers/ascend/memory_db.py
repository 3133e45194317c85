"""The memory tables of the profiler's database."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from reportgen.files.columns import stack, translate, with_columns
from reportgen.files.database import open_database
from reportgen.files.journal import Warn
from reportgen.readers.ascend.string_ids import Strings


def read_memory(path: Path, warn: Warn) -> pa.Table | None:
    with open_database(path, warn) as database:
        allocators = database.integers(
            "MEMORY_RECORD",
            component="component",
            time_ns="timestamp|timeStamp|time_stamp",
            allocated_bytes="totalAllocated|total_allocated",
            reserved_bytes="totalReserved|total_reserved",
            device="deviceId|device_id",
        )
        strings = Strings(database)
        allocators = with_columns(
            allocators, component=strings.names(allocators["component"]).cast(pa.string())
        )
        samples = database.integers(
            "NPU_MEM", component="type", time_ns="timestampNs", reserved_bytes="hbm", device="deviceId"
        )
        kinds = strings.enum("ENUM_MEMORY")
        app = translate(samples["component"], lambda key: "APP" if kinds(key) == "app" else None, pa.string())
        tables = (allocators, with_columns(samples, component=app))
        return stack(
            [
                rows.filter(pc.and_(rows["component"].is_valid(), rows["time_ns"].is_valid()))
                for rows in tables
            ]
        )


def read_blocks(path: Path, warn: Warn) -> pa.Table | None:
    with open_database(path, warn) as database:
        rows = database.integers(
            "OP_MEMORY",
            operator="name",
            bytes="size",
            start_ns="allocationTime|allocation_time",
            end_ns="releaseTime|release_time",
            device="deviceId|device_id",
        )
        if not (rows := rows.filter(pc.and_(rows["start_ns"].is_valid(), rows["bytes"].is_valid()))):
            return None
        return with_columns(rows, operator=Strings(database).names(rows["operator"]))


def read_module_memory(path: Path, warn: Warn) -> pa.Table:
    with open_database(path, warn) as database:
        rows = database.integers("NPU_MODULE_MEM", component="moduleId", bytes="totalReserved")
        names = {key: str(name) for key, name in database.rows("ENUM_MODULE", "id", "name")} if rows else {}
        return with_columns(rows, component=translate(rows["component"], names.get, pa.string()))
