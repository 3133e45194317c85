"""Groups gives what pandas' groupby does."""

import numpy as np
import pandas as pd
import pytest

from reportgen.grouping import Groups


@pytest.mark.parametrize("seed", range(12))
def test_groups_agree_with_a_groupby(seed):
    random = np.random.default_rng(seed)
    count, scale = seed * 7, 10**18 if seed % 2 else 1  # three wide keys do not fit one integer
    keys = {name: random.integers(-1, 2, count) * scale for name in "abc"}
    values = random.integers(0, 9, count).astype(float)
    expected, groups = pd.Series(values).groupby(list(keys.values())), Groups(*keys.values())

    assert groups.of_row.tolist() == expected.ngroup().tolist()
    assert groups.sizes.tolist() == expected.size().tolist()
    assert values[groups.firsts].tolist() == expected.first().tolist()
    assert groups.sums(values).tolist() == expected.sum().tolist()
    assert groups.medians(values).tolist() == expected.median().tolist()
    longest = [
        row for _, own in expected for row in own.sort_values(ascending=False, kind="stable").index[:2]
    ]
    assert groups.largest(values, 2).tolist() == longest
