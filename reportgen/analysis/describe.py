"""The facts by which a run is listed and compared without opening its tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import version

from reportgen.model.cluster import Cluster
from reportgen.model.run import RunInfo
from reportgen.model.step_parts import parts_of

EARLIEST_DATE_NS = 1_400_000_000 * 10**9
"""An earlier stamp counts from a machine's start, not from 1970."""


def describe(cluster: Cluster, name: str) -> RunInfo:
    origins, breakdown = cluster.origins.values(), cluster.tables["breakdown"]
    stamps_ns = [stamp for origin in origins if (stamp := origin.captured_at_ns or 0) > EARLIEST_DATE_NS]
    return RunInfo(
        name=name,
        tags=cluster.settings.tags,
        ranks=tuple(cluster.origins),
        missing_ranks=cluster.missing_ranks,
        world_size=cluster.world_size,
        steps=cluster.steps,
        step_time_us=cluster.step_time_us,
        step_times_us=cluster.step_times_us,
        parts_us=parts_of(breakdown),
        simulated=any(origin.simulated for origin in origins)
        or any(each.origin.simulated for each in cluster.job_data),
        platform=cluster.platform,
        captured_at=datetime.fromtimestamp(min(stamps_ns) // 10**9, UTC) if stamps_ns else None,
        reportgen_version=version("reportgen"),
        devices=tuple(sorted({origin.device_name for origin in origins if origin.device_name})),
        versions=_united(origin.versions for origin in origins),
        tuning=_united(origin.tuning for origin in origins),
    )


def _united(by_rank: Iterable[Mapping[str, str]]) -> dict[str, str]:
    values = defaultdict(set)
    for settings in by_rank:
        for key, value in settings.items():
            values[key].add(value)
    return {key: ", ".join(sorted(each)) for key, each in sorted(values.items())}
