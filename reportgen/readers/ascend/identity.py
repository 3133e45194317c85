"""Whose capture this is: rank, host, time, settings and groups, from names and small files."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from reportgen.files.database import open_database
from reportgen.files.journal import Warn
from reportgen.files.json_file import fault_of, read_members
from reportgen.files.json_salvage import INVALID
from reportgen.files.values import LATEST_NS, UNKNOWN, text, whole
from reportgen.messages import say, verbatim
from reportgen.model.capture import Group, LayoutHints
from reportgen.model.names import readable
from reportgen.readers.ascend.names import NO_ID, group_hash

FOLDER_STAMP = re.compile(r"(?:^|_)(\d{14})(\d{0,9})_(?:ascend_(?:pt|ms)|[A-Za-z0-9]+$)")
FOLDER_HOST = re.compile(r"(.+)_(\d{1,10})_\d{14,}_ascend_(?:pt|ms)")
RANK_IN_NAME = re.compile(r"(?:profiler_info|ascend_[a-z]+_profiler)_(\d+)\.", re.IGNORECASE)
SIZES = {
    "tp": "tensor_model_parallel_size",
    "cp": "context_parallel_size",
    "dp": "data_parallel_size",
    "pp": "pipeline_model_parallel_size",
    "ep": "expert_model_parallel_size",
}
TUNING_VARIABLES = (
    *("ACLNN_CACHE_LIMIT", "ASCEND_ENHANCE_ENABLE", "ASCEND_GLOBAL_LOG_LEVEL", "ASCEND_LAUNCH_BLOCKING"),
    *("HCCL_ALGO", "HCCL_BUFFSIZE", "HCCL_RDMA_SL", "HCCL_RDMA_TC", "HCCL_RDMA_TIMEOUT"),
    *("HOST_CACHE_CAPACITY", "PYTORCH_NPU_ALLOC_CONF", "TASK_QUEUE_ENABLE"),
)


@dataclass
class Identity:
    """Filled file by file, most trusted first: what is known stays."""

    rank: int | None = None
    host: str | None = None
    process: int | None = None
    level: str | None = None
    captured_at_ns: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    mapped_ranks: dict[int, int | None] = field(default_factory=dict)  # by device, from the database
    device_ranks: dict[int, int | None] = field(default_factory=dict)  # by device, from msprof's files
    device_names: dict[int, str] = field(default_factory=dict)

    def read_stamp(self, folder_name: str) -> None:
        """The stamp is in the host's local time, which is good for ordering that host's captures."""
        if stamp := FOLDER_STAMP.search(folder_name):
            with suppress(ValueError):
                moment = datetime.strptime(stamp[1], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
                self._note_time(int(moment.timestamp()) * 10**9 + int(stamp[2].ljust(9, "0")))

    def read_host(self, folder_name: str) -> None:
        if worker := FOLDER_HOST.match(folder_name):
            self.host, self.process = self.host or readable(worker[1]), self.process or int(worker[2])

    def read_name(self, path: Path) -> None:
        if number := RANK_IN_NAME.match(path.name):
            self._note_rank(number[1])

    def read_info(self, path: Path, warn: Warn) -> None:
        self.read_name(path)
        info = read_members(path, Any, warn)
        self._note_rank(info.get("rank_id"))
        self._note_time(_at(info, "end_info").get("collectionTimeEnd"))
        self.level = text(_at(info, "config", "experimental_config").get("_profiler_level"))
        for key, version in info.items():
            if key.endswith("_version") and isinstance(version, str) and version:
                self.versions[key.removesuffix("_version")] = version

    def read_metadata(self, path: Path, warn: Warn) -> None:
        self.metadata = read_members(path, Any, warn) | self.metadata

    def read_database(self, path: Path, warn: Warn) -> None:
        self.read_name(path)
        with open_database(path, warn) as database:
            for rank, device in database.rows("RANK_DEVICE_MAP", "rankId", "deviceId"):
                if (number := _id(device)) is not None:
                    self.mapped_ranks[number] = _id(rank)
                else:
                    self._note_rank(rank)
            for (host,) in database.rows("HOST_INFO", "hostName"):
                self.host = self.host or text(host)
            for (end_ns,) in database.rows("SESSION_TIME_INFO", "endTimeNs"):
                self._note_time(end_ns)
            self.device_names = {
                key: str(name) for key, name in database.rows("NPU_INFO", "id", "name") if name
            }
            for name, value in database.rows("META_DATA", "name", "value"):
                if str(value).startswith(("{", "true")):
                    try:
                        self.metadata.setdefault(name, msgspec.json.decode(value))
                    except INVALID as error:
                        warn(
                            say(
                                "lost its metadata {name}: {cause}",
                                name=verbatim(name),
                                cause=fault_of(error),
                            )
                        )

    def read_device_file(self, path: Path, warn: Warn) -> None:
        """msprof's `info.json.<device>` or `end_info.<device>`."""
        info = read_members(path, Any, warn)
        self._note_time(info.get("collectionTimeEnd"))
        if path.name.lower().startswith("info"):
            self.device_ranks[whole(path.suffix[1:])] = _id(info.get("rank_id"))
            self.host = self.host or text(info.get("hostname"))

    def ranks(self, devices: list[int | None]) -> list[int | None]:
        """A rank for each device, given busiest first. No rank is given twice."""
        stated = _id(_at(self.metadata, "distributed_args").get("rank"))
        if len(devices) == 1:
            mapped, listed = (_rank_of(devices[0], ranks) for ranks in (self.mapped_ranks, self.device_ranks))
            return [_first(self.rank, mapped, stated, listed)]
        ranks: list[int | None] = []
        for device in devices:
            own = (_rank_of(device, self.mapped_ranks), _rank_of(device, self.device_ranks))
            spare = [rank for rank in (self.rank, stated) if rank not in self.mapped_ranks.values()]
            ranks.append(_first(*(rank for rank in (*own, *spare) if rank not in ranks)))
        return ranks

    @property
    def only_device(self) -> int | None:
        devices = {*self.mapped_ranks, *self.device_ranks}
        return devices.pop() if len(devices) == 1 else None

    @property
    def world_size(self) -> int | None:
        return _id(_at(self.metadata, "distributed_args").get("world_size")) or None

    @property
    def tuning(self) -> dict[str, str]:
        variables = _at(self.metadata, "ENV_VARIABLES")
        return {name: value for name in TUNING_VARIABLES if (value := text(variables.get(name)))}

    @property
    def hints(self) -> LayoutHints:
        arguments = _at(self.metadata, "distributed_args")
        return LayoutHints(
            sizes={axis: size for axis, key in SIZES.items() if (size := _id(arguments.get(key)))}
        )

    @property
    def shows_megatron(self) -> bool:
        """MindSpeed records Megatron's arguments, and names its process groups as only Megatron does."""
        listed = _at(self.metadata, "parallel_group_info")
        names = {text(_at(listed, group_id).get("group_name")) for group_id in listed}
        return bool(self.hints.sizes) or {"mp", "dp_cp"} <= names

    @property
    def groups(self) -> tuple[Group, ...]:
        listed = _at(self.metadata, "parallel_group_info")
        return tuple(_group(group_id, _at(listed, group_id)) for group_id in listed)

    def _note_rank(self, value: object) -> None:
        self.rank = _first(self.rank, _id(value))

    def _note_time(self, value: object) -> None:
        if self.captured_at_ns is None and (stamp := whole(value)) > 0:
            # msprof writes microseconds where the frameworks write nanoseconds.
            self.captured_at_ns = stamp * 1000 if stamp < LATEST_NS // 1000 else stamp


def _rank_of(device: int | None, ranks: dict[int, int | None]) -> int | None:
    return None if device is None else ranks.get(device)


def _group(group_id: str, entry: dict[str, Any]) -> Group:
    listed = entry.get("global_ranks")
    ranks = tuple(listed) if isinstance(listed, list) else ()
    # Every rank lists the whole world, so a list of plain numbers must cost no Python call for each.
    if set(map(type, ranks)) != {int}:
        ranks = tuple(map(whole, ranks))
    is_valid = ranks and min(ranks) > UNKNOWN and max(ranks) < NO_ID
    return Group(group_hash(group_id), text(entry.get("group_name")), ranks if is_valid else None)


def _at(tree: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The object below the keys, or an empty one."""
    for key in keys:
        below = tree.get(key)
        tree = below if isinstance(below, dict) else {}
    return tree


def _id(value: object) -> int | None:
    return number if UNKNOWN < (number := whole(value)) < NO_ID else None


def _first(*values: int | None) -> int | None:
    return next((value for value in values if value is not None), None)
