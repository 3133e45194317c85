"""An output folder that changes as a whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reportgen.errors import ReportgenError

REPORT_ENTRIES = ("tables", "summary.json", "comparison.md", "placements", "index.html")
GENERATOR_TAG = b'<meta name="generator" content="reportgen'
SCRATCH_PREFIX = ".reportgen-"
OWN_FILES = {"tables": ".parquet", "placements": ".json"}
DESKTOP_LITTER = (".DS_Store", "._", "Thumbs.db", "desktop.ini")


def check_replaceable(out: Path) -> None:
    """Refuses an output that holds anything but an earlier report."""
    if not out.exists():
        if out.suffix.lower() == ".html":
            raise ReportgenError(f"{out}: -o names a folder, and the report is the index.html in it")
        return
    if not out.is_dir():
        raise ReportgenError(f"{out}: is a file. Name a folder for the report with -o")
    entries = list(out.iterdir())
    if _holds_report(out):
        entries = [entry for entry in entries if entry.name not in REPORT_ENTRIES]
        entries += [
            file for name, own in OWN_FILES.items() for file in out.glob(f"{name}/*") if file.suffix != own
        ]
    if foreign := [
        entry for entry in entries if not entry.name.startswith((SCRATCH_PREFIX, *DESKTOP_LITTER))
    ]:
        raise ReportgenError(
            f"{out}: holds {min(foreign).relative_to(out)}, which is not part of a report. "
            "Name a new or empty folder with -o"
        )


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Gives an empty folder whose contents replace those of `out` once the block has succeeded."""
    check_replaceable(out)
    created = [folder for folder in (out, *out.parents) if not folder.exists()]
    try:
        # Staging inside `out` keeps the renames on one file system, even when `out` is a mount point.
        out.mkdir(parents=True, exist_ok=True)
        staged, earlier = (Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=out)) for _ in range(2))
        yield staged
        _swap(out, staged, earlier)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise ReportgenError(f"{out}: cannot write the report: {cause}. Nothing there was changed") from error
    finally:
        for scratch in out.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(scratch, ignore_errors=True)
        for folder in created:
            with suppress(OSError):
                folder.rmdir()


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


def _holds_report(folder: Path) -> bool:
    with suppress(OSError), (folder / "index.html").open("rb") as page:
        return GENERATOR_TAG in page.read(4096)
    return False
