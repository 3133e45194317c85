"""Everything a user can set, shaped like the TOML file."""

from typing import Annotated, Any

from msgspec import Meta, Struct

Share = Annotated[float, Meta(ge=0, le=1)]


class Thresholds(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    high_share: Share = 0.05  # of the step
    medium_share: Share = 0.02


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str | None = None
    tags: dict[str, str] = {}
    steps: str | None = None  # "3-7,9"
    jobs: Annotated[int, Meta(ge=1)] | None = None
    strict: bool = False
    layout: dict[str, Any] = {}  # checked by the layout's own rules
    thresholds: Thresholds = Thresholds()
