"""A run that is published again keeps the tags and the comparison that it had."""

from dataclasses import replace

import msgspec

from reportgen import report
from reportgen.compare import with_comparison_of
from reportgen.errors import ReportgenError
from reportgen.portal.intake import Arrival, examine
from reportgen.portal.store import Portal
from reportgen.store import saved


def with_earlier(portal: Portal, id_: str, staged: Arrival) -> tuple[Arrival, bool]:
    """The arrival with what only the portal's copy holds, and whether a comparison could not be kept.

    A comparison is of particular steps, so it does not carry over to a report of others.
    """
    run = saved.load(staged.folder)
    try:
        earlier = saved.load(portal.runs / id_ / "report")
    except ReportgenError:  # publishing again is how a damaged copy is repaired
        earlier = run
    held = portal.entry(id_).tags
    # An empty value removes a tag, unless the run was first published with it.
    tags = {key: value for key, value in (held | run.info.tags).items() if value or held.get(key) == ""}
    lacks_comparison = bool(earlier.comparison) and not run.comparison
    keeps_comparison = lacks_comparison and earlier.info.step_times_us == run.info.step_times_us
    if tags == run.info.tags and not keeps_comparison:
        return staged, lacks_comparison

    run = msgspec.structs.replace(run, info=msgspec.structs.replace(run.info, tags=tags))
    if keeps_comparison:
        run = with_comparison_of(earlier, run)
    folder = staged.folder.with_name("merged")
    folder.mkdir()
    saved.save(run, folder)
    (folder / "index.html").write_text(report.render(run, portal.language()), encoding="utf-8")
    return replace(examine(folder), id=staged.id), lacks_comparison and not keeps_comparison
