"""The digests' tables, with the rows of all ranks in each."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from reportgen.assemble.groups import own_group_ids
from reportgen.model.digest import Digest, unpack
from reportgen.model.tables import digested
from reportgen.model.tables.table import Tables


def stacked(digests: Mapping[int, Digest]) -> Tables:
    """Every table, with the rows of all ranks under a `rank` column."""
    tables, own_ids = {}, own_group_ids(digests)
    for table in digested.ALL.values():
        rows, counts = unpack(digests.values(), table)
        rows.insert(0, "rank", np.repeat(np.array(list(digests), np.int64), counts))
        tables[table] = _with_own_groups(rows, own_ids) if own_ids and "group" in rows else rows
    return tables


def _with_own_groups(table: pd.DataFrame, own_ids: Mapping[tuple[int, str], str]) -> pd.DataFrame:
    own = pd.Series(own_ids).reindex(pd.MultiIndex.from_frame(table[["rank", "group"]]))
    return table.assign(group=own.set_axis(table.index).fillna(table["group"]))
