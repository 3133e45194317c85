"""A team's runs in one folder, and the static site that is built from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reportgen.portal import pages, site, store
from reportgen.portal.intake import examine


@dataclass(frozen=True)
class Publication:
    added: list[str]  # ids of runs
    present: list[str]  # those that the portal held already
    removed: list[str]
    home: Path


def publish(runs: Sequence[Path], folder: Path, remove: Sequence[str] = ()) -> Publication:
    """Removes and adds runs, then brings the pages and the site up to date."""
    arrivals = [examine(run) for run in runs]
    removed = list(dict.fromkeys(remove))
    added: list[str] = []
    present: list[str] = []
    with store.opened(folder, create=bool(arrivals) and not removed) as portal:
        portal.remove(removed)
        for arrival in arrivals:
            (added if portal.add(arrival) else present).append(arrival.id)
        pages.write(portal)
        site.build(portal)
    return Publication(added, present, removed, portal.site / "index.html")
