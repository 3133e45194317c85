"""What the recorder is asked to do, and how far the job's processes are with it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

import msgspec

from reportgen.errors import ReportgenError
from reportgen.record import injected
from reportgen.record.injected.reportgen_recorder import VARIABLE
from reportgen.record.injected.reportgen_recorder.recorder import TORCH_IMPORTED

FULL_DISK_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Request:
    skip: int
    timed: int
    profiled: int
    stacks: bool = False
    step: str | None = None  # MODULE:FUNCTION

    def __post_init__(self) -> None:
        if self.step is not None and not re.fullmatch(r"[\w.-]+:[\w.]+", self.step):
            raise ReportgenError(f"--step: {self.step!r} is not MODULE:FUNCTION, such as serve:Engine.step")

    @property
    def steps(self) -> int:
        """One step warms the profiler up."""
        return self.skip + self.timed + 1 + self.profiled


class Status(msgspec.Struct, frozen=True):
    """What one process last reported."""

    state: Literal["stepping", "written", "ended-early", "failed", "profiles-itself"]
    steps: int
    rank: int = 0
    ranks_on_host: int = 1


@dataclass(frozen=True, kw_only=True)
class Progress:
    statuses: tuple[Status, ...] = ()
    imported_torch: bool = False
    has_traces: bool = False
    disk_is_full: bool = False

    @property
    def is_complete(self) -> bool:
        """Every process that steps has written its trace or failed to, and runs on."""
        stepped = [each for each in self.statuses if each.steps]
        expected = max((each.ranks_on_host for each in stepped), default=1)
        return len(stepped) >= expected and all(each.state in ("written", "failed") for each in stepped)


@dataclass(frozen=True)
class Recording:
    request: Request
    captures: Path
    progress_folder: Path  # among the captures, where ranks on other hosts can write too

    def environment(self) -> dict[str, str]:
        folders = {"captures": str(self.captures.resolve()), "progress": str(self.progress_folder.resolve())}
        paths = [str(Path(injected.__file__).parent), os.environ.get("PYTHONPATH")]
        return os.environ | {
            VARIABLE: msgspec.json.encode(vars(self.request) | folders).decode(),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        }

    def progress(self) -> Progress:
        statuses = []
        for file in self.progress_folder.glob("*.json"):
            with suppress(OSError, msgspec.MsgspecError):
                statuses.append(msgspec.json.decode(file.read_bytes(), type=Status))
        return Progress(
            statuses=tuple(statuses),
            imported_torch=(self.progress_folder / TORCH_IMPORTED).exists(),
            has_traces=any(self.captures.glob("rank*")),
            disk_is_full=self.captures.exists() and shutil.disk_usage(self.captures).free < FULL_DISK_BYTES,
        )


def captures_folder(given: Path | None, out: Path | None) -> Path:
    """With no report to build, several hosts may share one folder."""
    folder = given or Path("captures", datetime.now().strftime("%Y-%m-%d_%H-%M-%S"))
    if out and folder.resolve().is_relative_to(out.resolve()):
        raise ReportgenError(
            f"{folder}: lies inside {out}, which each report replaces. Name another --captures or -o"
        )
    if out and folder.exists() and any(folder.iterdir()):
        raise ReportgenError(f"{folder}: is not empty. Name a new or empty folder with --captures")
    return folder


@contextmanager
def recording(request: Request, captures: Path) -> Iterator[Recording]:
    """Leaves nothing behind but the traces."""
    made = [folder for folder in (captures, *captures.parents) if not folder.exists()]
    captures.mkdir(parents=True, exist_ok=True)
    progress_folder = Path(mkdtemp(prefix=".reportgen-", dir=captures))
    try:
        yield Recording(request, captures, progress_folder)
    finally:
        shutil.rmtree(progress_folder, ignore_errors=True)
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
