"""A Run as one HTML file. A page is a module in `pages/` and the template of the same name."""

from collections.abc import Callable

from reportgen.messages import ENGLISH, Language
from reportgen.model.run import Run, phases_of, within_headline, within_steps
from reportgen.report.bundle import bundle
from reportgen.report.page import Absent, Page
from reportgen.report.pages import (
    breakdown,
    communication,
    compare,
    experts,
    fusion,
    host,
    inputs,
    iterations,
    kernels,
    layout,
    memory,
    overall,
    timeline,
    verdict,
)
from reportgen.report.timeline.detail import with_tiles_from_detail

PAGES: tuple[Callable[[Run], Page | Absent], ...] = (
    verdict.page,
    compare.page,
    layout.page,
    breakdown.page,
    overall.page,
    communication.page,
    host.page,
    kernels.page,
    timeline.page,
    memory.page,
    iterations.page,
    experts.page,
    fusion.page,
)
SHOW_ALL_PHASES = (host.page, timeline.page)
"""The other pages cover only the serving phase that the headline does."""


def render(run: Run, language: Language = ENGLISH) -> str:
    """The report in all languages. This one is on show where no script runs."""
    return bundle(run, pages_of(run), language)


def pages_of(run: Run) -> list[Page]:
    run = with_tiles_from_detail(run)
    of_all_phases, run = within_steps(run, phases_of(run) or run.info.steps), within_headline(run)
    built = [make(of_all_phases if make in SHOW_ALL_PHASES else run) for make in PAGES]
    pages = [each for each in built if isinstance(each, Page)]
    if run.inputs or run.job_inputs:
        pages.append(inputs.page(run, [each for each in built if isinstance(each, Absent)]))
    return pages
