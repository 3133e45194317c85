"""From digests in any order to one cluster: a capture per rank, the chosen steps, groups and a layout."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from reportgen import layout, units
from reportgen.analysis import groups, one_job, other_jobs
from reportgen.analysis.digests import stacked
from reportgen.errors import ReportgenError
from reportgen.model.capture import Notice
from reportgen.model.cluster import Cluster
from reportgen.model.digest import Digest
from reportgen.model.settings import Settings
from reportgen.model.source import JobData


def assemble(digests: Sequence[Digest], settings: Settings, job_data: Sequence[JobData] = ()) -> Cluster:
    cluster = _of_ranks(digests, settings) if digests else _without_ranks(settings)
    if digests and settings.steps:
        cluster = cluster.within(_chosen_steps(cluster.steps, settings.steps))
    warnings = (*cluster.warnings, *(warning for each in job_data for warning in each.warnings))
    return replace(cluster, job_data=tuple(job_data), warnings=warnings)


def _without_ranks(settings: Settings) -> Cluster:
    """Every table is there, with no rows."""
    resolution = layout.resolve(settings.layout, layout.Evidence())
    tables = stacked({})
    return Cluster(
        origins={},
        world_size=0,
        groups={},
        resolution=resolution,
        settings=settings,
        tables=tables,
        warnings=(),
    )


def _of_ranks(digests: Sequence[Digest], settings: Settings) -> Cluster:
    digests, deviceless = one_job.without_bystanders(digests)
    other_jobs.refuse_contradictions(digests)
    digests, strays = one_job.without_strays(digests)
    numbered, numbering = _number(digests)
    by_rank, passed_over, rivals = one_job.one_per_rank(numbered)
    other_jobs.refuse_rivals(rivals)
    tables = stacked(by_rank)
    apart = other_jobs.check_dates(by_rank, rivals) or other_jobs.check_steps(by_rank, tables)
    merged = groups.merge_groups(by_rank, tables)
    world = _within_limit(groups.known_world(by_rank, merged), by_rank)
    resolution = layout.resolve(settings.layout, groups.layout_evidence(by_rank, merged, tables))
    return Cluster(
        origins={rank: digest.origin for rank, digest in by_rank.items()},
        world_size=resolution.layout.world if resolution.layout else world,
        groups=groups.with_layout_roles(merged, resolution.layout),
        resolution=resolution,
        settings=settings,
        tables=tables,
        warnings=(
            *(warning for digest in by_rank.values() for warning in digest.warnings),
            *deviceless,
            *strays,
            *numbering,
            *passed_over,
            *apart,
            *(Notice(".", message) for message in resolution.warnings),
        ),
    )


def _within_limit(world: int, digests: Mapping[int, Digest]) -> int:
    if world > layout.MAX_WORLD:
        largest = max(digests.values(), key=lambda d: max(d.origin.rank or 0, d.origin.world_size or 0))
        raise ReportgenError(
            f"{largest.origin.path}: is of a job of {world:,} ranks or more, which is past the limit of "
            f"{layout.MAX_WORLD:,}. If the capture is damaged, leave it out"
        )
    return world


def parse_steps(text: str) -> list[tuple[int, int]]:
    """ "3-7,9" as inclusive ranges."""
    matches = [re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", part) for part in text.split(",")]
    ranges = [(int(match[1]), int(match[2] or match[1])) for match in matches if match]
    if len(ranges) < len(matches) or any(first > last for first, last in ranges):
        raise ReportgenError(f"steps: {text!r} is not a list such as 3-7,9")
    return ranges


def _number(digests: Sequence[Digest]) -> tuple[list[Digest], list[Notice]]:
    """Gives captures that record no rank the lowest free numbers, in order of host and device."""
    known = [digest for digest in digests if digest.origin.rank is not None]
    unknown = [digest for digest in digests if digest.origin.rank is None]
    unknown.sort(key=lambda d: (d.origin.host or "", d.origin.device or 0, d.origin.path))
    taken = {digest.origin.rank for digest in known}
    free = (rank for rank in range(len(digests)) if rank not in taken)
    notices = []
    firsts: dict[object, dict[int, Digest]] = {}  # by device, the first capture of each rank on it
    for digest in unknown:
        origin = digest.origin
        device = (origin.host, origin.device) if origin.host and origin.device is not None else id(digest)
        # Processes that each see only their own GPU all call it device 0.
        on_device = firsts.setdefault(device, {})
        is_new = not on_device or any(other_jobs.ran_at_once(first, digest) for first in on_device.values())
        rank = next(free) if is_new else min(on_device)
        on_device.setdefault(rank, digest)
        known.append(msgspec.structs.replace(digest, origin=msgspec.structs.replace(origin, rank=rank)))
        notices.append(Notice(origin.path, f"records no rank; numbered {rank} by its host and device"))
    return known, notices


def _chosen_steps(captured: Sequence[int], wanted: str) -> list[int]:
    ranges = parse_steps(wanted)
    kept = [step for step in captured if any(first <= step <= last for first, last in ranges)]
    if not kept:
        held = layout.rank_text([step for step in captured if step >= 0]) or "not numbered"
        count = units.counted(len(captured), "step")
        raise ReportgenError(f"steps: none of {wanted} was captured; the input has {count} ({held})")
    return kept
