"""Builds the site aside, then updates the served one a file at a time, so that it is never absent."""

import shutil
from pathlib import Path

from mkdocs.commands.build import build as mkdocs_build
from mkdocs.config import config_options, load_config
from mkdocs.exceptions import MkDocsException

from reportgen.errors import ReportgenError
from reportgen.portal.store import Portal

REPORTS = "runs/*/report"


def build(portal: Portal) -> None:
    built = portal.scratch / "site"
    _run_mkdocs(portal, built)
    reports = [file.relative_to(portal.docs) for each in portal.docs.glob(REPORTS) for file in _files(each)]
    pages = [file.relative_to(built) for file in _files(built)]
    for name in reports:
        _link(portal.docs / name, portal.site / name, portal.scratch / "link")
    # Runs before the jobs and the index that lead to them.
    for name in sorted(pages, key=lambda name: (len(name.parts) == 1, name.parts[0] != "runs")):
        portal.write(portal.site / name, (built / name).read_bytes())
    _prune(portal.site, {portal.site / name for name in (*reports, *pages)})


def _run_mkdocs(portal: Portal, out: Path) -> None:
    """Builds all but the reports, which MkDocs would copy anew each time."""
    try:
        config = load_config(str(portal.config), site_dir=str(out.resolve()))
        reports = config_options.PathSpec().run_validation(f"/{REPORTS}/")
        config.exclude_docs = config.exclude_docs + reports if config.exclude_docs else reports
        config.plugins.on_startup(command="build", dirty=False)
        try:
            mkdocs_build(config)
        finally:
            config.plugins.on_shutdown()
    except MkDocsException as error:
        raise ReportgenError(f"{portal.config}: the runs are stored, but MkDocs failed: {error}") from error


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _link(source: Path, target: Path, staged: Path) -> None:
    if target.exists() and _stamp(target) == _stamp(source):
        return
    try:
        staged.hardlink_to(source)
    except OSError:
        shutil.copy2(source, staged)
    target.parent.mkdir(parents=True, exist_ok=True)
    staged.replace(target)


def _stamp(path: Path) -> tuple[int, float]:
    status = path.stat()
    return status.st_size, status.st_mtime


def _prune(site: Path, wanted: set[Path]) -> None:
    """Like MkDocs, this spares hidden files at the top, such as a checkout's .git."""
    for path in sorted(site.rglob("*"), reverse=True):
        if path in wanted or path.relative_to(site).parts[0].startswith("."):
            continue
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        elif not any(path.iterdir()):
            path.rmdir()
