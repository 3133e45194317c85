"""The digests of one recording, assembled. No analysis runs before it is whole, and none changes it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Self, TypeVar

import pandas as pd

from reportgen.arrays import gathered
from reportgen.layout import Resolution
from reportgen.model.capture import Notice, Origin, Platform, Records
from reportgen.model.settings import Settings
from reportgen.model.source import JobData
from reportgen.model.steps import counted, rows_within, standings
from reportgen.model.tables import digested
from reportgen.model.tables.table import Table, Tables

Data = TypeVar("Data", bound=JobData)


@dataclass(frozen=True, kw_only=True)
class JobGroup:
    """A communication group, from all that the ranks say of it."""

    id: str
    role: str | None  # a layout's group type where it is one, else as recorded
    ranks: tuple[int, ...]  # all members if `complete`, else those seen
    size: int  # at least
    complete: bool


@dataclass(frozen=True, kw_only=True)
class Job:
    origins: Mapping[int, Origin]  # by rank, ascending; empty if there is only job data
    world_size: int
    groups: Mapping[str, JobGroup]
    resolution: Resolution
    records: Records
    settings: Settings
    tables: Tables  # the digests', stacked under a `rank` column, and those that assembly adds
    warnings: tuple[Notice, ...]
    skipped: tuple[Notice, ...] = ()  # files passed over at no loss, and why
    job_data: tuple[JobData, ...] = ()
    set_aside: tuple[int, ...] = ()  # steps that the capture distorts; the tables keep them
    phases: Mapping[str, tuple[int, ...]] = field(
        default_factory=dict
    )  # serving steps; the first phase is judged

    def __getitem__(self, table: Table) -> pd.DataFrame:
        return self.tables[table]

    def data(self, kind: type[Data]) -> list[Data]:
        return [each for each in self.job_data if isinstance(each, kind)]

    @property
    def timed_step_us(self) -> float | None:
        """The slowest rank's step with no profiler attached, if `reportgen record` measured it."""
        recorded = (origin.recorded for origin in self.origins.values() if origin.recorded)
        return max(filter(None, (each.step_time_us for each in recorded)), default=None)

    def within(self, steps: Collection[int]) -> Self:
        """The job with only these steps' rows."""
        return replace(self, tables=rows_within(self.tables, steps))

    def judged(self) -> Self:
        """The job within the steps that the headline uses."""
        if not self.set_aside and len(self.phases) < 2:
            return self
        phases = {step: phase for phase, steps in self.phases.items() for step in steps}
        steps = counted(standings(self.steps, self.set_aside, phases, next(iter(self.phases), None)))
        return replace(self.within(steps), set_aside=(), phases=dict(list(self.phases.items())[:1]))

    def in_phase(self, phase: str) -> Self:
        return replace(self, phases={phase: self.phases[phase], **self.phases})

    def comparable(self) -> Self:
        """The real steps that the most ranks hold together. The other ranks count as missing."""
        job = self.judged()
        found = cohorts(job[digested.BREAKDOWN])
        if not found or (len(found) == 1 and len(found[0][0]) == len(job.origins)):
            return job
        ranks, steps = found[0]
        return job.within(steps).among(ranks)

    @property
    def summary_only_ranks(self) -> set[int]:
        """Those whose kernels, trace and memory a quick build passed over."""
        return {rank for rank, origin in self.origins.items() if origin.summary_only}

    def holders_of(self, content: str) -> set[int]:
        contents = self[digested.CONTENTS]
        return set(contents["rank"][contents["content"] == content].tolist())

    def among(self, ranks: Collection[int]) -> Self:
        """The job as if only these ranks had been captured."""
        origins = {rank: self.origins[rank] for rank in sorted(ranks)}
        tables = {
            table: rows[rows["rank"].isin(ranks)].reset_index(drop=True) if "rank" in rows else rows
            for table, rows in self.tables.items()
        }
        return replace(self, origins=origins, tables=tables)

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
        return tuple(self[digested.BREAKDOWN].groupby("step")["step_time_us"].max().dropna().tolist())

    @property
    def step_time_us(self) -> float | None:
        return fmean(times) if (times := self.step_times_us) else None

    @property
    def steps(self) -> tuple[int, ...]:
        return tuple(sorted(self[digested.BREAKDOWN]["step"].unique().tolist()))

    @property
    def missing_ranks(self) -> tuple[int, ...]:
        covered = {rank + more for rank, origin in self.origins.items() for more in range(origin.stands_for)}
        return tuple(rank for rank in range(self.world_size) if rank not in covered)


def cohorts(rows: pd.DataFrame) -> list[tuple[tuple[int, ...], list[int]]]:
    """Each set of ranks that the rows show in some steps, with those steps. The most ranks come first."""
    found: dict[tuple[int, ...], list[int]] = {}
    for step, ranks in gathered(rows, "rank", by="step").items():
        found.setdefault(ranks, []).append(step)
    return sorted(found.items(), key=lambda cohort: (-len(cohort[0]), -len(cohort[1])))
