"""Which processes ran as one job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Self

import numpy as np

from reportgen.assemble.recordings.processes import Process
from reportgen.assemble.recordings.window import HOUR_NS, Window
from reportgen.intervals import Intervals
from reportgen.messages import listed, say
from reportgen.model.capture import Notice
from reportgen.model.collectives import SLACK_NS

SAME_TIME_WITHIN_NS = 10**9
OTHER_PACE = 1.5
"""Ranks that wait for one another take the same time for a step, give or take a pipeline's ends."""
DECISIVE = 4
"""A pairing wins if its collectives end this many times closer together than those of any other."""
COMPARED_RANKS = 16
NOISE_NS = 2000


@dataclass(eq=False)
class Recording:
    """The captures that belong together."""

    processes: list[Process]
    claimed: set[int]  # the ranks that its processes record
    busy: Intervals  # empty if nothing in it is dated
    doubts: list[Notice] = field(default_factory=list)

    @classmethod
    def of(cls, process: Process) -> Self:
        rank, spans = process[0].origin.rank, [each.span_ns for each in process if each.span_ns]
        busy = Intervals.union_of([start for start, _ in spans], [end + 1 for _, end in spans])
        return cls([process], set() if rank is None else {rank}, busy)

    @property
    def first(self) -> Window:
        return self.processes[0][0]

    @property
    def windows(self) -> list[Window]:
        return [window for process in self.processes for window in process]

    @property
    def steps(self) -> set[int]:
        return {step for window in self.windows for step in window.steps}

    @property
    def hosts(self) -> set[str]:
        return {host for process in self.processes if (host := process[0].origin.host)}

    def gap_ns(self, other: Self) -> int:
        """The time between the two: 0 if they overlap, or if it is unknown."""
        if not (self.busy and other.busy) or self.busy & other.busy:
            return 0
        apart = (
            np.subtract.outer(self.busy.starts, other.busy.ends),
            np.subtract.outer(other.busy.starts, self.busy.ends),
        )
        return int(min(np.abs(each).min() for each in apart))

    def absorb(self, other: Self) -> None:
        self.processes += other.processes
        self.claimed |= other.claimed
        self.busy |= other.busy
        self.doubts += other.doubts


Pair = tuple[Recording, Recording]


def recordings_of(processes: Sequence[Process]) -> list[Recording]:
    """Joins those that ran at the same time, and then those that only their hosts' clocks can have set apart."""
    concurrent = _joined(list(map(Recording.of, processes)), _ran_together)
    recordings = _joined(concurrent, _may_differ_by_clocks)
    return sorted(
        recordings, key=lambda each: (-each.busy.ends[-1] if each.busy else 0, each.first.origin.path)
    )


def _joined(parts: list[Recording], fits: Callable[[Recording, Recording], bool]) -> list[Recording]:
    """Takes the parts rank by rank. Each joins the recording that it fits better than any rival does."""

    def turn(part: Recording) -> tuple[bool, int]:
        return (False, min(part.claimed)) if part.claimed else (True, places[part])

    places = {part: place for place, part in enumerate(parts)}
    recordings: list[Recording] = []
    for _, group in groupby(sorted(parts, key=turn), key=turn):
        arrivals = list(group)
        pairs = [
            (each, part)
            for each in recordings
            for part in arrivals
            if _has_room(each, part) and fits(each, part)
        ]
        winners = _winners(pairs)
        for recording, part in winners:
            recording.doubts += _doubt_of_clocks(recording, part)
            recording.absorb(part)
            arrivals.remove(part)
        taken = {recording for recording, _ in winners}
        for part in arrivals:
            if others := [each for each, own in pairs if own is part and each not in taken]:
                message = say(
                    "may belong with {path}: the captures do not tell", path=others[0].first.origin.path
                )
                part.doubts.append(Notice(part.first.origin.path, message))
        recordings += arrivals
    return recordings


