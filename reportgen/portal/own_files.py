"""Which files in a portal and its site are ours. No others are replaced or removed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from reportgen.portal.entry import is_address
from reportgen.store.folder import DESKTOP_LITTER

PAGE_MARK = b'assets/portal.css">'
"""Every page that any release has generated links this style sheet, as Markdown and as HTML."""
IN_A_RUN = re.compile(
    r"entry\.json|index\.(md|html)|report/(index\.html|summary\.json|tables/\w+\.parquet)",
)


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def is_generated_page(page: Path) -> bool:
    return page.is_file() and PAGE_MARK in page.read_bytes()


def job_pages(root: Path, name: str) -> list[Path]:
    """The generated pages of jobs, in the portal's docs or in its site."""
    pages = root.glob(f"jobs/*/{name}")
    return [page for page in pages if is_address(page.parent.name) and is_generated_page(page)]


def run_files(run: Path) -> list[Path]:
    """What we keep in a run's folder, in the portal's docs or in its site."""
    return [file for file in files_in(run) if IN_A_RUN.fullmatch(file.relative_to(run).as_posix())]


def foreign_files(run: Path) -> list[Path]:
    others = {*files_in(run)} - {*run_files(run)}
    return sorted(file for file in others if not file.name.startswith(DESKTOP_LITTER))


def remove(files: Iterable[Path], root: Path) -> None:
    """Also removes the folders below `root` that this leaves empty."""
    for file in files:
        file.unlink(missing_ok=True)
        with suppress(OSError):
            for folder in file.relative_to(root).parents[:-1]:
                (root / folder).rmdir()
