"""Runs in the order of time, each judged against its job's previous run."""

from collections.abc import Mapping
from dataclasses import dataclass

from reportgen.model.change import Change, judge
from reportgen.portal.entry import Entry, address


@dataclass(frozen=True)
class Point:
    """A run in the history of its job."""

    id: str
    job: str  # the address of the job's page
    entry: Entry
    previous_id: str | None = None
    change: Change | None = None


def history(entries: Mapping[str, Entry]) -> list[Point]:
    """Oldest first. A run with no step time is passed over, and a simulated one is no baseline for a real one."""
    points = []
    latest: dict[tuple[str, bool], str] = {}
    for id_ in sorted(entries, key=lambda id_: (entries[id_].date, entries[id_].published_at, id_)):
        entry = entries[id_]
        previous_id = change = None
        if any(entry.step_times_us):
            if previous_id := latest.get((entry.name, entry.simulated)):
                change = judge(entries[previous_id].step_times_us, entry.step_times_us)
            latest[entry.name, entry.simulated] = id_
        points.append(Point(id_, address(entry.name, entry.name.encode()), entry, previous_id, change))
    return points
