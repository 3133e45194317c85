"""Writes the manual's reference of saved tables from their declarations: `python site/reference.py`."""

from pathlib import Path

from reportgen.model.tables import results
from reportgen.model.tables.table import Table

PAGE = Path(__file__).parent / "docs" / "tables.md"
TYPES = {
    "int64": "integer",
    "Int64": "integer or null",
    "float64": "number",
    "bool": "boolean",
    "object": "list",
}
INTRODUCTION = """<!-- Made by site/reference.py. Edit reportgen/model/tables/results.py. -->
# Saved tables

These are the tables of a [saved run](saved-runs.md). One with no rows is left out. Unknown is null, never 0. A column's
name ends in its unit. `start_us` and `end_us` lie on one axis for the whole job, with [clocks aligned](matching.md).
"""


def reference() -> str:
    return "\n".join([INTRODUCTION, *map(_section, results.ALL.values())])


def _section(table: Table) -> str:
    rows = "".join(
        f"| `{name}` | {TYPES.get(column.dtype, 'text')} | {column.meaning} |\n"
        for name, column in table.columns.items()
    )
    return f"## {table.name}\n\nA row for each {table.row}.\n\n| Column | Type | Meaning |\n|---|---|---|\n{rows}"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
