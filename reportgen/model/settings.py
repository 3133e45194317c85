"""Everything a user can set, shaped like the TOML file."""

import re
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from reportgen.errors import ReportgenError
from reportgen.messages import ENGLISH, Language
from reportgen.model.experts import MOST_IDS

MOST_TIMELINE_MB = 400
"""Browsers cannot open a much larger page."""

Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=1e15)]
PartOfName = Annotated[str, Meta(pattern=r"\S")]


class Thresholds(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    high_share: Share = 0.05  # of the step
    medium_share: Share = 0.02
    small_share: Share = 0.2  # of a transport's operators
    small_sdma_bytes: Positive = 16e6
    small_rdma_bytes: Positive = 1e6
    alignment_bytes: Literal[32, 64, 128, 256, 512, 1024, 2048, 4096] = 512
    contention_gb_per_s: Positive = 14.4  # 80% of an HCCS link of the first Ascend 910
    contention_min_bytes: Positive = 1e6  # below this, latency sets the bandwidth
    retransmission_ms: Positive = 4000  # follows HCCL_RDMA_TIMEOUT
    reference_gb_per_s: dict[Literal["HCCS", "PCIE", "SIO", "RDMA"], Positive] = {}


class ExpertSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    dense_layers: tuple[Annotated[int, Meta(ge=0, lt=MOST_IDS)], ...] = ()
    version: Literal["unbalanced", "balanced"] | None = None  # of dumps whose folders do not name one
    ranks: Annotated[int, Meta(ge=1, le=MOST_IDS)] | None = None  # this and the rest: what to plan for
    redundant_slots: Annotated[int, Meta(ge=0, le=MOST_IDS)] | None = None  # in a layer, over all ranks
    groups: Annotated[int, Meta(ge=1, le=MOST_IDS)] = 1
    nodes: Annotated[int, Meta(ge=1, le=MOST_IDS)] = 1


Family = Literal[
    "matmul",
    "attention",
    "convolution",
    "normalization",
    "elementwise",
    "reduction",
    "data-movement",
    "embedding",
    "routing",
    "optimizer",
]


class Device(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    tflops: dict[
        Literal["fp32", "fp16", "fp8"], Positive
    ] = {}  # dense; fp16 stands for BF16 too, and fp8 for INT8
    tb_per_s: Positive | None = None
    source: str = ""  # such as the title of a data sheet
    plain_fp32_tflops: Positive | None = None  # without TF32
    pinned_gb_per_s: Positive | None = None  # from pinned host memory to the device
    memory_gb: Annotated[float, Meta(gt=0, le=1e6)] | None = None  # its capacity, in GiB as data sheets count


class Pattern(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    has: Annotated[tuple[str, ...], Meta(min_length=1)]
    passes: Positive = 1
    fused: dict[Literal["ascend", "gpu"], str] = {}

    def __post_init__(self) -> None:
        for names in self.has:
            if not all(re.fullmatch(r"[_:]*[^\W_][\w:]*", name) for name in names.split("|")):
                raise ValueError(f"{names!r} is not an operator's name, or several with | between them")


class KernelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    families: dict[Family, tuple[PartOfName, ...]] = {}
    patterns: dict[str, Pattern] = {}
    devices: dict[str, Device] = {}  # by the words of their names; "" fits any

    def __post_init__(self) -> None:
        for name in self.devices:
            if name and not any(map(str.isalnum, name)):
                raise ValueError(f'{name!r} has no word of a device\'s name. Write "" for any device')


class KernelNames(NamedTuple):
    """The only settings that change a digest."""

    communication: tuple[str, ...] = ()
    families: tuple[tuple[str, str], ...] = ()
    settings: KernelSettings = KernelSettings()


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str | None = None
    tags: dict[str, str] = {}
    steps: str | None = None  # "3-7,9"
    recording: int | str | tuple[int, ...] | None = None  # 2, "1,2" or [1, 2]
    tokens_per_step: Annotated[int, Meta(ge=1, le=1 << 50)] | None = None  # of the whole job
    lang: Language = ENGLISH
    communication_kernels: tuple[PartOfName, ...] = ()
    quick: bool = False
    jobs: Annotated[int, Meta(ge=1)] | None = None
    scheduler: str | None = None
    cache: bool = True
    cache_limit_mb: Annotated[int, Meta(ge=0)] = 4096
    timeline_mb: Annotated[float, Meta(ge=0, le=MOST_TIMELINE_MB)] = 8
    strict: bool = False
    layout: dict[str, Any] = {}  # checked by the layout's own rules
    thresholds: Thresholds = Thresholds()
    kernels: KernelSettings = KernelSettings()
    experts: ExpertSettings = ExpertSettings()
    fusion: dict[str, Annotated[int, Meta(ge=1, le=1 << 40)]] = {}  # the values of symbols in graph dumps

    @property
    def kernel_names(self) -> KernelNames:
        families = tuple((family, part) for family, parts in self.kernels.families.items() for part in parts)
        return KernelNames(self.communication_kernels, families, self.kernels)

    @property
    def recordings(self) -> list[int]:
        """The numbers of the recordings to build; none if the user left that open."""
        given = self.recording
        parts = given.split(",") if isinstance(given, str) else [given] if isinstance(given, int) else given
        try:
            return [int(part) for part in parts or ()]
        except ValueError:
            raise ReportgenError(f"recording: {given!r} is not a number, or a list such as 1,2") from None


USUAL_NAMES = KernelNames()
