"""How long a rank's host spends in which op."""

import numpy as np
import pandas as pd

from reportgen.arrays import enclosing
from reportgen.model.capture import UNMARKED_STEP, Capture, spans_of, steps_of
from reportgen.model.tables import digested

MOST_HOST_OPS = 200


def host_times(capture: Capture) -> pd.DataFrame:
    """The costliest host ops of each step, each with the op that its longest call lies `within`."""
    ops = capture.host_ops
    if ops.empty:
        return digested.HOST_TIMES.empty()
    marks = capture.step_marks.sort_values("start_ns")
    (starts, ends), names = spans_of(ops), pd.Categorical(ops["name"])
    numbers = steps_of(marks) if len(marks) else np.array([UNMARKED_STEP])
    places = np.searchsorted(spans_of(marks)[0], starts, side="right").clip(min=1) - 1
    calls = pd.DataFrame({"place": places, "code": names.codes, "total_us": (ends - starts) / 1e3})
    calls = calls[names.codes >= 0]
    costliest = calls.groupby("code")["total_us"].sum().nlargest(MOST_HOST_OPS).index
    totals = calls[calls["code"].isin(costliest)].groupby(["place", "code"], as_index=False).sum()
    totals = totals[totals["total_us"] != 0]
    codes = totals["code"].to_numpy()
    longest = pd.Series(ends - starts).groupby(names.codes).idxmax().reindex(codes).to_numpy()
    around = np.append(names.codes, -1)[enclosing(ops["thread"], starts, ends)[longest]]
    return digested.HOST_TIMES.table(
        {
            "step": numbers[totals["place"]],
            "name": names.categories[codes],
            "within": names.categories.take(around, fill_value=np.nan),
            "total_us": totals["total_us"].to_numpy(),
        }
    )
