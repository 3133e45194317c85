"""From digests in any order to one Job, in named steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from reportgen import layout
from reportgen.assemble import groups, recordings
from reportgen.assemble.chosen_steps import within_chosen_steps
from reportgen.assemble.first_step import without_false_start
from reportgen.assemble.fragments import without_fragments
from reportgen.assemble.idle import with_whole_idle
from reportgen.assemble.links import with_links_by_rank
from reportgen.assemble.matching import with_matched_ops
from reportgen.assemble.paired_steps import with_paired_steps
from reportgen.assemble.phases import with_phases, without_idle_passes
from reportgen.assemble.stacking import stacked
from reportgen.assemble.unfinished import without_unfinished_steps
from reportgen.assemble.window import with_shared_step_numbers, within_shared_window
from reportgen.assemble.work import with_checked_work
from reportgen.errors import ReportgenError
from reportgen.kernels.devices import with_capacity
from reportgen.model.capture import Notice, Records
from reportgen.model.digest import Digest
from reportgen.model.job import Job
from reportgen.model.settings import Settings
from reportgen.model.source import JobData

STEPS: tuple[Callable[[Job], Job], ...] = (
    with_paired_steps,
    within_chosen_steps,
    without_unfinished_steps,
    without_fragments,
    without_idle_passes,
    with_matched_ops,
    with_shared_step_numbers,
    without_false_start,
    within_shared_window,
    with_phases,
    with_links_by_rank,
    with_whole_idle,
    with_checked_work,
)
"""What settles the steps and matches the operators, once the ranks and the layout are known."""


def assemble(digests: Sequence[Digest], settings: Settings, job_data: Sequence[JobData] = ()) -> Job:
    by_rank, notices, skipped = recordings.choose(digests, settings.recordings) if digests else ({}, [], [])
    job = _laid_out(by_rank, settings)
    warnings = (
        *(warning for digest in by_rank.values() for warning in digest.warnings),
        *notices,
        *job.warnings,
        *(warning for each in job_data for warning in each.warnings),
    )
    job = replace(job, job_data=tuple(job_data), warnings=warnings, skipped=tuple(skipped))
    for step in STEPS if digests else ():
        job = step(job)
    return job


def _laid_out(digests: Mapping[int, Digest], settings: Settings) -> Job:
    """Resolves the groups and the layout. With no ranks, every table is there and has no rows."""
    tables = stacked(digests)
    merged = groups.merge_groups(digests, tables)
    world = _within_limit(groups.known_world(digests, merged), digests)
    resolution = layout.resolve(settings.layout, groups.layout_evidence(digests, merged, tables))
    return Job(
        origins={rank: with_capacity(digest.origin, settings.kernels) for rank, digest in digests.items()},
        world_size=resolution.layout.world if resolution.layout and digests else world,
        groups=groups.with_layout_roles(merged, resolution.layout),
        resolution=resolution,
        records=next((digest.records for digest in digests.values()), Records()),
        settings=settings,
        tables=tables,
        warnings=tuple(Notice(".", message) for message in resolution.warnings if digests),
    )


def _within_limit(world: int, digests: Mapping[int, Digest]) -> int:
    if world > layout.MAX_WORLD:
        largest = max(digests.values(), key=lambda d: max(d.origin.rank or 0, d.origin.world_size or 0))
        raise ReportgenError(
            f"{largest.origin.path}: is of a job of {world:,} ranks or more, which is past the limit of "
            f"{layout.MAX_WORLD:,}. If the capture is damaged, leave it out"
        )
    return world
