"""Which steps count."""

import pandas as pd

from reportgen.model.steps import counted, rows_within, standings


def test_a_training_step_counts_unless_it_is_set_aside():
    assert standings([3, 4], [3], {}, None) == {3: "set-aside", 4: "counted"}


def test_a_serving_step_counts_only_in_its_phase():
    found = standings([0, 1, 2], [2], {0: "prefill", 1: "decode", 2: "decode"}, "decode")
    assert found == {0: "other-phase", 1: "counted", 2: "set-aside"}
    assert counted(found) == [1]


def test_rows_of_no_step_outlast_the_choice_of_steps():
    tables = {
        "ops": pd.DataFrame({"step": [1, 2, None], "op": [0, 1, 2]}),
        "clocks": pd.DataFrame({"rank": [0]}),
    }
    kept = rows_within(tables, [2])
    assert (kept["ops"]["op"].tolist(), len(kept["clocks"])) == ([1, 2], 1)
