"""Writes the portal's Markdown from the runs' entries.

Every page is the index.md of its folder, so a relative address holds with or without `use_directory_urls`.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from reportgen.messages import LANGUAGES, Language, speaking
from reportgen.portal import own_files, trends
from reportgen.portal.history import Point, history
from reportgen.portal.store import Portal
from reportgen.report import plan
from reportgen.report.templates import environment, templates_folder

EARLIER_CONFIGS = (
    "eeb102bc53f9643f11878fb533409b5106276e1b7af1c26c79f96ae20377f578",
    "4bd6148b3898c11a1a9d5a2543d13c99b2f3f105427f370468a740bf13c340aa",
)
"""The SHA-256 of each mkdocs.yml that earlier releases wrote. One that was never edited is brought up to date."""
LOOKALIKES = str.maketrans('<>&"\\{}', "\uff1c\uff1e\uff06\uff02\uff3c\uff5b\uff5d")  # their full-width forms


def write(portal: Portal) -> None:
    language = portal.language()
    if not portal.config.exists() or _is_unedited(portal.config.read_bytes()):
        portal.write(portal.config, _config(language))
    for name, content in _assets():
        portal.write(portal.docs / "assets" / name, content)
    with speaking(language):
        _write_pages(portal)


def _config(language: Language) -> bytes:
    with speaking(language):
        return _render("mkdocs.yml", language=language)


def _is_unedited(config: bytes) -> bool:
    return config in map(_config, LANGUAGES) or hashlib.sha256(config).hexdigest() in EARLIER_CONFIGS


def _write_pages(portal: Portal) -> None:
    entries = portal.entries()
    points = history(entries)
    jobs = defaultdict(list)
    for point in points:
        jobs[point.job].append(point)
        page = _render("run.md", point=point, previous=entries.get(point.previous_id or ""))
        portal.write(portal.runs / point.id / "index.md", page)
    for job, runs in jobs.items():
        portal.write(portal.docs / "jobs" / job / "index.md", _job_page(runs))
    portal.write(portal.docs / "index.md", _index(points, jobs))
    stale = [page for page in own_files.job_pages(portal.docs, "index.md") if page.parent.name not in jobs]
    own_files.remove(stale, portal.docs)


def _assets() -> Iterator[tuple[str, bytes]]:
    for file in (templates_folder() / "portal" / "assets").iterdir():
        yield file.name, file.read_bytes()
    # The function keeps Vega's names to itself, as a module would; but no module loads from file://.
    vega = (templates_folder() / "report" / "vega.js").read_bytes()
    yield "vega.js", b'(() => {"use strict";\n%b\n})();\n' % vega


def _index(points: Sequence[Point], jobs: Mapping[str, Sequence[Point]]) -> bytes:
    by_name = sorted(jobs.values(), key=lambda runs: runs[0].entry.name.casefold())
    return _render("index.md", points=points, jobs=by_name)


def _job_page(points: Sequence[Point]) -> bytes:
    rows = trends.rows(points)
    specs = {
        name: msgspec.json.encode(
            spec | {"datasets": spec.get("datasets", {}) | {"rows": rows}}, enc_hook=str
        ).decode()
        for name, spec in trends.specs().items()
    }
    return _render("job.md", points=points, specs=specs)


def _view(link: str) -> str:
    """The address, from a run's page, of one view of its report."""
    return "report/index.html#" + quote(link.removeprefix("#"), safe="?=&%,")


def _inert(title: str) -> str:
    """A title with no character that HTML or quoted YAML acts on.

    Escaping will not do: themes differ in whether they escape a title, and Material unescapes a heading's.
    """
    return "".join(each if each.isprintable() else " " for each in title).translate(LOOKALIKES)


def _render(template: str, **context: Any) -> bytes:
    shared = {
        "describe": trends.describe,
        "view": _view,
        "inert": _inert,
        "parts": trends.PARTS,
        "outcome": plan.outcome,
    }
    return environment().get_template(f"portal/{template}").render(shared, **context).encode() + b"\n"
