import pandas as pd
from msgspec import structs

from reportgen.analysis.barrier_waits import with_barrier_waits
from reportgen.model.tables import results
from tests.captures import analysed, capture, span


def test_a_wait_is_taken_from_the_cause_that_the_last_arrival_lacks():
    causes = [(0, "data-loading", 50), (0, "python", 25), (1, "data-loading", 50), (1, "python", 5)]
    spans = [(0, "data-loading", 0, 50), (0, "python", 60, 65), (0, "python", 80, 100), (1, "python", 60, 65)]
    tables = {
        results.OWN_TIME: pd.DataFrame({"rank": [0, 1], "barrier_us": [20.0, 0.0]}),
        results.IDLE: pd.DataFrame(causes, columns=["rank", "cause", "idle_us"]),
        results.IDLE_SPANS: pd.DataFrame(spans, columns=["rank", "cause", "start_us", "end_us"]),
    }
    named = {table.name: rows.assign(step=1) for table, rows in tables.items()}
    run = with_barrier_waits(structs.replace(analysed(capture(0, [span(0, 1)])), tables=named))
    waiting = run[results.IDLE].query("rank == 0").set_index("cause")["idle_us"].to_dict()
    assert waiting == {"data-loading": 50, "python": 5, "barrier": 20}
    assert run[results.IDLE_SPANS]["cause"].tolist() == ["data-loading", "python", "barrier", "python"]
