"""Puts the templates, Vega's JavaScript and the compiled catalogues into the wheel."""

import runpy
from pathlib import Path
from typing import Any

import vl_convert
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class TemplatesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        templates = Path(self.root, "templates")
        bundle = vl_convert.javascript_bundle()
        (templates / "report" / "vega.js").write_text(bundle, encoding="utf-8")
        catalogues = runpy.run_path(str(Path(self.root, "catalogues.py")))["compile_all"]()
        build_data["artifacts"] += [path.relative_to(self.root).as_posix() for path in catalogues]
        # An editable install reads the templates from the checkout.
        if version != "editable":
            build_data["force_include"][str(templates)] = "reportgen/templates"
