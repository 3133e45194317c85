"""Which ranks a report cannot fully speak for."""

from pathlib import PurePosixPath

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


def gaps(run: Run) -> list[str]:
    """A sentence on the missing ranks, and one on the partial ranks, where there are any."""

    def stated(ranks: list[int], state: str) -> list[str]:
        verb = "is" if len(ranks) == 1 else "are"
        return [f"{name_ranks(ranks).capitalize()} {verb} {state}."] if ranks else []

    missing = stated(list(run.info.missing_ranks), "missing")
    return missing + stated(partial_ranks(run), "partial")
