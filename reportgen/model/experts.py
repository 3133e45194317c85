"""What inference engines record of their experts: load, placement and the model's shape."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from reportgen.model.source import JobData

Counts = NDArray[np.float64]  # NaN is unknown
Ids = NDArray[np.int64]

NO_EXPERT = -1
MOST_IDS = 10_000  # of layers, of ranks and of experts
MOST_CELLS = 2_000_000  # layers times ranks times slots
MOST_TOKENS = 2.0**63

Size = Annotated[int, Meta(ge=1, le=MOST_IDS)]


class ModelConfig(Struct, frozen=True, kw_only=True):
    """MindIE's `model_gen_config.json`."""

    num_moe_layers: Size | None = None
    num_of_experts: Size | None = None  # routed ones
    collection_Interval: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    num_dangling_shared_experts: Annotated[int, Meta(le=MOST_IDS)] = (
        0  # leading ranks that hold only the shared expert
    )
    eplb_expert_map_file: str | None = None
    simulated: bool = False


@dataclass(frozen=True)
class Counter:
    """One rank's tokens: cumulative snapshots of a row per MoE layer, and a column per slot."""

    path: str
    stage: str
    rank: int
    rows: Counts


@dataclass(frozen=True)
class Deployment:
    path: str
    stage: str | None
    experts: Ids  # [MoE layers, ranks, slots]


@dataclass(frozen=True)
class LogicalCount:
    path: str
    stage: str | None
    tokens: Counts  # [model layers, logical experts], summed over ranks


@dataclass(frozen=True, kw_only=True)
class ExpertFiles(JobData):
    """The files of one folder. Those that belong together may lie in several."""

    version: str | None  # where a folder's name gives it
    config: ModelConfig | None
    counters: tuple[Counter, ...]
    deployments: tuple[Deployment, ...]
    logical_counts: tuple[LogicalCount, ...]
