"""The facts by which a run is listed and compared without opening its tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import version

from reportgen.analysis import model_facts
from reportgen.analysis.breakdown import as_measured
from reportgen.model.capture import EARLIEST_DATE_NS
from reportgen.model.job import Job
from reportgen.model.run import RunInfo
from reportgen.model.step_parts import parts_of


def describe(whole: Job, name: str) -> RunInfo:
    job = whole.judged()
    origins, breakdown = job.origins.values(), as_measured(job)
    stamps_ns = [stamp for origin in origins if (stamp := origin.captured_at_ns or 0) > EARLIEST_DATE_NS]
    tokens = model_facts.tokens_per_step(job)
    return RunInfo(
        name=name,
        tags=job.settings.tags,
        ranks=tuple(job.origins),
        missing_ranks=job.missing_ranks,
        world_size=job.world_size,
        steps=job.steps,
        set_aside_steps=tuple(map(int, whole.set_aside)),
        phase=next(iter(job.phases), None),
        step_time_us=job.step_time_us,
        step_times_us=job.step_times_us,
        parts_us=parts_of(breakdown),
        micro_batches=model_facts.accumulated_passes(job),
        tokens_per_step=tokens,
        tokens_are_inferred=bool(tokens) and not (job.settings.tokens_per_step or job.phases),
        throughput=model_facts.throughput(whole),
        mfu=model_facts.mfu(job),
        overlap_share=model_facts.overlap_share(job),
        simulated=any(origin.simulated for origin in origins)
        or any(each.origin.simulated for each in job.job_data),
        platform=job.platform,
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
