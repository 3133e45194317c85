"""An action is one declaration: a function that edits a rank's program where it applies, and its advice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from reportgen.arrays import Floats
from reportgen.messages import NOTHING, Message
from reportgen.model.capture import Origin, Platform
from reportgen.model.run import GainType
from reportgen.plan.rank import HostWork, Rank
from reportgen.plan.replay import Mask, Program

Aspect = Literal["precision", "passes", "batch"]
"""Edits of one aspect are alternatives, so the strongest counts. Those of different aspects multiply."""
GRAPH_GAP_US = 1.0
"""Between the kernels of a graph, and before its first."""


class Seen(NamedTuple):
    """What the advice may quote. Figures are per step."""

    setting: str | None = None  # tells apart several edits of one action
    time_us: float = 0
    number: float = 0
    name: str | None = None
    variant: str | None = None  # a code that chooses among the advice's sentences


@dataclass(frozen=True, kw_only=True)
class Edit:
    """`device` and `host` give the share of each row's time that is kept."""

    seen: Seen
    device: Mapping[Aspect, Floats] = field(default_factory=dict)
    host: Mapping[HostWork, Floats | float] = field(default_factory=dict)
    waits_gone: Mask | None = None
    in_graph: Mask | None = None
    samples: int = 1  # how many times today's samples a step then takes
    is_advised: bool = True  # if not, it is priced, and stays out of the plan


Edits = Iterator[Edit]


@dataclass(frozen=True)
class Setup:
    """The job that the advice is for."""

    origin: Origin
    is_training: bool
    prefill_tokens: int = 0  # the most in one step, if the steps are a serving engine's and hold prefills

    @property
    def platform(self) -> Platform:
        return self.origin.platform

    @property
    def device(self) -> str:
        """As PyTorch names it."""
        if self.platform == "gpu" and "Intel" in (self.origin.device_name or ""):
            return "xpu"
        return {"ascend": "npu", "gpu": "cuda", "cpu": "cpu"}[self.platform]

    def snippet(self, *lines: str, **by_framework: Sequence[str]) -> str:
        """The lines for the job's framework if there are any, and else those for plain PyTorch."""
        return "\n".join(by_framework.get(self.origin.framework or "", lines))


class Advice(NamedTuple):
    title: Message  # the change, as an order
    problem: Message  # a short sentence that can head the report
    evidence: Message
    snippet: str
    caution: Message = NOTHING
    gain_type: GainType = "estimate"


@dataclass(frozen=True)
class Action:
    name: str
    link: str
    edits: Callable[[Rank], Edits]
    advice: Callable[[Seen, Setup], Advice]


def edited(rank: Rank, edits: Sequence[Edit]) -> Program:
    program = rank.program
    duration, gap, latency, waits = program.duration, program.gap, program.latency, program.waits
    for kept in _strongest([edit.device for edit in edits]).values():
        duration, gap = duration * kept, gap * (kept > 0)
    host = program.host
    for work, kept in _strongest([edit.host for edit in edits]).items():
        host = host - rank.host.get(work, 0) * (1 - kept)
    for edit in edits:
        if edit.waits_gone is not None:
            waits = waits & ~edit.waits_gone
        if edit.in_graph is not None:
            gap, latency = (
                np.minimum(each, np.where(edit.in_graph, GRAPH_GAP_US, np.inf)) for each in (gap, latency)
            )
    return replace(program, host=host, duration=duration, gap=gap, latency=latency, waits=waits)


def _strongest(shares: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
    least: dict[Any, Any] = {}
    for each in shares:
        least |= {key: np.minimum(kept, least.get(key, kept)) for key, kept in each.items()}
    return least


def without(rows: Mask, kept: Floats | float = 0) -> Floats:
    """The shares that leave this much of these rows, and all of the others."""
    return np.where(rows, kept, 1.0)
