"""Which file of an export holds what."""

import re
from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from pathlib import Path

from reportgen.messages import Message, say

_STAMPS = r"(?:_slice_\d+|_\d+)*"
_ROLES = re.compile(
    rf"(?P<kernels>(?:kernel_details|op_summary){_STAMPS}\.csv)"
    rf"|(?P<trace>(?:trace_view|msprof){_STAMPS}\.json(?:\.gz)?)"
    rf"|(?P<memory>memory_record{_STAMPS}\.csv)"
    rf"|(?P<blocks>operator_memory{_STAMPS}\.csv)"
    rf"|(?P<modules>npu_module_mem{_STAMPS}\.csv)"
    r"|(?P<steps>step_trace_time\.csv)"
    rf"|(?P<ops>communication{_STAMPS}\.json)"
    rf"|(?P<links>communication_matrix{_STAMPS}\.json)"
    r"|(?P<analysis>(?:analysis|communication_analyzer)\.db)"
    r"|(?P<database>(?:ascend_(?:pytorch|mindspore)_profiler|msprof)(?:_-?\d+)*\.db)"
    r"|(?P<info>profiler_info(?:_-?\d+)?\.json)"
    r"|(?P<metadata>profiler_metadata\.json)"
    r"|(?P<devices>(?:info\.json|end_info)\.\d+)",
    re.IGNORECASE,
)
_SLICE = re.compile(r"_slice_(\d+)")
_USUAL_NAMES = {
    "kernel_details.csv": "kernels",
    "op_summary.csv": "kernels",
    "trace_view.json": "trace",
    "memory_record.csv": "memory",
    "step_trace_time.csv": "steps",
    "communication_matrix.json": "links",
    "communication.json": "ops",
    "analysis.db": "analysis",
    "ascend_pytorch_profiler.db": "database",
}
_LOOKALIKE = re.compile(
    "(?:{})(?![a-z]|_[a-z])".format("|".join(f"({name.partition('.')[0]})" for name in _USUAL_NAMES)),
    re.IGNORECASE,
)
_READABLE_LOOK = re.compile(r"\.(csv|tsv|json|db|xlsx?|ods)\b", re.IGNORECASE)
DESCRIPTIVE_ROLES = ("info", "metadata", "devices")


@dataclass(frozen=True)
class Files:
    """A capture's files by role. A role has several only as slices, in order."""

    kernels: tuple[Path, ...] = ()
    trace: tuple[Path, ...] = ()
    memory: tuple[Path, ...] = ()
    blocks: tuple[Path, ...] = ()
    modules: tuple[Path, ...] = ()
    steps: tuple[Path, ...] = ()
    ops: tuple[Path, ...] = ()
    links: tuple[Path, ...] = ()
    analysis: tuple[Path, ...] = ()
    database: tuple[Path, ...] = ()
    info: tuple[Path, ...] = ()
    metadata: tuple[Path, ...] = ()
    devices: tuple[Path, ...] = ()
    superseded: tuple[Path, ...] = ()

    @classmethod
    def among(cls, paths: Iterable[Path]) -> "Files":
        by_role = defaultdict(list)
        for path in paths:
            if role := role_of(path):
                by_role[role].append(path)
        chosen = {
            role: tuple(found) if role == "devices" else _newest(found) for role, found in by_role.items()
        }
        older = [path for role, found in by_role.items() for path in found if path not in chosen[role]]
        return cls(**chosen, superseded=tuple(older))

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(path for paths in vars(self).values() for path in paths)

    @property
    def summaries(self) -> "Files":
        """Without the files that grow with a rank's events."""
        return replace(self, kernels=(), trace=(), memory=(), blocks=(), modules=(), database=())

    @property
    def has_data(self) -> bool:
        return any(
            paths
            for role, paths in vars(self).items()
            if role not in (*DESCRIPTIVE_ROLES, "blocks", "modules", "superseded")
        )


def role_of(path: Path) -> str | None:
    match = _ROLES.fullmatch(path.name)
    return match.lastgroup if match else None


def misnamed(paths: Iterable[Path], files: Files) -> dict[Path, str]:
    """Files that seem to be a renamed, packed or converted one that the capture lacks, with its usual name."""
    matches = ((path, _LOOKALIKE.match(path.name)) for path in paths if not role_of(path))
    names = {path: list(_USUAL_NAMES)[(match.lastindex or 0) - 1] for path, match in matches if match}
    return {
        path: name
        for path, name in names.items()
        if _READABLE_LOOK.search(path.name) and not getattr(files, _USUAL_NAMES[name])
    }


def is_slice(path: Path) -> bool:
    return bool(_SLICE.search(path.name))


def _newest(paths: list[Path]) -> tuple[Path, ...]:
    """Exporting again leaves the older files behind: the newest whole file, or the newest of each slice."""
    if len(paths) == 1:
        return tuple(paths)
    ordered = sorted(paths, key=_age)
    if not is_slice(ordered[-1]):
        return (ordered[-1],)
    slices = {int(number[1]): path for path in ordered if (number := _SLICE.search(path.name))}
    return tuple(slices[number] for number in sorted(slices))


def _age(path: Path) -> tuple[bool, int]:
    """The framework's own files outrank msprof's, which are ordered by their stamps."""
    numbers = re.findall(r"\d+", _SLICE.sub("", path.name))
    return not path.name.lower().startswith(("op_summary", "msprof")), int(numbers[-1]) if numbers else 0


def format_of(producer: Message, are_databases: Set[bool]) -> Message:
    """The name of the format, given whether each file that was read is a database."""
    if len(are_databases) > 1:
        return say("{producer}, text and database", producer=producer)
    if any(are_databases):
        return say("{producer}, database", producer=producer)
    return say("{producer}, text", producer=producer)
