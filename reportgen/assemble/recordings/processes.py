"""Which captures come from one process: copies of one window, and its windows one after another."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from reportgen.assemble.recordings.window import HOUR_NS, Window
from reportgen.errors import ReportgenError
from reportgen.messages import say
from reportgen.model.capture import Notice
from reportgen.model.tables import digested

MOST_KERNELS = 0.5

Process = list[Window]
"""In the order of time."""


def without_bystanders(windows: Sequence[Window]) -> tuple[list[Window], list[Notice], list[Notice]]:
    """Leaves out processes that are no rank, such as a server's front end. Gives warnings, and harmless cases."""
    has_devices = any(not window.digest.records.work_on_host for window in windows)
    ranks, idle, warnings = [], [], []
    for window in windows:
        digest = window.digest
        if not digest.records.work_on_host or digested.OPS in digest:
            ranks.append(window)
        elif digest.origin.rank is None and not window.is_numbered:
            idle.append(window)
        elif has_devices:
            skipped = Notice(
                digest.origin.path, say("skipped: it recorded no device work, unlike the other ranks")
            )
            warnings += [*digest.warnings, skipped]
        else:
            ranks.append(window)
    if not (ranks := ranks or [window for window in idle if window.steps]):
        raise ReportgenError(f"{idle[0].origin.path}: holds no kernels, operators or communication")
    reason = say("has no rank, steps or device work, like the front end of a server")
    return ranks, warnings, [Notice(window.origin.path, reason) for window in idle if window not in ranks]


def without_copies(windows: Sequence[Window]) -> tuple[list[Window], list[Notice]]:
    """Keeps the fullest of several exports of one window. A table with no rank may repeat any rank's."""
    by_rank = defaultdict(list)
    for window in windows:
        by_rank[window.origin.rank].append(window)
    unranked = by_rank.pop(None, [])
    originals: dict[Window, Window] = {}
    by_first_op = {each.op_starts_us[0]: each for each in windows if unranked and _is_ranked_with_ops(each)}
    for window in unranked:
        if not window.digest.records.dated_by_events and len(window.op_ends_ns):
            owner = by_first_op.get(window.op_starts_us[0])
            originals |= {window: owner} if owner and _is_copy(window, owner) else {}
        if window not in originals:
            by_rank[_place(window)].append(window)
    for rivals in by_rank.values():
        originals |= _copies_among(rivals) if len(rivals) > 1 else {}
    notices = [
        Notice(copy.origin.path, say("skipped: it repeats what {path} holds", path=original.origin.path))
        for copy, original in originals.items()
    ]
    return [window for window in windows if window not in originals], notices


def _is_ranked_with_ops(window: Window) -> bool:
    return window.origin.rank is not None and digested.OPS in window.digest


def _place(window: Window) -> Any:
    """What two captures with no rank must share to be of one process, however little they record."""
    origin = window.origin
    return (origin.host or window.folder, origin.device, origin.process or origin.path)


def _copies_among(windows: list[Window]) -> dict[Window, Window]:
    """Each copy with its original. Of equals the shortest path wins, as a copy's name has something added."""
    windows = sorted(
        windows, key=lambda each: (-each.fullness, -(each.origin.captured_at_ns or 0), len(each.origin.path))
    )
    kept: list[Window] = []
    originals = {}
    for window in windows:
        if original := next((each for each in kept if _is_copy(window, each)), None):
            originals[window] = original
        else:
            kept.append(window)
    return originals


def _is_copy(one: Window, other: Window) -> bool:
    """Exports of one window have ops that start in the same microsecond, or else the same bounds."""
    if one.gap_ns(other) > 0 or one.contradiction(other) or _differ(one.origin.process, other.origin.process):
        return False
    ours, theirs = one.op_starts_us, other.op_starts_us
    if len(ours) and len(theirs):
        return bool(2 * np.isin(ours, theirs).sum() >= min(len(ours), len(theirs)))
    return one.span_ns == other.span_ns and not _differ(one.origin.device, other.origin.device)


def processes_of(windows: Sequence[Window]) -> list[Process]:
    by_identity: dict[object, list[Process]] = defaultdict(list)
    for window in sorted(windows, key=lambda each: (each.start_ns, each.origin.path)):
        origin = window.origin
        namesakes = by_identity[origin.rank, origin.process, origin.device]
        fitting = [process for process in namesakes if _continues(process[-1], window)]
        if fitting:
            max(
                fitting, key=lambda process: (process[-1].folder == window.folder, process[-1].start_ns)
            ).append(window)
        else:
            namesakes.append([window])
    return [process for namesakes in by_identity.values() for process in namesakes]


def _continues(earlier: Window, later: Window) -> bool:
    """Containers reuse pids, so numbered steps must go on as well, with much the same kernels."""
    gap_ns, origin = earlier.gap_ns(later), later.origin
    if gap_ns < 0 or earlier.contradiction(later) or _differ(earlier.origin.host, origin.host):
        return False
    if not (earlier.is_numbered and later.is_numbered):
        return origin.process is not None and earlier.is_numbered == later.is_numbered
    goes_on = min(later.steps) > max(earlier.steps) and earlier.shared_kernels(later) > MOST_KERNELS
    if origin.process is not None:
        return goes_on
    # With no pid, the rank stands in for it, if the time between the windows fits the steps between them.
    expected_ns = (min(later.steps) - max(earlier.steps)) * np.nan_to_num(earlier.step_us) * 1e3
    return goes_on and origin.rank is not None and bool(gap_ns <= HOUR_NS + 10 * expected_ns)


def _differ(one: object, other: object) -> bool:
    return one is not None and other is not None and one != other
