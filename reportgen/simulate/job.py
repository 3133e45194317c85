"""What to simulate."""

from dataclasses import dataclass
from typing import Literal, get_args

from reportgen.errors import ReportgenError
from reportgen.simulate.faults import (
    Fault,
    HeavyStage,
    HostStall,
    SlowCompute,
    SlowHost,
    SlowLink,
    UnevenWork,
)

Form = Literal["text", "db"]
Detail = Literal["summary", "kernels", "trace"]

RANKS_PER_HOST = 8
# These limits keep every timestamp far inside 64 bits of nanoseconds.
_MAX_FACTOR = 10_000
_MAX_STALL_US = 3_600_000_000
_MAX_SKEW_S = 86_400


@dataclass(frozen=True)
class Job:
    """A Megatron-style 1F1B training job, and how it is captured. Ranks run TP first, then DP, then PP."""

    tp: int = 2
    dp: int = 2
    pp: int = 2
    steps: int = 2
    microbatches: int = 4
    layers: int = 2
    """Transformer layers on each stage."""
    seed: int = 0
    noise: float = 0.01
    """The relative deviation of each duration."""
    faults: tuple[Fault, ...] = ()
    clock_skew_s: float = 0.0
    """Each host's clock is ahead by a random time up to this."""
    overlap: bool = False
    """Reduce gradients in buckets, beside the last backward pass."""
    prefetch: bool = False
    """Gather each block's parameters beside the forward pass of the block before."""
    ragged: bool = False
    """Each rank's profiler starts and stops at a time of its own, within the first and the last step."""
    hidden_barrier: bool = False
    """All ranks meet after their last backward pass, and no file records it."""
    missing_ranks: tuple[int, ...] = ()
    plain_p2p: bool = False
    """Use separate sends and receives instead of batches."""
    form: Form = "text"
    detail: Detail = "kernels"
    layers_by_stage: tuple[int, ...] = ()
    """In place of `layers`. The end stages then run the embedding and the output layer on top of theirs."""

    def __post_init__(self) -> None:
        for name in ("tp", "dp", "pp", "steps", "microbatches", "layers"):
            _check_whole(name, getattr(self, name), 1)
        if self.layers_by_stage and len(self.layers_by_stage) != self.pp:
            raise ReportgenError(f"layers_by_stage must have a count for each of the {self.pp} stages.")
        for count in self.layers_by_stage:
            _check_whole("A stage's layers", count, 1)
        _check_whole("seed", self.seed, 0)
        _check_range("noise", self.noise, 0, 1)
        _check_range("clock_skew_s", self.clock_skew_s, 0, _MAX_SKEW_S)
        for name, choices in (("form", get_args(Form)), ("detail", get_args(Detail))):
            if (choice := getattr(self, name)) not in choices:
                raise ReportgenError(f"{name} must be one of {', '.join(choices)}, not {choice!r}.")
        for rank in self.missing_ranks:
            _check_index("A missing rank", rank, self.world_size)
        if len(set(self.missing_ranks)) == self.world_size:
            raise ReportgenError("Every rank is missing, which leaves nothing to capture.")
        for fault in self.faults:
            self._check_fault(fault)

    @property
    def world_size(self) -> int:
        return self.tp * self.dp * self.pp

    @property
    def hosts(self) -> int:
        return -(-self.world_size // RANKS_PER_HOST)

    def stage_layers(self, stage: int) -> int:
        return self.layers_by_stage[stage] if self.layers_by_stage else self.layers

    def stage_ranks(self, stage: int) -> range:
        return range(stage * self.tp * self.dp, (stage + 1) * self.tp * self.dp)

    def _check_fault(self, fault: Fault) -> None:
        match fault:
            case SlowCompute():
                _check_index("The slow rank", fault.rank, self.world_size)
                for step in fault.steps:
                    _check_index("A slow step", step, self.steps, first=1)
            case HostStall():
                _check_index("The stalled rank", fault.rank, self.world_size)
                _check_range("duration_us", fault.duration_us, 0, _MAX_STALL_US)
            case SlowLink():
                _check_index("The slow link's src", fault.src, self.world_size)
                _check_index("The slow link's dst", fault.dst, self.world_size)
            case HeavyStage():
                _check_index("The heavy stage", fault.stage, self.pp)
            case SlowHost():
                _check_index("The slow host", fault.host, self.hosts)
            case UnevenWork():
                _check_range("spread", fault.spread, 0, 1)
                if self.dp == 1:
                    raise ReportgenError("Uneven work moves between replicas, so dp must be at least 2.")
            case _:
                raise ReportgenError(f"{fault!r} is not a fault.")
        if not isinstance(fault, HostStall | UnevenWork):
            _check_range("factor", fault.factor, 1, _MAX_FACTOR)


def _check_whole(name: str, value: int, low: int) -> None:
    if not hasattr(value, "__index__") or value < low:
        raise ReportgenError(f"{name} must be a whole number of at least {low}, not {value!r}.")


def _check_range(name: str, value: float, low: int, high: int) -> None:
    if not low <= value <= high:
        raise ReportgenError(f"{name} must be from {low} to {high:,}, not {value!r}.")


def _check_index(name: str, value: int, count: int, first: int = 0) -> None:
    _check_whole(name, value, first)
    _check_range(name, value, first, first + count - 1)


DEMO = Job(
    tp=4,
    dp=4,
    pp=4,
    steps=3,
    microbatches=7,
    faults=(SlowCompute(rank=5, factor=1.3),),
    # The later stages idle at this barrier, so they, and not the culprit, communicate least.
    hidden_barrier=True,
    clock_skew_s=2.0,
    detail="trace",
)
