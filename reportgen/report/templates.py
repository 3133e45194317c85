"""Finds the templates, and gives them their filters."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from reportgen import spacing, units
from reportgen.messages import capitalized, catalogue, listed, sentences, verbatim, with_marked_values
from reportgen.model.names import name_ranks, name_steps
from reportgen.model.run import Finding
from reportgen.report import markdown, precompiled


def templates_folder() -> Path:
    """Inside the package in an installed wheel; beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / "templates" if (package / "templates").is_dir() else package.parent / "templates"


def _spaced(translate: Any) -> Callable[..., Markup]:
    @jinja2.pass_context
    def spaced(*arguments: object, **values: object) -> Markup:
        return Markup(spacing.space_values(escape(translate(*arguments, **values))))

    return spaced


@cache
def environment() -> jinja2.Environment:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(templates_folder()),
        bytecode_cache=precompiled.Templates(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.i18n"],
    )
    jinja.install_gettext_callables(  # type: ignore[attr-defined]  # the extension adds it
        lambda template: with_marked_values(catalogue().gettext(template)),
        lambda one, many, count: with_marked_values(catalogue().ngettext(one, many, count)),
        newstyle=True,
        pgettext=lambda context, template: with_marked_values(catalogue().pgettext(context, template)),
    )
    for name in ("gettext", "ngettext", "pgettext"):
        jinja.globals[name] = _spaced(jinja.globals[name])
    jinja.policies["ext.i18n.trimmed"] = True
    jinja.policies["json.dumps_kwargs"] = {"default": str, "ensure_ascii": False}
    jinja.filters.update(
        duration=units.duration,
        size=units.size,
        percent=units.percent,
        worth=Finding.worth_message,
        name_ranks=name_ranks,
        name_steps=name_steps,
        sentence=lambda text: capitalized(verbatim(text)),
        listed=listed,
        sentences=lambda parts: sentences(*parts),
        number="{:,}".format,
        fenced=lambda code: Markup(markdown.fenced(code)),
        md=lambda text: Markup(markdown.escape(text)),
    )
    return jinja
