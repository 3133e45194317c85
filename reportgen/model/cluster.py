"""All ranks together."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from statistics import fmean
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
    set_aside: tuple[int, ...] = ()  # steps that the capture distorts; the tables keep them

    def data(self, kind: type[Data]) -> list[Data]:
        return [each for each in self.job_data if isinstance(each, kind)]

    def within(self, steps: Collection[int]) -> Self:
        """The cluster with only these steps' rows."""
        return replace(self, tables=self._rows_with("step", steps))

    def judged(self) -> Self:
        """The cluster within the steps that the headline uses."""
        if not self.set_aside:
            return self
        return replace(self.within(set(self.steps) - set(self.set_aside)), set_aside=())

    def among(self, ranks: Collection[int]) -> Self:
        """The cluster as if only these ranks had been captured."""
        origins = {rank: self.origins[rank] for rank in sorted(ranks)}
        return replace(self, origins=origins, tables=self._rows_with("rank", ranks))

    def _rows_with(self, column: str, values: Collection[int]) -> Tables:
        return {
            name: table[table[column].isin(values)].reset_index(drop=True) if column in table else table
            for name, table in self.tables.items()
        }

    @property
    def roles(self) -> dict[str, str | None]:
        """By group id."""
        return {group.id: group.role for group in self.groups.values()}

    @property
    def platform(self) -> Platform:
        return next((origin.platform for origin in self.origins.values()), "ascend")

    @property
    def step_times_us(self) -> tuple[float, ...]:
        """The longest rank's time in each step, where that is known."""
        return tuple(self.tables["breakdown"].groupby("step")["step_time_us"].max().dropna().tolist())

    @property
    def step_time_us(self) -> float | None:
        return fmean(times) if (times := self.step_times_us) else None

    @property
    def steps(self) -> tuple[int, ...]:
        return tuple(sorted(self.tables["breakdown"]["step"].unique().tolist()))

    @property
    def missing_ranks(self) -> tuple[int, ...]:
        covered = {rank + more for rank, origin in self.origins.items() for more in range(origin.stands_for)}
        return tuple(rank for rank in range(self.world_size) if rank not in covered)
