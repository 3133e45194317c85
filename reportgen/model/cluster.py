"""All ranks together."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from reportgen.layout import Resolution
from reportgen.model.capture import Notice, Origin, Platform
from reportgen.model.schema import Tables
from reportgen.model.settings import Settings
from reportgen.model.source import JobData

Data = TypeVar("Data", bound=JobData)


@dataclass(frozen=True, kw_only=True)
class ClusterGroup:
    """A communication group, from all that the ranks say of it."""

    id: str
    role: str | None  # a layout's group type where it is one, else as recorded
    ranks: tuple[int, ...]  # all members if `complete`, else those seen
    size: int  # at least
    complete: bool


@dataclass(frozen=True, kw_only=True)
class Cluster:
    origins: Mapping[int, Origin]  # by rank, ascending; empty if there is only job data
    world_size: int
    groups: Mapping[str, ClusterGroup]
    resolution: Resolution
    settings: Settings
    tables: Tables  # the digests' tables, stacked under a `rank` column
    warnings: tuple[Notice, ...]
    job_data: tuple[JobData, ...] = ()

    def data(self, kind: type[Data]) -> list[Data]:
        return [each for each in self.job_data if isinstance(each, kind)]

    def within(self, steps: Collection[int]) -> Self:
        """The cluster with only these steps' rows."""
        tables = {
            name: table[table["step"].isin(steps)].reset_index(drop=True) if "step" in table else table
            for name, table in self.tables.items()
        }
        return replace(self, tables=tables)

    @property
    def roles(self) -> dict[str, str | None]:
        """By group id."""
        return {group.id: group.role for group in self.groups.values()}

    @property
    def platform(self) -> Platform:
        return next((origin.platform for origin in self.origins.values()), "ascend")

    @property
    def step_time_us(self) -> float | None:
        """The mean over steps of the longest rank's time."""
        longest = self.tables["breakdown"].groupby("step")["step_time_us"].max()
        return float(longest.mean()) if longest.count() else None

    @property
    def steps(self) -> tuple[int, ...]:
        return tuple(sorted(self.tables["breakdown"]["step"].unique().tolist()))

    @property
    def missing_ranks(self) -> tuple[int, ...]:
        covered = {rank + more for rank, origin in self.origins.items() for more in range(origin.stands_for)}
        return tuple(rank for rank in range(self.world_size) if rank not in covered)
