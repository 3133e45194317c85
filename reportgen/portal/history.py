"""Runs in the order of time, each judged against its job's previous run."""

from collections import defaultdict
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
    resized_from: int | None = None  # the previous run's world size, where that differs

    @property
    def verdict(self) -> str:
        """A job of another size does other work in a step, so its change is no regression."""
        return "first" if not self.change else "resized" if self.resized_from else self.change.verdict


def history(entries: Mapping[str, Entry]) -> list[Point]:
    """Oldest first. A run with no step time is passed over, and a simulated one is no baseline for a real one."""
    points = []
    timed: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for id_ in sorted(entries, key=lambda id_: (entries[id_].date, entries[id_].published_at, id_)):
        entry = entries[id_]
        previous_id = change = resized_from = None
        if any(entry.step_times_us):
            earlier = timed[entry.name, entry.simulated]
            if previous_id := next(
                (each for each in reversed(earlier) if _is_baseline(entries[each], entry)), None
            ):
                previous = entries[previous_id]
                change = judge(previous.step_times_us, entry.step_times_us)
                resized_from = previous.world_size if previous.world_size != entry.world_size else None
            earlier.append(id_)
        points.append(
            Point(id_, address(entry.name, entry.name.encode()), entry, previous_id, change, resized_from)
        )
    return points


def _is_baseline(earlier: Entry, entry: Entry) -> bool:
    """Earlier releases could store one recording twice, and the first did not note what a step is."""
    return not earlier.is_same_recording(entry) and len({earlier.step_kind, entry.step_kind} - {None}) <= 1
