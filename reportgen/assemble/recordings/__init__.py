"""A folder may hold several jobs and runs. This tells them apart, and chooses the one to report on."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import combinations
from posixpath import commonpath
from typing import NamedTuple

from msgspec import Struct

from reportgen.assemble.recordings.grouping import Recording, recordings_of
from reportgen.assemble.recordings.processes import Process, processes_of, without_bystanders, without_copies
from reportgen.assemble.recordings.ranks import by_rank, joined, step_shifts
from reportgen.assemble.recordings.window import HOUR_NS, Window
from reportgen.errors import ReportgenError
from reportgen.messages import Message, say
from reportgen.model.capture import EARLIEST_DATE_NS, Notice
from reportgen.model.digest import Digest
from reportgen.model.names import name_ranks, name_steps

FEWEST_KERNELS, LEAST_SHARED = 20, 0.25
"""Two captures of one model share nearly all their kernels, and two models a few."""
MOST_LISTED = 20


class Listed(Struct, frozen=True, kw_only=True):
    """A recording as `reportgen list` gives it."""

    number: int
    time: datetime | None
    ranks: list[int]
    steps: list[int]
    files: list[str]
    doubts: list[Message]

    def __str__(self) -> str:
        when = f"{self.time:%Y-%m-%d %H:%M:%S} UTC" if self.time else say("undated")
        folder = commonpath(self.files)
        where = (
            f"{folder}/"
            if folder not in ("", self.files[0])
            else self.files[0] + ", …" * (len(self.files) > 1)
        )
        steps = name_steps(self.steps) if self.steps else say("no steps")
        return "\n   ".join(
            [f"{self.number}  {when}  {name_ranks(self.ranks)}  {steps}  {where}", *map(str, self.doubts)]
        )


class Chosen(NamedTuple):
    digests: dict[int, Digest]  # by rank
    warnings: list[Notice]
    skipped: list[Notice]


def listed(digests: Sequence[Digest]) -> list[Listed]:
    """The recordings, newest first."""
    return [_listed(number, each) for number, each in enumerate(_sorted_out(digests)[0], 1)]


def choose(digests: Sequence[Digest], numbers: Sequence[int]) -> Chosen:
    """The recordings with these numbers, joined. With none given, the only one or the newest rerun."""
    recordings, warnings, skipped = _sorted_out(digests)
    processes, remarks = _picked(recordings, numbers) if numbers else _newest(recordings)
    used = {window for process in processes for window in process}
    for number, recording in enumerate(recordings, 1):
        warnings += recording.doubts if len(numbers) < 2 and recording.first in used else []
        reason = say("belongs to recording {number}", number=number)
        skipped += [Notice(window.origin.path, reason) for window in recording.windows if window not in used]
    ranks, numbering = by_rank(processes)
    return Chosen(joined(ranks), [*warnings, *remarks, *numbering], skipped)


def _sorted_out(digests: Sequence[Digest]) -> tuple[list[Recording], list[Notice], list[Notice]]:
    windows, warnings, skipped = without_bystanders(list(map(Window, digests)))
    windows, copies = without_copies(windows)
    return recordings_of(processes_of(windows)), [*warnings, *copies], skipped


def _listed(number: int, recording: Recording) -> Listed:
    ranks = by_rank(recording.processes)[0]
    start_ns = int(recording.busy.starts[0]) if recording.busy else 0
    return Listed(
        number=number,
        time=datetime.fromtimestamp(start_ns // 10**9, UTC) if start_ns > EARLIEST_DATE_NS else None,
        ranks=list(ranks),
        steps=sorted(
            {
                step + shift
                for own in step_shifts(ranks).values()
                for each, shift in own
                for step in each.steps
            }
        ),
        files=sorted({window.origin.path for window in recording.windows}),
        doubts=[say("{file} {fault}", file=doubt.path, fault=doubt.message) for doubt in recording.doubts],
    )


def _picked(recordings: list[Recording], numbers: Sequence[int]) -> tuple[list[Process], list[Notice]]:
    if absent := [number for number in numbers if not 1 <= number <= len(recordings)]:
        raise ReportgenError(f"there is no recording {absent[0]}. The input holds:\n{_table(recordings)}")
    picked = [recordings[number - 1] for number in sorted(set(numbers))]
    for one, other in combinations(picked, 2):
        if contradiction := one.first.contradiction(other.first):
            raise ReportgenError(f"those recordings cannot be joined: {contradiction}")
    return [process for recording in picked for process in recording.processes], []


def _newest(recordings: list[Recording]) -> tuple[list[Process], list[Notice]]:
    """The newest of reruns. Where it holds only some ranks, older ones give the rest."""
    strays = [each for each in recordings if any(_is_stray(each, job) for job in recordings)]
    runs = [each for each in recordings if each not in strays]
    remarks = [
        Notice(
            window.origin.path,
            say("skipped: it records no rank, and is no further rank of the job beside it"),
        )
        for stray in strays
        for window in stray.windows
    ]
    if evidence := next(filter(None, (_unlike_reruns(*pair) for pair in combinations(runs, 2))), ""):
        raise ReportgenError(
            f"the input holds different jobs: {evidence}. Build each on its own: pick one with --recording N.\n"
            + _table(recordings)
        )
    newest, *older = runs
    processes, claimed = list(newest.processes), set(newest.claimed)
    for run in older:
        processes += [each for each in run.processes if each[0].origin.rank in run.claimed - claimed]
        claimed |= run.claimed
    numbers = [recordings.index(run) + 1 for run in runs]
    if len(processes) > len(newest.processes):
        message = say(
            "is of a later run than {path}, so waits between them mean nothing. "
            "Pick one run with --recording {newer} or --recording {older}",
            path=processes[-1][0].origin.path,
            newer=numbers[0],
            older=numbers[1],
        )
        remarks.append(Notice(newest.first.origin.path, message))
    elif older:
        message = say(
            "is of an earlier run: the input holds {count:,} recordings of this job, and the newest was built. "
            "--recording {older} builds the one before, and `reportgen list` shows them all",
            count=len(runs),
            older=numbers[1],
        )
        remarks.append(Notice(older[0].first.origin.path, message))
    return processes, remarks


def _is_stray(recording: Recording, job: Recording) -> bool:
    """Whether it records no rank, like a table that someone copied, and lies beside a job that does."""
    return bool(job.claimed) and not recording.claimed and not job.first.contradiction(recording.first)


def _unlike_reruns(newer: Recording, older: Recording) -> str:
    """Why these are not runs of one job, one after the other. A profiler that runs again writes to the same folder."""
    one, other = newer.first, older.first
    both = f"{one.origin.path} and {other.origin.path}"
    shared = newer.claimed & older.claimed
    if contradiction := one.contradiction(other):
        return contradiction
    if len(shared) > 1 and one.folder != other.folder and newer.steps & older.steps:
        return f"{one.folder or '.'} and {other.folder or '.'} each hold a recording of the same ranks"
    if newer.busy & older.busy:
        return f"{both} ran at the same time"
    if not shared and (newer.claimed or len(newer.processes) != len(older.processes)):
        return f"{both} ran at different times, on different ranks"
    is_telling = min(len(one.kernels), len(other.kernels)) >= FEWEST_KERNELS and newer.gap_ns(older) > HOUR_NS
    return (
        f"{both} ran different operators" if is_telling and one.shared_kernels(other) < LEAST_SHARED else ""
    )


def _table(recordings: list[Recording]) -> str:
    lines = [str(_listed(number, each)) for number, each in enumerate(recordings[:MOST_LISTED], 1)]
    return "\n".join(lines + ["… `reportgen list` shows them all"] * (len(recordings) > MOST_LISTED))
