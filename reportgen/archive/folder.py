"""An output folder that changes as a whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reportgen.errors import ReportgenError

REPORT_ENTRIES = ("tables", "summary.json", "comparison.md", "placements", "index.html")
GENERATOR_TAG = b'<meta name="generator" content="reportgen'
SCRATCH_PREFIX = ".reportgen-"


def check_replaceable(out: Path) -> None:
    """Refuses an output that holds anything but an earlier report."""
    if not out.exists():
        return
    if not out.is_dir():
        raise ReportgenError(f"{out}: is a file. Name a folder for the report with -o")
    names = {entry.name for entry in out.iterdir() if not entry.name.startswith(SCRATCH_PREFIX)}
    foreign = sorted(names - {*REPORT_ENTRIES} if _holds_report(out) else names)
    if foreign:
        raise ReportgenError(
            f"{out}: holds {foreign[0]}, which is not part of a report. Name a new or empty folder with -o"
        )


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Gives an empty folder whose contents replace those of `out` once the block has succeeded."""
    check_replaceable(out)
    is_new = not out.exists()
    try:
        # Staging inside `out` keeps the renames on one file system, even when `out` is a mount point.
        out.mkdir(parents=True, exist_ok=True)
        staged, earlier = (Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=out)) for _ in range(2))
        yield staged
        _swap(out, staged, earlier)
    except OSError as error:
        raise ReportgenError(f"{out}: cannot write the report: {error.strerror or error}") from error
    finally:
        for scratch in out.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(scratch, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                out.rmdir()


def _swap(out: Path, staged: Path, earlier: Path) -> None:
    moves = [(out / name, earlier / name) for name in reversed(REPORT_ENTRIES) if (out / name).exists()]
    moves += [(staged / name, out / name) for name in REPORT_ENTRIES if (staged / name).exists()]
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise


def _holds_report(folder: Path) -> bool:
    with suppress(OSError), (folder / "index.html").open("rb") as page:
        return GENERATOR_TAG in page.read(4096)
    return False
