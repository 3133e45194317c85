"""What a build gave, in a form that two builds can be compared by."""

import json
from pathlib import Path

import pandas as pd


class Outcome:
    def __init__(self, result, out):
        assert result.status == 0, result.err
        self.out, self.err = Path(out).absolute(), result.err
        self.summary = json.loads((self.out / "summary.json").read_text(encoding="utf-8"))
        self.ranks = self.summary["run"]["ranks"]
        self.warnings = [f"{each['path']}: {each['message']}" for each in self.summary["warnings"]]
        self.tables = {
            name: pd.read_parquet(self.out / f"tables/{name}.parquet") for name in self.summary["tables"]
        }

    def assert_same_as(self, other):
        """The same figures, findings and warnings. Only names and paths may differ."""
        for key in ("layout", "findings", "warnings"):
            assert self.summary[key] == other.summary[key], key
        assert self.summary["run"] | {"name": ""} == other.summary["run"] | {"name": ""}
        assert self.tables.keys() == other.tables.keys()
        for name, table in self.tables.items():
            pd.testing.assert_frame_equal(table, other.tables[name], obj=name)

    def assert_warns(self, *words):
        """One warning holds all the words, and the terminal showed it too."""
        found = [warning for warning in self.warnings if all(word in warning for word in words)]
        assert found, self.warnings
        assert found[0].partition(": ")[2] in self.err
