"""Which ranks a report cannot fully speak for."""

from pathlib import PurePosixPath

from reportgen.messages import NOTHING, Message, capitalized, say_plural
from reportgen.model.names import name_ranks
from reportgen.model.run import Run


def partial_ranks(run: Run) -> list[int]:
    """Those with a warning that tells of a loss in their own files. The path "." stands for the whole job."""
    losses = [each for each in run.warnings if each.path != "." and each.loss]
    paths = [PurePosixPath(path) for each in losses for path in (each.path, *each.also)]
    warned = {str(folder) for path in paths for folder in (path, *path.parents)}
    return [
        origin.rank
        for origin in run.inputs
        if origin.rank is not None
        and not warned.isdisjoint(origin.files if origin.path == "." else [origin.path])
    ]


def depth(run: Run) -> Message:
    """Which ranks a quick build read in depth; nothing if that is all of them."""
    ranks = [origin.rank for origin in run.inputs if origin.rank is not None and not origin.summary_only]
    if not (others := sum(origin.summary_only for origin in run.inputs)):
        return NOTHING
    return say_plural(
        "This quick build read kernels, traces and memory only of {ranks}. Of the other rank it read the step "
        "summary and the communication.",
        "This quick build read kernels, traces and memory only of {ranks}. Of the other {count:,} ranks it read "
        "the step summary and the communication.",
        others,
        ranks=name_ranks(ranks),
    )


def gaps(run: Run) -> list[Message]:
    """A sentence on the missing ranks, and one on the partial ranks, where there are any."""
    stated = []
    if ranks := list(run.info.missing_ranks):
        stated.append(
            say_plural("{ranks} is missing.", "{ranks} are missing.", len(ranks), ranks=name_ranks(ranks))
        )
    if ranks := partial_ranks(run):
        stated.append(
            say_plural("{ranks} is partial.", "{ranks} are partial.", len(ranks), ranks=name_ranks(ranks))
        )
    return list(map(capitalized, stated))
