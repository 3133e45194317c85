"""Builds the site aside, then updates the served one a file at a time, so that it is never absent."""

import shutil
from filecmp import cmp
from pathlib import Path

import msgspec
from mkdocs.commands.build import build as mkdocs_build
from mkdocs.config import config_options, load_config
from mkdocs.exceptions import MkDocsException

from reportgen.errors import ReportgenError
from reportgen.portal import own_files
from reportgen.portal.entry import is_address
from reportgen.portal.own_files import files_in, is_generated_page
from reportgen.portal.store import Portal

REPORTS = "runs/*/report"
LIST, STAGED = ".reportgen-files.json", ".reportgen-staged"
"""Both lie in the site itself, which may be a link to a web root on another file system."""


def build(portal: Portal) -> None:
    built, site, staged = portal.scratch / "site", portal.site, portal.site / STAGED
    _run_mkdocs(portal, built)
    reports = [file.relative_to(portal.docs) for each in portal.docs.glob(REPORTS) for file in files_in(each)]
    pages = [file.relative_to(built) for file in files_in(built)]
    wanted, listed = {*reports, *pages}, _listed(site)
    _refuse_to_replace(site, built, {*pages} - listed)
    site.mkdir(exist_ok=True)
    staged.unlink(missing_ok=True)
    # Listed before they are written, so that a publisher that is killed leaves no file unlisted.
    portal.write(site / LIST, _encoded(listed | wanted), staged)
    for name in reports:
        _link(portal.docs / name, site / name, staged)
    # Runs before the jobs and the index that lead to them.
    for name in sorted(pages, key=lambda name: (len(name.parts) == 1, name.parts[0] != "runs")):
        portal.write(site / name, (built / name).read_bytes(), staged)
    own_files.remove([site / name for name in (listed | _recognised(site)) - wanted], site)
    portal.write(site / LIST, _encoded(wanted), staged)


def _listed(site: Path) -> set[Path]:
    """The files that we wrote there. A site of an earlier release has no list."""
    try:
        names = map(Path, msgspec.json.decode((site / LIST).read_bytes(), type=list[str]))
    except (FileNotFoundError, msgspec.MsgspecError, UnicodeDecodeError):
        return set()
    return {name for name in names if name.parts and not name.anchor and ".." not in name.parts}


def _encoded(names: set[Path]) -> bytes:
    return msgspec.json.encode(sorted(name.as_posix() for name in names))


def _recognised(site: Path) -> set[Path]:
    """The files of runs and jobs, which an earlier release or `mkdocs build` may have left unlisted."""
    runs = [
        run for run in site.glob("runs/*") if is_address(run.name) and is_generated_page(run / "index.html")
    ]
    files = [
        *own_files.job_pages(site, "index.html"),
        *(file for run in runs for file in own_files.run_files(run)),
    ]
    return {file.relative_to(site) for file in files}


def _refuse_to_replace(site: Path, built: Path, unlisted: set[Path]) -> None:
    """With no list, a site whose front page is ours was built as a whole by an earlier release or MkDocs."""
    if is_generated_page(site / "index.html"):
        return
    for name in sorted(unlisted):
        if (site / name).exists() and not cmp(site / name, built / name, shallow=False):
            raise ReportgenError(
                f"{site / name}: was not written by reportgen, and the site would replace it. "
                "The runs are stored. Move it away, or link the site to a folder of its own, and publish again"
            )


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
