"""An output folder that changes as a whole or not at all, and only where we wrote it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from reportgen.errors import ReportgenError
from reportgen.store import saved

FOLDERS = ("tables", "placements")
REPORT_ENTRIES = (*FOLDERS, "summary.json", "summary.md", "comparison.md", "index.html")
GENERATOR_TAG = b'<meta name="generator" content="reportgen'
SCRATCH_PREFIX = ".reportgen-"
DESKTOP_LITTER = (".DS_Store", "._", "Thumbs.db", "desktop.ini")


def check_replaceable(out: Path, baseline: Path | None = None) -> None:
    """Refuses an output that holds anything but an earlier report, or that is the baseline."""
    if not out.exists():
        if out.suffix.lower() == ".html":
            raise ReportgenError(f"{out}: -o names a folder, and the report is the index.html in it")
        return
    if not out.is_dir():
        raise ReportgenError(f"{out}: is a file. Name a folder for the report with -o")
    if baseline and (stored := saved.saved_run_at(baseline)) and stored.samefile(out):
        raise ReportgenError(
            f"{out}: is the baseline, which the report would replace. Name another folder with -o"
        )
    own = saved.files_of(out) | ({"index.html"} if is_report(out / "index.html") else set())
    entries = [entry for entry in out.iterdir() if not (own and entry.name in FOLDERS and entry.is_dir())]
    entries += [file for name in FOLDERS for file in out.glob(f"{name}/*")]
    names = {
        entry.relative_to(out).as_posix()
        for entry in entries
        if not entry.name.startswith((SCRATCH_PREFIX, *DESKTOP_LITTER))
    }
    if foreign := names - own:
        raise ReportgenError(
            f"{out}: holds {min(foreign)}, which is not part of a report. Name a new or empty folder with -o"
        )


def is_report(page: Path) -> bool:
    with suppress(OSError), page.open("rb") as file:
        return GENERATOR_TAG in file.read(4096)
    return False


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Gives an empty folder whose contents replace those of `out` once the block has succeeded."""
    created = [folder for folder in (out, *out.parents) if not folder.exists()]
    scratch = None
    try:
        # Staging inside `out` keeps the renames on one file system, even when `out` is a mount point.
        out.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=out))
        staged, earlier = scratch / "new", scratch / "earlier"
        staged.mkdir()
        earlier.mkdir()
        yield staged
        with _one_build_at_a_time(out):
            check_replaceable(out)
            _swap(out, staged, earlier)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise ReportgenError(f"{out}: cannot write the report: {cause}. Nothing there was changed") from error
    finally:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        for folder in created:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def _one_build_at_a_time(out: Path) -> Iterator[None]:
    lock = out / f"{SCRATCH_PREFIX}lock"
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


def _swap(out: Path, staged: Path, earlier: Path) -> None:
    moves = [(out / name, earlier / name) for name in reversed(REPORT_ENTRIES) if (out / name).exists()]
    moves += [(staged / name, out / name) for name in REPORT_ENTRIES if (staged / name).exists()]
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if not source.exists():
                target.rename(source)
        raise
