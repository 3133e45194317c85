"""Packs pages, data, styles and scripts into one file that makes no request."""

import base64
import gzip
import hashlib
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec
import pandas as pd

from reportgen.model.run import Run
from reportgen.report import words
from reportgen.report.coverage import partial_ranks
from reportgen.report.page import Page
from reportgen.report.provenance import provenance
from reportgen.report.templates import environment, templates_folder

IMPORT = re.compile(r'^import [^;]+ from "\./([\w-]+\.js)";\n', re.MULTILINE)


def bundle(run: Run, pages: Sequence[Page]) -> str:
    jinja, folder = environment(), templates_folder() / "report"
    shared = {"run": run, "terms": words.TERMS, "hardware": words.HARDWARE[run.info.platform]}
    shared["provenance"] = provenance(run)
    bodies = [
        jinja.get_template(f"report/pages/{page.id}.html").render(shared, **page.context) for page in pages
    ]
    scripts = [(folder / "vega.js").read_text(encoding="utf-8"), _joined_modules("main.js", set())]
    return jinja.get_template("report/index.html").render(
        shared,
        pages=list(zip(pages, bodies, map(_payload, pages), strict=True)),
        style="".join(file.read_text(encoding="utf-8") for file in sorted((folder / "css").iterdir())),
        scripts=scripts,
        script_hashes=[base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts],
        partial_ranks=partial_ranks(run),
        version=version("reportgen"),
    )


def _joined_modules(name: str, joined: set[str]) -> str:
    """A module after all that it imports, in one scope. So top-level names are unique across modules."""
    if name in joined:
        return ""
    joined.add(name)
    text = (templates_folder() / "report" / "js" / name).read_text(encoding="utf-8")
    imported = "".join(_joined_modules(each, joined) for each in IMPORT.findall(text))
    return imported + re.sub(r"^export ", "", IMPORT.sub("", text), flags=re.MULTILINE)


def _payload(page: Page) -> str:
    payload = {
        "data": {
            name: {column: _values(values) for column, values in table.items()}
            for name, table in page.data.items()
        },
        "charts": page.charts,
        "extra": page.extra,
    }
    return base64.b64encode(gzip.compress(msgspec.json.encode(payload), 6, mtime=0)).decode()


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
