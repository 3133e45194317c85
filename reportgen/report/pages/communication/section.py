"""What the parts of the communication page share."""

from collections.abc import Sequence

import pandas as pd

from reportgen.model.run import Run
from reportgen.model.tables import results
from reportgen.report.scope import Steps
from reportgen.report.words import Swatch

UNNAMED = "unnamed"
TRANSPORTS = {
    "HCCS": Swatch("HCCS", "var(--kind-1)", "Between devices of one host."),
    "RDMA": Swatch("RDMA", "var(--kind-2)", "Between hosts."),
    "PCIE": Swatch("PCIE", "var(--kind-3)", "Between devices of one host, over the bus."),
    "SIO": Swatch("SIO", "var(--heat-2)", "Between the dies of one package."),
    "SDMA": Swatch("SDMA", "var(--muted)", "Within a host, over a link that the profiler does not name."),
}


def named(run: Run, table: pd.DataFrame) -> pd.DataFrame:
    """The table with a `group` and its `role` on every row."""
    groups = run[results.GROUPS]
    roles = table["group"].map(groups.set_index("group")["role"]).astype("str")
    return table.assign(group=table["group"].fillna(UNNAMED), role=roles.fillna(UNNAMED))


def per_step(steps: Steps, table: pd.DataFrame, keys: Sequence[str], sums: Sequence[str]) -> pd.DataFrame:
    """Sums by key for each step on offer, and their mean over all steps."""
    grouped = table.groupby(["step", *keys], as_index=False, dropna=False)[list(sums)].sum(min_count=1)
    mean = grouped.groupby(list(keys), dropna=False)[list(sums)].sum(min_count=1) / max(
        len(steps.captured), 1
    )
    return steps.with_mean(grouped, mean.reset_index())


def gb_per_s(table: pd.DataFrame) -> "pd.Series[float]":
    return table["bytes"] / table["transit_us"].where(table["transit_us"] > 0) / 1e3
