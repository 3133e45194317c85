"""What some ranks recorded and others did not. A rank must not be judged by what it failed to record."""

from collections import Counter

from reportgen.arrays import gathered
from reportgen.layout import rank_text
from reportgen.messages import Message, listed, say
from reportgen.model.capture import Notice
from reportgen.model.job import Job
from reportgen.model.names import name_steps
from reportgen.model.run import Result
from reportgen.model.tables import digested

LOSSES = {
    "kernels": say("kernels (kernel_details.csv, a trace or a database)"),
    "shapes": say("kernel shapes (kernel_details.csv or a database)"),
    "ops": say("communication operators (communication.json, a trace or a database)"),
    "transfers": say("transfer sizes (communication.json or analysis.db)"),
    "links": say("link matrix (communication_matrix.json or analysis.db)"),
    "host": say("host operators (a trace or a database)"),
    "summary": say("step summary (step_trace_time.csv or analysis.db)"),
    "memory": say("memory records"),
    "groups": say("members of its process groups (profiler_metadata.json or a trace's header)"),
}
"""How a warning names each content."""
IN_DEPTH = ("kernels", "host", "memory")
"""A quick build reads these of only some ranks."""


def analyse(job: Job) -> Result:
    return Result(warnings=(*_absent_ranks(job), *_lacking_contents(job), *_other_steps(job)))


def _absent_ranks(job: Job) -> list[Notice]:
    missing = job.missing_ranks
    message = say(
        "{count} of {total} ranks have no capture: {ranks}",
        count=len(missing),
        total=job.world_size,
        ranks=rank_text(missing),
    )
    return [Notice(".", message)] if missing else []


def _lacking_contents(job: Job) -> list[Notice]:
    """Warns of the exceptions. Detail on only half of the ranks or fewer is a way of profiling, not a loss."""
    lacks: dict[int, list[Message]] = {}
    in_depth = job.origins.keys() - job.summary_only_ranks
    for content, name in LOSSES.items():
        holders, readers = job.holders_of(content), in_depth if content in IN_DEPTH else job.origins.keys()
        others = (job.holders_of("kernels") if content == "shapes" else readers) - holders
        if holders and (len(others) < len(holders) or len(others) == 1):
            for rank in others:
                lacks.setdefault(rank, []).append(name)
    return [
        Notice(
            job.origins[rank].path,
            say("unlike other ranks, rank {rank} lacks {contents}", rank=rank, contents=listed(names)),
            loss="section",
        )
        for rank, names in sorted(lacks.items())
    ]


def _other_steps(job: Job) -> list[Notice]:
    """Warns of each rank whose steps are not those that most ranks recorded."""
    held = gathered(job[digested.EVENTS], "step", by="rank")
    if not held:
        return []
    counts = Counter(held.values())
    usual = max(counts, key=lambda steps: (counts[steps], len(steps)))
    return [
        Notice(
            origin.path,
            say(
                "the ranks hold different steps: rank {rank} has {steps}, where others have {usual}. "
                "The diagnosis covers those that the most ranks share",
                rank=rank,
                steps=name_steps(steps) if steps else say("no steps"),
                usual=name_steps(usual),
            ),
            loss="steps",
        )
        for rank, origin in job.origins.items()
        if (steps := held.get(rank, ())) != usual
    ]
