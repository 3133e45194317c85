"""What the command line prints. Progress and warnings go to stderr, results to stdout."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from rich.console import Console
from rich.progress import track
from rich.text import Text

from reportgen import units

if TYPE_CHECKING:
    from reportgen.model.capture import Notice
    from reportgen.model.run import Run

T = TypeVar("T")
MOST_WARNINGS = 20
MOST_FINDINGS = 5
CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def progress(outcomes: Iterable[T], total: int) -> Iterable[T]:
    console = Console(stderr=True)
    return track(outcomes, "Reading", total, console=console, transient=True, disable=not console.is_terminal)


def write(text: object, style: str = "", *, stderr: bool = False) -> None:
    """Prints text as text: names from a capture can hold neither markup nor terminal escapes."""
    console = Console(stderr=stderr, soft_wrap=True)
    inert = CONTROL_CHARACTERS.sub(lambda match: f"\\x{ord(match[0]):02x}", str(text))
    console.print(Text(inert.encode(console.encoding, "backslashreplace").decode(console.encoding), style))


def error(message: str) -> None:
    write(f"error: {message}", "red", stderr=True)


def show_warnings(warnings: Sequence[Notice]) -> None:
    for warning in warnings[:MOST_WARNINGS]:
        where = "" if warning.path == "." else f"{warning.path}: "
        write(f"warning: {where}{warning.message}", "yellow", stderr=True)
    if len(warnings) > MOST_WARNINGS:
        rest = units.counted(len(warnings) - MOST_WARNINGS, "more warning")
        write(f"The report's Inputs page lists {rest}.", "yellow", stderr=True)


def show_run(run: Run, out: Path) -> None:
    show_warnings(run.warnings)
    info, layout = run.info, run.layout.layout()
    ranks = units.counted(len(info.ranks), "rank")
    facts = [
        info.name + (" (simulated)" if info.simulated else ""),
        info.ranks and (f"{len(info.ranks):,} of {info.world_size:,} ranks" if info.missing_ranks else ranks),
        layout and f"{layout.describe()} ({run.layout.level})",
        info.step_time_us and f"{units.duration(info.step_time_us)} a step",
    ]
    write(", ".join(fact for fact in facts if isinstance(fact, str)), "bold")
    if comparison := run.comparison:
        write(f"\n{comparison.title}", "bold")
        write(f"{comparison.detail} {comparison.significance}")
        for caveat in comparison.caveats:
            write(caveat, "yellow")
    write(f"\n{run.verdict.title}", "bold")
    write(run.verdict.detail)
    listed = [each for each in run.findings if each.severity != "note" and each.kind != "regression"]
    for place, finding in enumerate(listed[:MOST_FINDINGS], 1):
        line = ": ".join(filter(None, (finding.title.removesuffix("."), finding.worth())))
        write(f"  {place}. [{finding.severity}] {line}")
    if remedy := next((each.remedy for each in listed if each.remedy), None):
        write(f"\nWhat to try first: {remedy}")
    write("")
    show_report(out)


def show_report(out: Path) -> None:
    write(f"Report: {out / 'index.html'}")
