"""The report's JavaScript, as one module, and the phrases that it asks the page for."""

import json
import re
from functools import cache

from reportgen.messages import LANGUAGES, catalogue, speaking
from reportgen.report.templates import templates_folder

IMPORT = re.compile(r'^import [^;]+ from "\./([\w-]+\.js)";\n', re.MULTILINE)
LITERAL = r'("(?:[^"\\\n]|\\.)*")'
SAY, SAY_PLURAL = re.compile(rf"\bsay\(\s*{LITERAL}"), re.compile(rf"\bsayPlural\(\s*{LITERAL},\s*{LITERAL}")


@cache
def script() -> str:
    return _joined_modules("main.js", set())


def _joined_modules(name: str, joined: set[str]) -> str:
    """A module after all that it imports, in one scope. So top-level names are unique across modules."""
    if name in joined:
        return ""
    joined.add(name)
    text = (templates_folder() / "report" / "js" / name).read_text(encoding="utf-8")
    imported = "".join(_joined_modules(each, joined) for each in IMPORT.findall(text))
    return imported + re.sub(r"^export ", "", IMPORT.sub("", text), flags=re.MULTILINE)


def phrases() -> dict[str, dict[str, str]]:
    """By language, the translation of each English template in the script."""
    found: dict[str, dict[str, str]] = {}
    for language in LANGUAGES:
        with speaking(language):
            words = catalogue()
        own = {template: words.gettext(template) for template in map(json.loads, SAY.findall(script()))}
        for one, many in (map(json.loads, forms) for forms in SAY_PLURAL.findall(script())):
            own |= {one: words.ngettext(one, many, 1), many: words.ngettext(one, many, 2)}
        found[language] = {template: text for template, text in own.items() if text != template}
    return found
