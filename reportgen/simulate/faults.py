"""The faults that can be planted in a job, and their spelling on the command line."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any

from reportgen.errors import ReportgenError

STALLS = {
    "data-loading": "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
    "gc": "Python GC",
    "compile": "aclopCompileAndExecute",
    "allocation": "aclrtMalloc",
    "sync": "aten::item",
    "copy": "aclrtMemcpy",
    "optimizer": "Optimizer.step#AdamW.step",
    "dispatch": "aten::index_put_",
}
"""The host event that stands for each cause of a stall."""


@dataclass(frozen=True)
class SlowCompute:
    """One rank's kernels take `factor` times as long: all, or those whose type contains `kernel`."""

    rank: int
    factor: float
    kernel: str = ""
    steps: tuple[int, ...] = ()
    """The steps affected, counted from 1; all of them if empty."""


@dataclass(frozen=True)
class HostStall:
    """One rank's host holds up each micro-batch."""

    rank: int
    duration_us: float
    cause: str = "data-loading"

    def __post_init__(self) -> None:
        if self.cause not in STALLS:
            raise ReportgenError(f"Unknown cause {self.cause!r}. Choose from {', '.join(STALLS)}.")


@dataclass(frozen=True)
class SlowLink:
    """Whatever rank `src` sends to rank `dst` takes `factor` times as long."""

    src: int
    dst: int
    factor: float


@dataclass(frozen=True)
class HeavyStage:
    """The forward and backward passes of one pipeline stage take `factor` times as long."""

    stage: int
    factor: float


@dataclass(frozen=True)
class UnevenWork:
    """Each micro-batch's work is shared unevenly among the replicas, with this relative deviation."""

    spread: float


@dataclass(frozen=True)
class SlowHost:
    """The kernels of every rank on one host take `factor` times as long."""

    host: int
    factor: float


Fault = SlowCompute | HostStall | SlowLink | HeavyStage | UnevenWork | SlowHost

_KINDS: Mapping[str, type[Fault]] = {
    "slow-compute": SlowCompute,
    "host-stall": HostStall,
    "slow-link": SlowLink,
    "heavy-stage": HeavyStage,
    "uneven-work": UnevenWork,
    "slow-host": SlowHost,
}
_PARSERS: Mapping[object, tuple[Callable[[str], Any], str]] = {
    int: (int, "a whole number"),
    float: (float, "a number"),
    str: (str, "text"),
    tuple[int, ...]: (lambda text: tuple(map(int, text.split("+"))), "whole numbers joined by +"),
}


def parse_fault(text: str) -> Fault:
    """Read a fault written like `slow-compute:rank=37,factor=1.3`."""
    name, _, settings = (part.strip() for part in text.partition(":"))
    if name not in _KINDS:
        raise ReportgenError(f"Unknown fault {name!r}. Choose from {', '.join(_KINDS)}.")
    known = {field.name: field for field in fields(_KINDS[name])}
    values: dict[str, Any] = {}
    for setting in filter(None, settings.split(",")):
        key, _, value = (part.strip() for part in setting.partition("="))
        if key not in known:
            raise ReportgenError(f"{name} has no setting {key!r}. It takes {', '.join(known)}.")
        if key in values:
            raise ReportgenError(f"{name} is given {key} twice.")
        parse, expected = _PARSERS[known[key].type]
        try:
            values[key] = parse(value)
        except ValueError:
            raise ReportgenError(f"The {key} of {name} must be {expected}, not {value!r}.") from None
    required = [key for key, field in known.items() if field.default is MISSING]
    if absent := [key for key in required if key not in values]:
        usage = ",".join(f"{key}=..." for key in required)
        raise ReportgenError(f"{name} needs {' and '.join(absent)}: write {name}:{usage}")
    return _KINDS[name](**values)
