import runpy
from pathlib import Path

import pandas as pd
import pytest

from reportgen.compare import compare
from reportgen.model.run import Finding
from reportgen.model.settings import Thresholds
from reportgen.model.tables import results
from reportgen.model.tables.table import by_name


def test_saved_tables_have_their_declared_columns_and_types(demo_run, built):
    for run in (
        compare(demo_run, demo_run, Thresholds()),
        built("ascend/four-rank"),
        built("kineto/gloo-no-fault"),
    ):
        for name, rows in run.tables.items():
            assert {column: str(dtype) for column, dtype in rows.dtypes.items()} == results.ALL[
                name
            ].dtypes, name


def test_a_table_cannot_be_declared_or_given_twice():
    with pytest.raises(ValueError, match="twice"):
        results.ALL.declare("breakdown", "row")
    with pytest.raises(ValueError, match="twice"):
        by_name({results.MEMORY: pd.DataFrame()}, {results.MEMORY: pd.DataFrame()})


def test_a_finding_of_a_later_release_still_states_its_worth():
    assert (
        str(Finding(kind="unheard-of", severity="high", saving_us=2000, title="", link="").worth())
        == "saves 2 ms"
    )


def test_the_manual_holds_todays_reference():
    script = runpy.run_path(str(Path(__file__).parents[2] / "site" / "reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "run `make format`"
