"""A Run as one HTML file. A page is a module in `pages/` and the template of the same name."""

from collections.abc import Callable

from reportgen.model.run import Run, within_headline
from reportgen.report.bundle import bundle
from reportgen.report.page import Absent, Page
from reportgen.report.pages import (
    breakdown,
    communication,
    compare,
    experts,
    fusion,
    inputs,
    iterations,
    layout,
    memory,
    overall,
    timeline,
    verdict,
)

PAGES: tuple[Callable[[Run], Page | Absent], ...] = (
    verdict.page,
    compare.page,
    layout.page,
    breakdown.page,
    overall.page,
    communication.page,
    timeline.page,
    memory.page,
    iterations.page,
    experts.page,
    fusion.page,
)


def render(run: Run) -> str:
    return bundle(run, pages_of(run))


def pages_of(run: Run) -> list[Page]:
    run = within_headline(run)
    built = [make(run) for make in PAGES]
    pages = [each for each in built if isinstance(each, Page)]
    if run.inputs or run.job_inputs:
        pages.append(inputs.page(run, [each for each in built if isinstance(each, Absent)]))
    return pages
