"""Keeps the catalogues in step with the source: `python catalogues.py` updates each, and compiles it."""

from pathlib import Path

from babel.messages import Catalog, mofile, pofile
from babel.messages.extract import extract_from_dir
from babel.messages.frontend import parse_keywords, parse_mapping_cfg

ROOT = Path(__file__).parent
FILES = sorted(ROOT.glob("reportgen/locale/*/LC_MESSAGES/reportgen.po"))
KEYWORDS = [
    "say",
    "say_plural:1,2",
    "say_as:1c,2",
    "sayPlural:1,2",
    "_",
    "gettext",
    "ngettext:1,2",
    "pgettext:1c,2",
]


def extracted() -> Catalog:
    """Every message of the code, the templates and the scripts."""
    with (ROOT / "babel.cfg").open() as file:
        methods, options = parse_mapping_cfg(file)
    catalog = Catalog()
    for folder in ("reportgen", "templates"):
        found = extract_from_dir(
            ROOT,
            methods,
            options,
            parse_keywords(KEYWORDS),
            directory_filter=lambda path, top=folder: Path(path).is_relative_to(ROOT / top),
        )
        for path, _, message, _, context in found:
            catalog.add(message, locations=[(path, None)], context=context)
    return catalog


def read(path: Path) -> Catalog:
    with path.open("rb") as file:
        return pofile.read_po(file)


def write(path: Path, catalog: Catalog) -> None:
    with path.open("wb") as file:
        pofile.write_po(file, catalog, width=0, sort_output=True, ignore_obsolete=True, include_lineno=False)


def update() -> None:
    source = extracted()
    for path in FILES:
        catalog = read(path)
        catalog.last_translator = catalog.language_team = catalog.msgid_bugs_address = "the reportgen project"
        catalog.revision_date = catalog.creation_date
        catalog.update(source, no_fuzzy_matching=True, update_creation_date=False)
        write(path, catalog)


def compile_all() -> list[Path]:
    for path in FILES:
        with path.with_suffix(".mo").open("wb") as file:
            mofile.write_mo(file, read(path))
    return [path.with_suffix(".mo") for path in FILES]


if __name__ == "__main__":
    update()
    compile_all()
