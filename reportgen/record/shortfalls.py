"""Why a recording holds less than was asked for, and what to change."""

from collections.abc import Iterator

from reportgen.messages import Message, say, say_plural, sentences
from reportgen.model.names import name_ranks
from reportgen.record.recording import Progress, Request


def shortfalls(request: Request, progress: Progress, job_status: int) -> Iterator[Message]:
    if job_status:
        yield say("The job failed with exit status {status}.", status=job_status)
    statuses = progress.statuses
    is_whole = progress.is_complete and all(each.state == "written" for each in statuses)
    if progress.disk_is_full and not is_whole:
        yield say(
            "The disk that holds the captures is full. Free some space, or name another with --captures."
        )
    elif any(each.state == "profiles-itself" for each in statuses):
        yield say(
            "The script runs a profiler of its own, so the recorder stayed out. "
            "Turn that profiler off, or give its traces to `reportgen build`."
        )
    elif failed := sorted({each.rank for each in statuses if each.state == "failed"}):
        yield say(
            "Recording failed on {ranks}. The job's output gives the cause, in a line that starts with `reportgen:`.",
            ranks=name_ranks(failed),
        )
    elif statuses:
        yield from _of_an_early_end(request, progress, job_status)
    elif job_status:
        yield say("No step had ended by then, so nothing was recorded.")
    else:
        yield _why_no_step(request, progress)


def _of_an_early_end(request: Request, progress: Progress, job_status: int) -> Iterator[Message]:
    if killed := sorted({each.rank for each in progress.statuses if each.state == "stepping"}):
        yield say("No trace was written by {ranks}, which did not exit normally.", ranks=name_ranks(killed))
    # A process that was killed could not say how far it had come.
    steps = max((each.steps for each in progress.statuses if each.state != "stepping"), default=request.steps)
    if steps < request.steps:
        seen = say_plural(
            "The recorder saw {count:,} step, and needs {needed:,}.",
            "The recorder saw {count:,} steps, and needs {needed:,}.",
            steps,
            needed=request.steps,
        )
        advice = say("Let the job run longer, or lower --skip, --time and --profile.")
        yield seen if job_status else sentences(seen, advice)


def _why_no_step(request: Request, progress: Progress) -> Message:
    if not progress.imported_torch:
        return say(
            "The recorder saw no process import torch. It reaches the job through PYTHONPATH, which `python -I`, "
            "containers, Ray and ssh launchers may not pass on. Run `reportgen record` where the ranks start."
        )
    if request.step:
        return say(
            "The recorder saw 0 steps: {function} never returned in a process that had imported torch. Check --step.",
            function=request.step,
        )
    return say(
        "The recorder saw 0 steps: no optimizer made an update. "
        "Name the function that runs one step with --step MODULE:FUNCTION."
    )
