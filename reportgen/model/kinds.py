"""Every kind of finding, declared once. The order of findings, their worth in words and the pages follow from it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Kind:
    name: str
    subject: str = ""
    """What a check for it is called: "Checked and clean: slow ranks"."""
    nature: Literal["specific", "bound", "doubt"] = "specific"
    """Something to mend leads. A cost that every job pays, whose gain is only a bound, follows, as does a doubt."""
    fix: str = ""
    """Its fix in a few words, which may name the finding's `{ranks}`."""
    is_located: bool = False
    """It says which ranks, stage or link the others wait for, or that it is none in particular."""
    is_tuning: bool = False
    """It is about the kernels' own speed, and says nothing of who waits for whom."""
    wins: str = "wins"
    """The verb before its saving."""
    cause: str | None = None
    """Where a kind's causes differ in any of the above, each is declared by itself."""


_DECLARED: dict[tuple[str, str | None], Kind] = {}


def _declare(kind: Kind) -> Kind:
    if _DECLARED.setdefault((kind.name, kind.cause), kind) is not kind:
        raise ValueError(f"the kind {kind.name} is declared twice")
    return kind


def _bound(name: str, subject: str, fix: str, cause: str | None = None) -> Kind:
    return _declare(Kind(name, subject, "bound", fix, wins="wins at most", cause=cause))


def named(name: str, cause: str | None = None) -> Kind:
    """A run that a later release saved may hold kinds that this one does not know."""
    return _DECLARED.get((name, cause)) or _DECLARED.get((name, None)) or Kind(name)


SLOW_RANK = _declare(Kind("slow-rank", "slow ranks", fix="{ranks} mended", is_located=True))
SLOW_STEP = _declare(Kind("slow-step", "slow steps", fix="no slow step"))
GRADIENT_ACCUMULATION = _declare(Kind("gradient-accumulation"))
# Its remedy, moving layers, wins only a part of what a heavy stage costs.
STAGE_IMBALANCE = _declare(
    Kind("stage-imbalance", "stage balance", fix="heavy stage's excess gone", is_located=True, wins="costs")
)
UNEVEN_WORK = _declare(Kind("uneven-work", "uneven work", fix="work spread evenly", is_located=True))
SLOW_LINK = _declare(Kind("slow-link", "links", fix="link mended ({ranks})", is_located=True))
UNEXPLAINED_WAIT = _declare(Kind("unexplained-wait", "unexplained waiting"))
WAITING_KERNEL = _declare(Kind("waiting-kernel", "kernels that wait"))

HOST_BOUND = _bound("host-bound", "shared idle time", "no shared idle time")
for _cause, _fix in {
    "data-loading": "data loaded in time",
    "sync": "no synchronisation",
    "gc": "no garbage collection",
    "compile": "no compilation",
    "allocation": "no allocation",
}.items():
    _declare(Kind(HOST_BOUND.name, fix=_fix, cause=_cause))
for _cause, _fix in {
    "launch": "no launch overhead",
    "optimizer": "no wait for the optimizer",
    "copy": "copies hidden",
    "profiler": "no profiler overhead",
}.items():
    _bound(HOST_BOUND.name, "", _fix, _cause)
DEVICE_STALL = _declare(Kind("device-stall", "stalls on launched work", fix="no stall"))
_bound(DEVICE_STALL.name, "", "no gaps between kernels", "gaps")
EXPOSED_COMMUNICATION = _bound("exposed-communication", "exposed transfers", "transfers hidden")
PIPELINE_BUBBLE = _bound("pipeline-bubble", "the pipeline bubble", "no pipeline bubble")

UNFUSED_CHAIN = _declare(Kind("unfused-chain", "unfused chains", is_tuning=True))
INEFFICIENT_KERNEL = _declare(
    Kind("inefficient-kernel", "inefficient shapes", fix="slow shape mended", is_tuning=True)
)
LOW_CLOCK = _declare(Kind("low-clock", "clocks", fix="full clock", is_tuning=True))
CONVERSION = _declare(
    Kind("conversion", "conversions", "bound", "no conversions", is_tuning=True, wins="wins at most")
)
AICPU = _declare(Kind("aicpu", "AI CPU fallbacks", "bound", "no AI CPU", is_tuning=True, wins="wins at most"))

UNUSED_DEVICE = _declare(Kind("unused-device"))
DEVICES_IN_TURN = _declare(Kind("devices-in-turn"))

LOST_EVENTS = _declare(Kind("lost-events", nature="doubt"))
MISSING_RANKS = _declare(Kind("missing-ranks", nature="doubt"))
NO_REPLAY = _declare(Kind("no-replay", nature="doubt"))
STAGGERED_START = _declare(Kind("staggered-start", nature="doubt"))
LAYOUT = _declare(Kind("layout", "the layout", "doubt"))

SMALL_PACKETS = _declare(Kind("small-packets", "small packets"))
BYTE_ALIGNMENT = _declare(Kind("byte-alignment", "byte alignment"))
BANDWIDTH_CONTENTION = _declare(Kind("bandwidth-contention", "bandwidth contention"))
RETRANSMISSION = _declare(Kind("retransmission", "retransmission"))

MEMORY_IMBALANCE = _declare(Kind("memory-imbalance"))
MEMORY_HEADROOM = _declare(Kind("memory-headroom"))
MEMORY_FRAGMENTATION = _declare(Kind("memory-fragmentation"))
BACKLOG = _declare(Kind("backlog"))
MEMORY_GROWTH = _declare(Kind("memory-growth"))
DATA_WAIT = _declare(Kind("data-wait", "waiting for data"))
EXPERT_IMBALANCE = _declare(Kind("expert-imbalance", "expert load"))
REGRESSION = _declare(Kind("regression"))
