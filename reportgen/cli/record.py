"""The `record` command: runs a job under the recorder, and builds its report."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from reportgen.cli import terminal
from reportgen.cli.options import GATE_FAILED, UNUSABLE, Baseline, Config, Lang, Name, Out, Tags
from reportgen.errors import ReportgenError, explained
from reportgen.messages import say, speaking

if TYPE_CHECKING:
    from reportgen.model.settings import Settings

POLL_SECONDS = 0.2
STOPPING = say("Recording is over. Stopping the job, whose launcher may report the signal as an error.")


def record(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The job's command, unchanged.")],
    out: Out = Path("report"),
    skip: Annotated[int, Option(metavar="N", min=1, help="Steps of warm-up.")] = 10,
    time: Annotated[int, Option(metavar="N", min=0, help="Steps to time with no profiler attached.")] = 10,
    profile: Annotated[int, Option(metavar="N", min=1, help="Steps to profile.")] = 5,
    captures: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where the traces go. By default, a dated folder in captures/."),
    ] = None,
    stacks: Annotated[bool, Option("--stacks", help="Record Python stacks too.")] = False,
    step: Annotated[
        str | None,
        Option(metavar="MODULE:FUNCTION", help="A step ends when this returns, and not with the optimizer."),
    ] = None,
    stop: Annotated[
        bool, Option("--stop", help="End the job once every rank has written its trace.")
    ] = False,
    no_build: Annotated[bool, Option("--no-build", help="Only record.")] = False,
    name: Name = None,
    tag: Tags = None,
    baseline: Baseline = None,
    config: Config = None,
    lang: Lang = None,
) -> None:
    """Run a PyTorch job, profile a few of its steps, and build the report."""
    from msgspec.structs import replace

    from reportgen.cli.config import load_settings, parse_tags
    from reportgen.model.names import readable
    from reportgen.record.job import Job
    from reportgen.record.recording import Request, captures_folder, recording
    from reportgen.record.shortfalls import shortfalls

    request = Request(skip=skip, timed=time, profiled=profile, stacks=stacks, step=step)
    settings = load_settings(
        config, name=name and readable(name), tags=parse_tags(map(readable, tag or [])), lang=lang
    )
    settings = replace(settings, name=settings.name or readable(_name_of(command)))
    folder = captures_folder(captures, None if no_build else out)
    if not no_build:
        _check_before_the_job(out, baseline)

    def conclude(job_status: int, settings: Settings) -> int:
        for shortfall in shortfalls(request, progress, job_status):
            terminal.write(shortfall, "yellow", stderr=True)
        if not progress.has_traces:
            return UNUSABLE
        terminal.write(say("Captures: {path}", path=str(folder)), stderr=True)
        if no_build:
            return UNUSABLE if any(each.state == "failed" for each in progress.statuses) else 0
        return _build(folder, out, settings, baseline)

    with speaking(settings.lang):
        with recording(request, folder) as underway:
            job = Job(command, underway.environment())
            with job.receiving_signals():
                while not job.has_ended(POLL_SECONDS) and not underway.progress().is_complete:
                    pass
                progress = underway.progress()
                if stop and not job.has_ended():
                    terminal.write(STOPPING, stderr=True)
                    job.stop()
        if job.has_ended():
            status = conclude(job.wait(), settings)
        else:
            with job.receiving_signals():
                try:
                    status = conclude(0, replace(settings, jobs=1))  # the other cores are the job's
                finally:
                    job.wait()
    raise typer.Exit(job.wait() or status)


def _name_of(command: list[str]) -> str:
    """That of the job's script, so that the runs of one job share a name."""
    return Path(next((word for word in command if word.endswith((".py", ".sh"))), command[0])).stem


def _check_before_the_job(out: Path, baseline: Path | None) -> None:
    from reportgen.store.folder import check_replaceable

    if baseline and not baseline.exists():
        raise ReportgenError(f"{baseline}: No such file or directory")
    check_replaceable(out, baseline)


def _build(captures: Path, out: Path, settings: Settings, baseline: Path | None) -> int:
    """Gives an exit status and raises no error, since the job's own status comes first."""
    from reportgen import pipeline

    try:
        run = pipeline.build([captures], out, settings, terminal.progress(settings.lang), baseline)
    except Exception as error:
        terminal.error(explained(error))
        return UNUSABLE
    terminal.show_run(run, out)
    return GATE_FAILED if settings.strict and run.warnings else 0