def _has_room(recording: Recording, part: Recording) -> bool:
    world = recording.first.origin.world_size
    is_full = world is not None and not part.claimed and len(recording.processes) >= world
    return (
        recording.claimed.isdisjoint(part.claimed)
        and not is_full
        and not recording.first.contradiction(part.first)
    )


def _ran_together(recording: Recording, part: Recording) -> bool:
    return recording.gap_ns(part) <= SAME_TIME_WITHIN_NS


def _may_differ_by_clocks(recording: Recording, part: Recording) -> bool:
    """One host has one clock, no clock changes a pace, and few are wrong by a day."""
    if not (recording.claimed and part.claimed):
        on_other_hosts = recording.hosts and part.hosts and recording.hosts.isdisjoint(part.hosts)
        return bool(on_other_hosts) and _scatter_ns(recording, part) < SLACK_NS
    if recording.hosts & part.hosts and _is_other_pace(recording, part):
        return False
    ours, theirs = (
        {group.id for each in one.windows for group in each.digest.groups} for one in (recording, part)
    )
    return not (recording.gap_ns(part) > 24 * HOUR_NS and ours and theirs and ours.isdisjoint(theirs))


def _is_other_pace(recording: Recording, part: Recording) -> bool:
    quicker, slower = sorted((recording.first.step_us, part.first.step_us))
    return slower > OTHER_PACE * quicker


def _doubt_of_clocks(recording: Recording, part: Recording) -> list[Notice]:
    if (gap_ns := recording.gap_ns(part)) <= SAME_TIME_WITHIN_NS:
        return []
    signs = {
        say("on the same host"): recording.hosts & part.hosts,
        say("at another pace"): _is_other_pace(recording, part),
        say("{hours:,.1f} hours apart", hours=gap_ns / HOUR_NS): gap_ns > HOUR_NS,
    }
    if not (evidence := listed(sign for sign, is_shown in signs.items() if is_shown)):
        return []
    message = say(
        "ran at another time than {path} ({signs}). Either clocks differ, or it is left from another run and "
        "should be removed",
        path=recording.first.origin.path,
        signs=evidence,
    )
    return [Notice(part.first.origin.path, message)]


def _winners(pairs: list[Pair]) -> list[Pair]:
    """Collectives that end together decide, then nearness in time, then a shared folder."""
    measures: list[Callable[[Recording, Recording], float]] = [
        cache(lambda one, other: _scatter_ns(one, other) + NOISE_NS),
        lambda one, other: one.gap_ns(other) + NOISE_NS,
        lambda one, other: one.first.folder != other.first.folder,
    ]

    def beats(pair: Pair, rival: Pair) -> bool:
        for measure in measures:
            ours, theirs = measure(*pair), measure(*rival)
            if max(ours, theirs) > DECISIVE * min(ours, theirs):
                return ours < theirs
        return False

    def rivals(pair: Pair) -> list[Pair]:
        return [each for each in pairs if (each[0] is pair[0]) != (each[1] is pair[1])]

    return [pair for pair in pairs if all(beats(pair, rival) for rival in rivals(pair))]


def _scatter_ns(recording: Recording, part: Recording) -> float:
    """How far apart the part's ops end from those of the nearest rank: as recorded, or under a steady offset."""
    ours, scatters = part.first.op_ends_ns, [np.inf]
    for process in recording.processes[-COMPARED_RANKS:]:
        theirs = process[0].op_ends_ns
        if (count := min(len(ours), len(theirs))) < 3:
            continue
        nearest = theirs[np.searchsorted(theirs[:-1] + np.diff(theirs) // 2, ours)]
        scatters.append(np.median(np.abs(nearest - ours)))
        if process[0].origin.host is None or process[0].origin.host != part.first.origin.host:
            offsets = ours[:count] - theirs[:count]
            # A steady offset is weaker evidence than none, as two runs of one program have one too.
            scatters.append(np.median(np.abs(offsets - np.median(offsets))) + 4 * DECISIVE * NOISE_NS)
    return float(min(scatters))
