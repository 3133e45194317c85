"""A team's runs in one folder, and the static site that is built from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reportgen.messages import Language
from reportgen.portal import pages, site, store
from reportgen.portal.intake import examine
from reportgen.portal.republish import with_earlier


@dataclass(frozen=True)
class Publication:
    added: list[str]  # ids of runs
    updated: list[str]  # those that the portal held with other tags, or another comparison or report
    present: list[str]  # those that it held just so
    removed: list[str]
    home: Path
    uncompared: tuple[str, ...] = ()  # those that lost their comparison, as they now cover other steps
    kept_tags: dict[str, list[str]] = field(default_factory=dict)  # by id: the keys that only the portal had


def publish(
    runs: Sequence[Path], folder: Path, remove: Sequence[str] = (), lang: Language | None = None
) -> Publication:
    """Removes and adds runs, then brings the pages and the site up to date. The portal remembers `lang`."""
    arrivals = [examine(run) for run in runs]
    removed = list(dict.fromkeys(remove))
    added: list[str] = []
    updated: list[str] = []
    present: list[str] = []
    uncompared: list[str] = []
    kept_tags: dict[str, list[str]] = {}
    with store.opened(folder, create=bool(arrivals) and not removed) as portal:
        staged = [portal.stage(arrival, place) for place, arrival in enumerate(arrivals)]
        portal.remove(removed)
        if lang:
            portal.set_language(lang)
        for arrival in staged:
            if twin := portal.twin_of(arrival):
                held = portal.entry(twin).tags
                if kept := [key for key in held if held[key] and key not in arrival.entry.tags]:
                    kept_tags[twin] = kept
                merged, lost_comparison = with_earlier(portal, twin, arrival)
                (updated if portal.update(twin, merged) else present).append(twin)
                uncompared += [twin] if lost_comparison else []
            else:
                portal.add(arrival)
                added.append(arrival.id)
        pages.write(portal)
        site.build(portal)
    return Publication(
        added, updated, present, removed, portal.site / "index.html", tuple(uncompared), kept_tags
    )
