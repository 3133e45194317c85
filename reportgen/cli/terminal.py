"""What the command line prints. Progress and warnings go to stderr, results to stdout."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import track
from rich.text import Text

from reportgen import units
from reportgen.messages import Language, Message, listed, say, say_as, say_plural, sentences

if TYPE_CHECKING:
    from reportgen.digest.workers import Outcome, Progress
    from reportgen.model.capture import Notice
    from reportgen.model.run import Finding, Run
    from reportgen.model.source import Source

MOST_WARNINGS = 20
MOST_FINDINGS = 5
CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
SEVERITIES = {"high": say_as("severity", "high"), "medium": say_as("severity", "medium")}
LEVELS = {
    "configured": say_as("layout", "configured"),
    "confirmed": say_as("layout", "confirmed"),
    "collected": say_as("layout", "collected"),
    "predicted": say_as("layout", "predicted"),
}


def progress(language: Language, is_long: Callable[[Sequence[Source]], bool] = lambda _: False) -> Progress:
    """`is_long` tells whether to suggest --quick for the sources that are about to be read."""
    label, console = say("Reading").to(language), Console(stderr=True)

    def shown(outcomes: Iterable[Outcome], sources: Sequence[Source]) -> Iterable[Outcome]:
        if is_long(sources):
            advice = say(
                "This will take over a minute. With --quick, only the ranks that stand out are read in depth."
            )
            write(advice.to(language), stderr=True)
        return track(
            outcomes, label, len(sources), console=console, transient=True, disable=not console.is_terminal
        )

    return shown


def write(text: object, style: str = "", *, stderr: bool = False) -> None:
    """Prints text as text: names from a capture can hold neither markup nor terminal escapes."""
    console = Console(stderr=stderr, soft_wrap=True)
    inert = CONTROL_CHARACTERS.sub(lambda match: f"\\x{ord(match[0]):02x}", str(text))
    console.print(Text(inert.encode(console.encoding, "backslashreplace").decode(console.encoding), style))


def error(message: str) -> None:
    write(f"error: {message}", "red", stderr=True)


def show_warnings(warnings: Sequence[Notice]) -> None:
    for warning in warnings[:MOST_WARNINGS]:
        line = (
            say("warning: {message}", message=warning.message)
            if warning.path == "."
            else say("warning: {path}: {message}", path=warning.path, message=warning.message)
        )
        write(line, "yellow", stderr=True)
    if len(warnings) > MOST_WARNINGS:
        rest = say_plural(
            "The report's Inputs page lists {count:,} more warning.",
            "The report's Inputs page lists {count:,} more warnings.",
            len(warnings) - MOST_WARNINGS,
        )
        write(rest, "yellow", stderr=True)


def show_run(run: Run, out: Path) -> None:
    from reportgen.report import coverage, plan

    show_warnings(run.warnings)
    write(listed(_facts(run)), "bold")
    if depth := coverage.depth(run):
        write(depth)
    if comparison := run.comparison:
        write("")
        write(comparison.title, "bold")
        write(sentences(comparison.detail, comparison.significance))
        for caveat in comparison.caveats:
            write(caveat, "yellow")
        if comparison.delivery:
            write(comparison.delivery.detail)
    write("")
    write(run.verdict.title, "bold")
    write(run.verdict.detail)
    findings, culprit = plan.unplanned(run), plan.culprit(run)
    findings_lead = not run.plan or (culprit is not None and culprit is findings[0])
    if findings_lead:
        _show_findings(findings)
        if remedy := next((each.remedy for each in findings if each.remedy), None):
            write("")
            write(say("What to try first: {remedy}", remedy=remedy))
    _show_plan(run)
    if findings and not findings_lead:
        write("")
        write(say("Other findings"), "bold")
        _show_findings(findings)
    write("")
    show_report(out)


def _show_findings(findings: Sequence[Finding]) -> None:
    for place, finding in enumerate(findings[:MOST_FINDINGS], 1):
        write(f"  {place}. [{SEVERITIES[finding.severity]}] {_headline(finding)}")


def _show_plan(run: Run) -> None:
    from reportgen.report import plan

    if run.plan:
        write("")
        write(plan.headline(run), "bold")
    for place, planned in enumerate(run.plan, 1):
        title = say("{title}: {worth}", title=planned.title, worth=plan.outcome(planned))
        write(f"  {place}. {title}", "bold")
        if planned.snippet:
            write(textwrap.indent(planned.snippet, " " * 7), "cyan")
        if remarks := sentences(plan.scope(planned, run), planned.caution):
            write(f"     {remarks}")
    if notes := plan.notes(run):
        write("")
        write(notes)


def _facts(run: Run) -> Iterator[Message | str]:
    info = run.info
    yield say("{name} (simulated)", name=info.name) if info.simulated else info.name
    if info.ranks and info.missing_ranks:
        yield say("{count:,} of {total:,} ranks", count=len(info.ranks), total=info.world_size)
    elif info.ranks:
        yield say_plural("{count:,} rank", "{count:,} ranks", len(info.ranks))
    if layout := run.layout.layout():
        level = run.layout.level
        yield say("{layout} ({level})", layout=layout.describe(), level=LEVELS.get(level, level))
    if info.step_time_us:
        yield say("{time} a step", time=units.duration(info.step_time_us))


def _headline(finding: Finding) -> Message | str:
    title, worth = str(finding.title).rstrip(".。"), finding.worth_message()
    return say("{title}: {worth}", title=title, worth=worth) if worth else title


def show_report(out: Path) -> None:
    write(say("Report: {path}", path=str(out / "index.html")))
