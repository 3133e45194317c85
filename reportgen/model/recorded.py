"""What `reportgen record` saw in a rank's process, and no trace shows. Null is unknown."""

from statistics import fmean
from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0, lt=2**62)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Positive = Annotated[float, Meta(gt=0, le=1e15)]


class Loader(Struct, frozen=True, kw_only=True):
    num_workers: Count | None = None
    pin_memory: bool | None = None
    prefetch_factor: Count | None = None
    batch_size: Count | None = None


class Optimizer(Struct, frozen=True, kw_only=True):
    name: str  # its class
    fused: bool | None = None
    foreach: bool | None = None
    parameters: Count | None = None
    dtypes: tuple[str, ...] = ()


class Recorded(Struct, frozen=True, kw_only=True):
    step_times_us: tuple[Positive, ...] = ()  # with no profiler attached
    unfinished_step: Count | None = None  # the profiled step in which the process ended
    host_cores: Positive | None = None  # this rank's share of those that the job may use
    busy_cores: Amount | None = None  # how many its own process kept busy in those steps
    loader: Loader = Loader()
    optimizers: tuple[Optimizer, ...] = ()
    tf32: bool | None = None  # for matrix multiplications
    cudnn_benchmark: bool | None = None
    anomaly_detection: bool | None = None

    @property
    def step_time_us(self) -> float | None:
        """Only the mean is exact, as the device is synchronised at the two ends of the timed steps alone."""
        return fmean(self.step_times_us) if self.step_times_us else None
