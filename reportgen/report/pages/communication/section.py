"""What the parts of the communication page share."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from reportgen.messages import say, verbatim
from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report.scope import Steps
from reportgen.report.words import Swatch

UNNAMED = "unnamed"
UNKNOWN = "unknown"
NO_NAME = {UNNAMED: say("unnamed"), UNKNOWN: say("unknown")}
"""What is shown for the keys that stand where the capture gives no name."""
TRANSPORTS = {
    "HCCS": Swatch(verbatim("HCCS"), "var(--kind-1)", say("Between devices of one host.")),
    "RDMA": Swatch(verbatim("RDMA"), "var(--kind-2)", say("Between hosts.")),
    "PCIE": Swatch(verbatim("PCIE"), "var(--kind-3)", say("Between devices of one host, over the bus.")),
    "SIO": Swatch(verbatim("SIO"), "var(--heat-2)", say("Between the dies of one package.")),
    "SDMA": Swatch(
        verbatim("SDMA"), "var(--muted)", say("Within a host, over a link that the profiler does not name.")
    ),
}


def named(run: Run, table: pd.DataFrame) -> pd.DataFrame:
    """The table with a `group` and its `role` on every row."""
    groups = run[results.GROUPS]
    roles = table["group"].map(groups.set_index("group")["role"]).astype("str")
    return table.assign(group=table["group"].fillna(UNNAMED), role=roles.fillna(UNNAMED))


def shown(keys: "pd.Series[Any]") -> "pd.Series[Any]":
    return keys.astype("category").cat.rename_categories(NO_NAME)


def with_role_names(table: pd.DataFrame) -> pd.DataFrame:
    """`role` is a key in links, so it stays the same in every language. Readers see `role_name`."""
    return table.assign(role_name=shown(table["role"])) if "role" in table else table


def per_step(steps: Steps, table: pd.DataFrame, keys: Sequence[str], sums: Sequence[str]) -> pd.DataFrame:
    """Sums by key for each step on offer, and their mean over all steps."""
    grouped = table.groupby(["step", *keys], as_index=False, dropna=False)[list(sums)].sum(min_count=1)
    mean = grouped.groupby(list(keys), dropna=False)[list(sums)].sum(min_count=1) / max(
        len(steps.captured), 1
    )
    return steps.with_mean(grouped, mean.reset_index())


def gb_per_s(table: pd.DataFrame) -> "pd.Series[float]":
    return table["bytes"] / table["transit_us"].where(table["transit_us"] > 0) / 1e3
