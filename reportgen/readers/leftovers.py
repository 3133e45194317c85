"""The files that no reader took."""

import re
from collections.abc import Iterable, Sequence
from posixpath import basename, dirname

from reportgen.messages import say
from reportgen.model.capture import Notice

OTHER_PROFILES = {
    r"\.(nsys-rep|qdrep|qdstrm)$|(nsys|report\d)[^/]*\.sqlite$": say("a report of Nsight Systems"),
    r"\.ncu-rep$": say("a report of Nsight Compute"),
    r"\.xplane\.pb$|plugins/profile/.*trace\.json(\.gz)?$|perfetto_trace\.json\.gz$": say(
        "a profile of JAX or TensorFlow"
    ),
    r"(snapshot|memory)[^/]*\.(pickle|pkl)$": say("a memory snapshot of PyTorch"),
}
MOST_LISTED = 20
"""Of one folder, which may be a data set or a profiler's raw data."""


def described(folders: Iterable[Sequence[str]]) -> tuple[list[Notice], list[Notice]]:
    """Of each folder's paths: the profiles of kinds that are not read, and all other files."""
    foreign, unrelated = [], []
    for paths in folders:
        rest = []
        for path in paths:
            if kind := next(
                (kind for form, kind in OTHER_PROFILES.items() if re.search(form, path.lower())), None
            ):
                foreign.append(Notice(path, say("is {kind}, which reportgen does not read", kind=kind)))
            else:
                rest.append(path)
        if len(rest) > MOST_LISTED:
            message = say(
                "holds {count:,} files that are not used, such as {file}",
                count=len(rest),
                file=basename(rest[0]),
            )
            unrelated.append(Notice(dirname(rest[0]) or ".", message))
        else:
            unrelated += [Notice(path, say("is not used")) for path in rest]
    return foreign, unrelated
