"""Packs pages, data, styles and scripts into one file that makes no request."""

import base64
import gzip
import hashlib
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import msgspec
import pandas as pd

from reportgen import spacing
from reportgen.messages import ENGLISH, LANGUAGES, Language, Message, speaking
from reportgen.model.run import Run
from reportgen.report import words
from reportgen.report.coverage import partial_ranks
from reportgen.report.page import Page
from reportgen.report.provenance import provenance
from reportgen.report.script import phrases, script
from reportgen.report.templates import environment, templates_folder


def bundle(run: Run, pages: Sequence[Page], language: Language) -> str:
    folder = templates_folder() / "report"
    shared = {"run": run, "terms": words.TERMS, "hardware": words.HARDWARE[run.info.platform]}
    shared |= {
        "level": words.LEVELS[run.layout.level],
        "severities": words.SEVERITIES,
        "provenance": provenance(run),
        "partial_ranks": partial_ranks(run),
        "version": version("reportgen"),
    }
    scripts = [(folder / "vega.js").read_text(encoding="utf-8"), script()]
    with ThreadPoolExecutor(1) as beside:  # zlib lets Python run on
        payloads = {page.id: beside.submit(_packed, _payload(page)) for page in pages}
        bodies = {each: _body(pages, shared, each) for each in LANGUAGES}
    return (
        environment()
        .get_template("report/index.html")
        .render(
            shared,
            language=language,
            bodies=bodies,
            payloads={name: payload.result() for name, payload in payloads.items()},
            blobs={
                name: base64.b64encode(data).decode() for page in pages for name, data in page.blobs.items()
            },
            phrases=phrases(),
            style="".join(file.read_text(encoding="utf-8") for file in sorted((folder / "css").iterdir())),
            scripts=scripts,
            script_hashes=[base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts],
        )
    )


def _body(pages: Sequence[Page], shared: dict[str, Any], language: Language) -> str:
    jinja = environment()
    with speaking(language):
        texts = [
            jinja.get_template(f"report/pages/{page.id}.html").render(shared, **page.context)
            for page in pages
        ]
        body = jinja.get_template("report/body.html").render(
            shared, language=language, pages=list(zip(pages, texts, strict=True))
        )
    return body if language == ENGLISH else spacing.join_sentences(body)


def _payload(page: Page) -> bytes:
    payload = {
        "data": {name: _columns(table) for name, table in page.data.items()},
        "charts": page.charts,
        "extra": page.extra,
    }
    return msgspec.json.encode(payload, enc_hook=_in_all_languages)


def _packed(payload: bytes) -> str:
    return base64.b64encode(gzip.compress(payload, 6, mtime=0)).decode()


def _in_all_languages(message: Message) -> dict[str, dict[Language, str]]:
    """The data is embedded once, and the script picks the language of each message within it."""
    return {"$message": {language: message.to(language) for language in LANGUAGES}}


def _columns(table: pd.DataFrame) -> dict[Hashable, Any]:
    columns: dict[Hashable, Any] = {name: _values(values) for name, values in table.items()}
    if "start_us" in table and "length_us" in table:
        # The gaps between spans have far fewer digits than their starts.
        ends_us = (table["start_us"] + table["length_us"]).shift(fill_value=0)
        columns["start_us"] = {"gaps": _values((table["start_us"] - ends_us).rename("gap_us"))}
    return columns


def _values(column: "pd.Series[Any]") -> list[Any] | dict[str, list[Any]]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        used = column.cat.remove_unused_categories().cat
        return {"labels": used.categories.tolist(), "codes": used.codes.tolist()}
    if pd.api.types.is_float_dtype(column):
        # Nanoseconds are the finest that any profiler records; JSON writes NaN as null.
        digits = 3 if str(column.name).endswith("_us") else 5
        values: list[Any] = column.to_numpy(float, na_value=float("nan")).round(digits).tolist()
    else:
        values = (column.astype(object).where(column.notna(), None) if column.hasnans else column).tolist()
    return values
